"""Puts back what somebody deletes in `run_dir`, so that a later restart of the daemon costs no reset."""

import asyncio
from collections.abc import Callable, Sequence

from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.records.events import Event, Level

LOOK = 1.0
MOST_NAMED = 5

Restorer = Callable[[], list[str]]  # It returns what it had to put back, and raises OSError.


async def keep_restoring(host: Host, restorers: Sequence[Restorer]) -> None:
    problem_log, run_dir = LogOnce(host, "run-dir"), host.config.run_dir
    while True:
        lost: list[str] = []
        try:
            for restore in restorers:
                lost += restore()
            problem_log.clear("the journal in run_dir is whole again")
        except OSError as error:
            text = f"cannot keep the journal in run_dir whole, so a restart of halrm may reset this host: {error}"
            problem_log.note(text, Level.ERROR)
        if lost:
            named = ", ".join(lost[:MOST_NAMED]) + (f" and {len(lost) - MOST_NAMED} more" if lost[MOST_NAMED:] else "")
            text = (
                f"something deleted files in {run_dir}, and halrm has put back {named}; find out what did it, "
                "because this host is reset if halrm dies before it has put them back"
            )
            host.log(Event("run-dir", text, node=host.config.name, level=Level.ERROR))
        await asyncio.sleep(LOOK)
