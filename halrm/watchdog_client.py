"""halrm's end of the watchdog daemon's socket."""

import asyncio
import os
from contextlib import suppress

from halrm.seams import Acknowledgement, DeadlineStands, WatchdogError
from halrm.watchdog import wire
from halrm.watchdog.memory import read_saved
from halrm.watchdog.seams import DeadlineAlreadySet, NoWatchdog

ANSWER_WAIT = 2.0
RESTART_WAIT = 0.5  # A watchdog daemon that was there a moment ago gets this long to come back.
_PAUSE = 0.02


class WatchdogClient:
    """The connection to the watchdog daemon. It makes one call at a time.

    A call that ends without its answer drops the connection. The daemon ignores a connection once a newer one has
    spoken, so that call cannot overtake a later one.
    """

    def __init__(self, run_dir: str) -> None:
        self._run_dir = run_dir
        self._turn = asyncio.Lock()
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._was_there = False

    async def set_deadline(self, deadline: float | None) -> Acknowledgement:
        return await self._call(wire.encode_request(deadline))

    async def expect_released(self) -> Acknowledgement:
        # The file answers for a daemon that is not running, and for one of the first version, which would release.
        with suppress(OSError, ValueError):
            if read_saved(self._run_dir):
                raise DeadlineStands
        return await self._call(wire.encode_request(None, unless_set=True))

    async def _call(self, request: bytes) -> Acknowledgement:
        async with self._turn:
            try:
                async with asyncio.timeout(ANSWER_WAIT):
                    line = await self._deliver(request)
                return Acknowledgement(*wire.decode_answer(line))
            except DeadlineAlreadySet:
                raise DeadlineStands from None
            except NoWatchdog as refusal:
                raise WatchdogError(str(refusal)) from None
            except (OSError, ValueError) as error:
                raise WatchdogError(self._explain(error)) from error

    def close(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
        self._streams = None

    async def _deliver(self, request: bytes) -> bytes:
        now = asyncio.get_running_loop().time
        give_up = now() + (RESTART_WAIT if self._was_there else 0)
        while True:
            try:
                return await self._exchange(request)
            except OSError:
                if now() >= give_up:
                    self._was_there = False
                    raise
            await asyncio.sleep(_PAUSE)

    async def _exchange(self, request: bytes) -> bytes:
        try:
            if self._streams is None:
                with wire.address(self._run_dir) as address:
                    self._streams = await asyncio.open_unix_connection(address)
            reader, writer = self._streams
            writer.write(request)
            line = await reader.readline()
            if not line.endswith(b"\n"):
                raise ConnectionResetError
        except BaseException:
            self.close()
            raise
        self._was_there = True
        return line

    def _explain(self, error: OSError | ValueError) -> str:
        path = os.path.join(self._run_dir, wire.SOCKET)
        match error:
            case FileNotFoundError() | ConnectionRefusedError():
                return f"halrm-watchdog is not running (nothing listens on {path}); run: systemctl start halrm-watchdog"
            case PermissionError():
                return f"halrm may not use {path}; run halrm and halrm-watchdog as the same user"
            case ValueError():
                return f"the answer on {path} makes no sense; run: systemctl restart halrm-watchdog"
        return f"halrm-watchdog does not answer on {path}; see: systemctl status halrm-watchdog"
