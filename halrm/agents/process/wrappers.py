"""How a `process` with `force = false` has ended. Its work lives outside it, so nothing else says that it has stopped.

Only a parent learns an exit status, and a wrapper outlives `halrm`. So a shell stays as its parent, and writes to a
file: `running`, then `not run` if the exec failed or the shell's own remark on a fatal signal, and last the status.
"""

import asyncio
import contextlib
import os
import shlex
import signal
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hacore.host.files import DiskFiles
from halrm.agents.context import AgentContext
from halrm.agents.linux.pidfd import Watched, ending_of

_ENDINGS = "ending"
_VOUCHED = "stopped"
_LOOK = 0.005
_BY_SIGNAL = 128
_ENGINES = ("docker", "podman")
_OBEYED = (_BY_SIGNAL + signal.SIGINT, _BY_SIGNAL + signal.SIGTERM)
_DASH = "/bin/dash"
_SHELL = _DASH if os.path.exists(_DASH) else "/bin/sh"
_PARENT = """
trap : TERM INT HUP; unset PWD OLDPWD
(exec 3>&2 2>&1; echo running >&3 || exit; trap 'echo not run >&3' EXIT; { exec "$@"; } 3>&-)
set -- $?; echo $1 >&2; [ $1 = 0 ]
"""


class WrapperExit(NamedTuple):
    status: int | None  # It is negative for a signal, and None if nobody saw it.
    ran: bool = True

    def is_clean(self, command: Sequence[str], *, asked: bool) -> bool:
        obeyed = asked and self.status in _OBEYED and _exits_as_its_container(command)
        return not self.ran or self.status == 0 or obeyed

    def __str__(self) -> str:
        return ending_of(self.status) if self.ran else "could not be run"


def _exits_as_its_container(command: Sequence[str]) -> bool:
    """Tells whether the command's exit shows that its container has ended.

    Only `run` passes a SIGTERM on and waits. Compose exits 130 after one even if it could stop nothing.
    """
    program, *words = command
    proxies = not any(word.startswith("--sig-proxy") for word in words)
    return os.path.basename(program) in _ENGINES and words[:1] == ["run"] and proxies


def under_parent(command: Sequence[str]) -> list[str]:
    return [_SHELL, "-c", _PARENT, "halrm", *command]


def read_ending(text: str) -> WrapperExit:
    lines = text.splitlines()
    if "running" not in lines or "not run" in lines:
        return WrapperExit(None, ran=False)
    if not lines[-1].isdecimal():
        return WrapperExit(None)
    status = int(lines[-1])
    # Only dash is known to remark on a signal, which is all that tells one from an exit with the same number.
    killed = status > _BY_SIGNAL and (lines[-2] != "running" or _SHELL != _DASH)
    return WrapperExit(_BY_SIGNAL - status if killed else status)


class Wrappers:
    """Keeps the files that say how each wrapper ended, and those by which an operator vouches for a stop.

    A wrapper that has run counts as stopped only after a clean end, or on the operator's word.
    """

    def __init__(self, context: AgentContext) -> None:
        self._context = context
        self._boot = context.host.machine.boot_id()
        # These files have no spares: a copy that was put back would lack what the shell adds later.
        self._files = DiskFiles()

    @contextlib.contextmanager
    def inlet(self, name: str) -> Iterator[int]:
        """Yields the descriptor that the shell gets as its standard error."""
        self._files.write(self._path(name), b"")
        with open(self._path(name), "ab") as file:
            yield file.fileno()

    async def until_running(self, name: str, parent: Watched) -> None:
        """Waits until the shell has started the wrapper. Before that, a SIGTERM would reach the shell alone."""
        while parent.alive and not self._files.read(self._path(name)):
            await asyncio.sleep(_LOOK)

    def ending(self, name: str) -> WrapperExit | None:
        """Returns how the wrapper ended, or None if it was not started as one. It is valid once no process is left."""
        data = self._files.read(self._path(name))
        return None if data is None else read_ending(data.decode(errors="replace"))

    def doubt(self, name: str, command: Sequence[str], ending: WrapperExit, *, asked: bool) -> str:
        """Returns why the wrapper's work may still run, with advice, or an empty string if it has stopped."""
        vouched = self._context.path(_VOUCHED, name)
        if ending.is_clean(command, asked=asked) or os.path.exists(vouched):
            return ""
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(vouched), exist_ok=True)
        how = "ended, and how is not known" if ending.status is None else ending
        return (
            f"the wrapper {how}, so its work may still run; make sure that it does not, "
            f"then run `touch {shlex.quote(vouched)}` on {self._context.host.config.name}"
        )

    def forget(self, name: str) -> None:
        self._files.remove(self._path(name))
        self._context.remove(_VOUCHED, name)

    def _path(self, name: str) -> str:
        return self._context.path(_ENDINGS, f"{name}.{self._boot}")
