"""halrm's end of the connection to a helper. The helper is started when it is needed, and ends with its connection."""

import asyncio
import hmac
import socket
import sys
from itertools import count
from typing import Any, TypeVar

import msgspec

from hacore.config.model import Postgres
from hacore.host.peer_keys import FIRST
from hacore.host.peers import SHORTEST_KEY
from hacore.host.threads import in_thread
from halrm.agents.context import AgentContext
from halrm.agents.linux.program import Program
from halrm.agents.linux.spawn import spawn
from halrm.agents.postgres.layout import Layout
from halrm.agents.postgres.messages import LONGEST_LINE, Call, Reply, Setup
from halrm.seams import AgentError

T = TypeVar("T")

NO_SECRET = (
    f"replication needs a secret of {SHORTEST_KEY} bytes or more that all hosts share; "
    "put one in the file that password_file names, or set up [peers] in node.toml"
)
_COMMAND = (sys.executable, "-I", "-m", "halrm.agents.postgres.helper.main")
_IDLE = 120.0


class Link:
    """Calls run side by side in the helper, but begin, and are cancelled, in the order in which they were sent."""

    def __init__(self, context: AgentContext, name: str, how: Postgres, layout: Layout) -> None:
        self._context, self._name, self._how, self._layout = context, name, how, layout
        self._opening = asyncio.Lock()
        self._writer: asyncio.StreamWriter | None = None
        self._reading: asyncio.Task[None] | None = None
        self._waiting: dict[int, asyncio.Future[Reply]] = {}
        self._ids = count(1)
        self._password = ""

    async def call(self, name: str, result: type[T], *arguments: object) -> T:
        writer, id = await self._open(), next(self._ids)
        waiting = self._waiting[id] = asyncio.get_running_loop().create_future()
        _send(writer, Call(id, name, arguments))
        try:
            reply = await waiting
        except asyncio.CancelledError:
            _send(writer, Call(id))
            raise
        finally:
            del self._waiting[id]
        if reply.error:
            raise AgentError(reply.error)
        return msgspec.convert(reply.result, result, str_keys=True)

    async def do(self, name: str, *arguments: object) -> None:
        await self.call(name, type(None), *arguments)

    async def refresh_password(self) -> None:
        """Raises AgentError if there is none. The helper is told anew if its file has come or changed."""
        if not (password := await in_thread(self._derive_password)):
            raise AgentError(NO_SECRET)
        if password != self._password:
            await self.do("use_password", password)
            self._password = password

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    async def _open(self) -> asyncio.StreamWriter:
        async with self._opening:
            if self._reading is not None and (self._writer is None or self._writer.is_closing()):
                await asyncio.wait([self._reading])
            if self._writer is None:
                password = await in_thread(self._derive_password)
                ours, theirs = socket.socketpair()
                with theirs, self._context.output(self._name).inlet(None) as err:
                    await spawn(Program(_COMMAND, {"LC_ALL": "C.UTF-8"}), theirs.fileno(), err)
                reader, self._writer = await asyncio.open_unix_connection(sock=ours, limit=LONGEST_LINE)
                _send(self._writer, Setup(self._how, self._layout, self._context.host.config.name, password))
                self._password, self._reading = password, asyncio.create_task(self._read(reader))
            return self._writer

    async def _read(self, reader: asyncio.StreamReader) -> None:
        why = "hacrm's helper for PostgreSQL has ended; `journalctl -u halrm` says why"
        try:
            while line := await self._next_line(reader):
                reply = msgspec.json.decode(line, type=Reply)
                why = reply.error if reply.id == 0 else why
                if (waiting := self._waiting.get(reply.id)) and not waiting.done():
                    waiting.set_result(reply)
        except (OSError, ValueError, msgspec.DecodeError):
            pass  # Each call that waits is told below.
        finally:
            self.close()
            self._writer = None
            for id, waiting in self._waiting.items():
                if not waiting.done():
                    waiting.set_result(Reply(id, error=why))

    async def _next_line(self, reader: asyncio.StreamReader) -> bytes:
        """Returns nothing once the helper has ended, or is no longer needed."""
        while True:
            try:
                async with asyncio.timeout(_IDLE):
                    return await reader.readline()
            except TimeoutError:
                if not self._waiting:
                    return b""

    def _derive_password(self) -> str:
        """The password gives nothing of the secret away, so the database's user learns no key of the cluster's."""
        config = self._context.host.config
        peers_key = config.peers.key_file if config.peers else None
        path = self._how.password_file or peers_key
        read = self._context.host.files.read
        try:
            first = read(path + FIRST, 4096) if path and path == peers_key else None
            secret = (first or read(path, 4096) or b"").strip() if path else b""
        except OSError:
            return ""
        purpose = f"PostgreSQL replication for {self._name.partition('@')[0]}".encode()
        return hmac.new(secret, purpose, "sha256").hexdigest() if len(secret) >= SHORTEST_KEY else ""


def _send(writer: asyncio.StreamWriter, message: Any) -> None:
    if not writer.is_closing():
        writer.write(msgspec.json.encode(message) + b"\n")
