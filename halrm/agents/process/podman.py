"""podman's containers, which descend from the command that ran them, unlike docker's.

A container must get one SIGTERM, at its first process: many take a second to mean "at once", and its other processes
are that one's to stop. podman passes the signal on, and so does `conmon`, the parent of each container.
"""

import signal
from collections.abc import Sequence

from hacore.host.processes import ProcessEntry, ProcessTable, name_of
from halrm.agents.linux.pidfd import send, until_gone


class Containers:
    """The containers among one resource's processes."""

    def __init__(self, family: Sequence[ProcessEntry], table: ProcessTable) -> None:
        names = {entry: name_of(entry.pid) for entry in family}
        self._monitors = [entry for entry in family if names[entry] == b"conmon"]
        inside = set(table.family(entry.pid for entry in self._monitors))
        self.outside = [entry for entry in family if entry not in inside]
        self._clients = [entry for entry in self.outside if names[entry].startswith(b"podman")]

    async def ask_those_left(self, asked: set[int]) -> None:
        """Waits for podman to end, and then signals each container whose monitor is not yet in `asked`."""
        if monitors := [entry for entry in self._monitors if entry.pid not in asked]:
            await until_gone(self._clients)
            asked.update(entry.pid for entry in monitors)
            send(monitors, signal.SIGTERM, signal.SIGCONT)
