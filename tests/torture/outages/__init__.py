"""Reports every outage that no fault explains: a copy that ended for no reason, or a resource that came back late.

It uses none of the product's code, and knows no lab. Some fault is nearly always active, which alone explains nothing.
The faults are first turned into the times in which each node could not renew its lock, by docs/safety.md. A copy's end
is then explained only by its own node, by a cause that names it, or by a tie to a resource whose end is explained.
"""

from tests.torture.outages.delays import Delays
from tests.torture.outages.ends import Ends
from tests.torture.outages.run import Run
from tests.torture.outages.words import POWER, TICK, Cause, Copy, Finding, Kind, Terms, Tie, clock

__all__ = ["POWER", "TICK", "Cause", "Copy", "Finding", "Kind", "Terms", "Tie", "clock", "unexplained"]


def unexplained(copies, causes, ties, terms, end):
    """The findings, in order. A copy whose last timestamp is within TICK of `end` still runs."""
    run = Run(copies, causes, ties, terms, end)
    return sorted([*Ends(run).findings(), *Delays(run).findings()])
