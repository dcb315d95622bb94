"""What comes before and after the start of the server."""

import asyncio
import os
import re
import shutil
from contextlib import suppress

from halrm.agents.postgres.helper.files import Files, read
from halrm.agents.postgres.helper.settings import DETACHED, LIST, Settings
from halrm.agents.postgres.helper.sql import SLOT_PREFIX
from halrm.agents.postgres.messages import Setup
from halrm.agents.postgres.processes import PROGRAMS, name_of

_OPENS = 2.0  # A server that lives this long has started, however long its recovery may take.
_FULL = 32 * 2**20
_COMPLAINT = re.compile(r"\b(?:FATAL|PANIC):\s+(.*)|LOG:\s+((?:could not|syntax error|invalid value|unrecog).*)")
_ADDITION = re.compile(r"\b(?:DETAIL|HINT):\s+(.*)")


def complaints_in(log: str) -> list[str]:
    """A detail or a hint counts only under a complaint. Those of harmless lines would crowd out the cause."""
    said, is_complaint = [], False
    for line in log.splitlines():
        if addition := _ADDITION.search(line):
            said += [addition[1]] * is_complaint
        elif not line.startswith("\t"):
            found = _COMPLAINT.search(line) if "the database system is" not in line else None
            said += [found[1] or found[2]] if found else []
            is_complaint = found is not None
    return said


class Starts:
    def __init__(self, setup: Setup, files: Files, settings: Settings) -> None:
        self._log, self._files, self._settings = setup.layout.log, files, settings

    def prepare_start(self, pointed: bool) -> bool:
        """Returns False if there is no data to start on."""
        files = self._files
        if not files.has_data():
            return False
        files.keep_as_standby()
        source = {} if pointed else DETACHED
        self._settings.write(source | {LIST: self._settings.waiting_list}, admits_standbys=False)
        for slot in files.data.glob(f"pg_replslot/{SLOT_PREFIX}*"):  # On a standby they would only hold WAL.
            shutil.rmtree(slot)
        self._drop_stale_pid_file()
        return True

    def log_size(self) -> int:
        with suppress(OSError):
            return os.path.getsize(self._log)
        return 0

    async def until_open(self, pid: int) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(_OPENS):
                while not ((found := self._files.postmaster()) and (found.pid, found.status) == (pid, "ready")):
                    await asyncio.sleep(0.005)
                return True
        return False

    def why_not_started(self, logged: int) -> str:
        text = ""
        with suppress(OSError), open(self._log, errors="replace") as log:
            log.seek(logged)
            text = log.read(2**20)
        text, collected, _ = text.partition("redirecting log output")
        said = complaints_in(text)[:3]
        if shutil.disk_usage(self._files.data).free < _FULL:
            said.insert(0, f"the disk of {self._files.data} is full, so make room there, but delete nothing in pg_wal")
        return "; ".join([*said, f"its log is {'in its log_directory' if collected else self._log}"])

    def _drop_stale_pid_file(self) -> None:
        """After a reboot another process of this user may have the old number, and the server would refuse to start."""
        path = self._files.data / "postmaster.pid"
        with suppress(OSError, ValueError):
            if name_of(int(read(path).partition("\n")[0])) not in PROGRAMS:
                path.unlink()
