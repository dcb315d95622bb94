"""Answers the stand-ins, on a socket that only root and the daemon's own user can use."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

from hacore.cluster.attribute_edits import BadAttribute
from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.records.events import INTERNAL_ERROR, Level
from hacore.waiting import first
from halrm.tools.attribute_tools import attrd_updater, crm_attribute, crm_master
from halrm.tools.call import Call, Exit, Refusal
from halrm.tools.cluster_tools import crm_mon, crm_node, crm_resource
from halrm.tools.folder import tools_folder
from halrm.tools.knowledge import Knowledge
from halrm.tools.outbox import Outbox

LOOK = 1.0
MAX_REQUEST = 1_000_000
MAX_PROBLEMS = 200  # So many different refusals are remembered, to log each only now and then.

_TOOLS: dict[str, Callable[[Call], Awaitable[str]]] = {
    tool.__name__: tool for tool in (attrd_updater, crm_attribute, crm_master, crm_mon, crm_node, crm_resource)
}


class ToolService:
    """It runs for as long as the daemon does, with or without a lock, and reads the store only for agents."""

    def __init__(self, host: Host, heartbeats_fail: Callable[[], bool] = bool) -> None:
        self._host = host
        self._folder = tools_folder(host.config.run_dir)
        self._knowledge = Knowledge(host, heartbeats_fail)
        self._problems: dict[str, LogOnce] = {}
        self.outbox = Outbox(host, self._knowledge)

    async def run(self) -> None:
        await first(self._listen(), self.keep_up())

    async def keep_up(self) -> None:
        """Does all that needs no socket."""
        await first(self.outbox.run(), self._knowledge.run())

    async def answer(self, tool: str, arguments: list[str], variables: dict[str, str]) -> tuple[int, str, str]:
        """Returns the exit status, the output and the errors."""
        call = Call(arguments, variables, self._host.config.name, self._knowledge, self.outbox)
        kind = "tool-refused"
        try:
            if tool not in _TOOLS:
                raise Refusal(Exit.USAGE, "hacrm's stand-in does not support this call")
            return 0, await _TOOLS[tool](call), ""
        except Refusal as refusal:
            status, text = refusal.status, f"{tool}: {refusal}"
        except BadAttribute as error:
            status, text = Exit.ERROR, f"{tool}: {error}"
        except Exception as error:  # No call of an agent may end the daemon.
            status, text, kind = Exit.ERROR, f"{tool}: internal error: {type(error).__name__}", INTERNAL_ERROR
        if status is not Exit.NO_SUCH:
            self._log(kind, f"{call.resource or 'an agent'}: {text}")
        return status, "", f"{text}\n"

    def _log(self, kind: str, text: str) -> None:
        if len(self._problems) >= MAX_PROBLEMS:
            self._problems.clear()
        self._problems.setdefault(text, LogOnce(self._host, kind)).note(text, Level.WARNING)

    async def _listen(self) -> None:
        """Makes the socket again whenever it is deleted."""
        problem = LogOnce(self._host, "tools")
        while True:
            try:
                with closing(await asyncio.start_unix_server(self._serve, sock=self._bind(), backlog=1024)):
                    problem.clear()
                    while os.path.exists(f"{self._folder}/socket"):
                        await asyncio.sleep(LOOK)
            except OSError as error:
                problem.note(f"agents cannot use the stand-ins for Pacemaker's tools: {error}")
                await asyncio.sleep(LOOK)

    def _bind(self) -> socket.socket:
        """The socket gets its name only once it is private, and takes the place of the last daemon's in one step."""
        os.makedirs(self._folder, 0o755, exist_ok=True)
        descriptor, listener = os.open(self._folder, os.O_PATH), socket.socket(socket.AF_UNIX)
        fresh = f"/proc/self/fd/{descriptor}/socket.new"  # The true path may be too long for a socket.
        try:
            with suppress(FileNotFoundError):
                os.unlink(fresh)
            listener.bind(fresh)
            os.chmod(fresh, 0o600)
            os.replace(fresh, f"{self._folder}/socket")
        except OSError:
            listener.close()
            raise
        finally:
            os.close(descriptor)
        return listener

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError, asyncio.CancelledError):
            request = b""
            while len(request) <= MAX_REQUEST and (part := await reader.read(MAX_REQUEST)):
                request += part
            # A caller that is killed may have sent half of its request. A whole one ends as it began.
            count, *words, end = request.decode(errors="replace").split("\0")
            if end != count:
                writer.write(b"%d\0\0the call is too long\n" % Exit.USAGE)
                return
            variables = dict(word.split("=", 1) for word in words[: int(count)])
            tool, *arguments = words[int(count) :]
            status, out, errors = await self.answer(tool, arguments, variables)
            writer.write(f"{int(status)}\0{out}\0{errors}".encode())
            await writer.drain()
