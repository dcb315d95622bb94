"""One HTTP/1.1 connection, which carries one request at a time. llhttp parses the answers.

aiohttp would do, but it takes longer to load than all the rest of a `hactl` command, and megabytes in each daemon.
"""

import asyncio
from typing import cast

import httptools

BACKLOG = 1 << 18  # Once this many bytes of a body are waiting to be taken, no more are read.


class Closed(OSError):
    """The other end closed the connection before its answer was whole."""


class NotHttp(OSError):
    """What arrived is not an answer."""


class Connection(asyncio.Protocol):
    """After `send`, await `status`, and then `read` or `chunk`. They raise OSError if the answer breaks off.

    The parser calls the methods whose names start with `on_`.
    """

    def __init__(self) -> None:
        self._transport: asyncio.Transport | None = None
        self._parser = httptools.HttpResponseParser(self)
        self._news = asyncio.Event()
        self._error: OSError | None = None  # Once the connection has ended, this says why.
        self._paused = False
        self._keep_alive = True
        self._awaited = False  # An answer is due, and is not whole yet.
        self._status = 0
        self._delimited = False  # Otherwise the body ends when the connection does.
        self._body = bytearray()  # This has arrived, and has not been taken yet.

    @property
    def reusable(self) -> bool:
        """Whether it is open, and no part of an earlier answer can be taken for the next one."""
        return self._error is None and self._keep_alive and not (self._awaited or self._body)

    def send(self, request: bytes) -> None:
        self._awaited, self._status, self._delimited = True, 0, False
        if self._transport is not None and self._error is None:
            self._transport.write(request)

    async def status(self) -> int:
        while not self._status:
            await self._more()
        return self._status

    async def chunk(self) -> bytes:
        """Returns the next part of the body, or nothing at its end."""
        while self._awaited and not self._body:
            await self._more()
        chunk = bytes(self._body)
        self._body.clear()
        if self._paused and self._transport is not None:
            self._paused = False
            self._transport.resume_reading()
        return chunk

    async def read(self) -> bytes:
        chunks = []
        while chunk := await self.chunk():
            chunks.append(chunk)
        return b"".join(chunks)

    def set_option(self, level: int, option: int, value: int) -> None:
        if self._transport is not None and (sock := self._transport.get_extra_info("socket")):
            sock.setsockopt(level, option, value)

    def close(self) -> None:
        """Takes no leave, for which TLS would wait on a member that may be dead."""
        self._end(Closed())
        if self._transport is not None:
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._transport is None or self._error is not None:
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._end(NotHttp())
            self.close()
            return
        if len(self._body) > BACKLOG and self._awaited and not self._paused:
            self._paused = True
            self._transport.pause_reading()
        self._news.set()

    def eof_received(self) -> None:
        if self._error is None and self._status and not self._delimited:
            self._awaited = False
        self._end(Closed())

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None  # The parser and this refer to each other, and would keep its large buffers.
        self._end(exc if isinstance(exc, OSError) else Closed())

    def on_message_begin(self) -> None:
        if not self._awaited:
            raise NotHttp

    def on_header(self, name: bytes, value: bytes) -> None:
        self._delimited |= name.lower() in (b"content-length", b"transfer-encoding")

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # One below that only says that the answer will follow.
            self._status = status

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        if self._status:
            self._awaited, self._keep_alive = False, self._parser.should_keep_alive()

    async def _more(self) -> None:
        if self._error is not None:
            raise self._error
        self._news.clear()
        await self._news.wait()

    def _end(self, error: OSError) -> None:
        self._error = self._error or error
        self._news.set()
