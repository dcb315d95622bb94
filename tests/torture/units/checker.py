"""Judges the record of a torture of real units. It uses none of the product's code.

To judge a run again: python -m tests.torture.units.checker build/torture-units-1.json
"""

import json
import re
import sys
from itertools import combinations
from pathlib import Path

from tests.torture.outages import Copy, Finding, Kind, Terms, Tie, clock, unexplained
from tests.torture.units import diary
from tests.torture.units.stream import LOCK_TIMEOUT, NODES, PROMISE, STOP_GRACE, WATCHDOG

EXCLUSIVE = ("web", "web-ip", "proxy-ip", "kv/primary", "kv-vip", "flag", "forker", "job", "guest")
REPLICAS = tuple(f"{name}@{node}" for name in ("proxy", "kv") for node in NODES)
TERMS = Terms(NODES, NODES, LOCK_TIMEOUT, PROMISE, peers=True, settle=1.5, slack=5.0)
TIES = [
    Tie("requires", ["web-ip", "web"]),
    Tie("together", ["web-ip", "web"]),
    Tie("beside", ["proxy-ip", *(f"proxy@{node}" for node in NODES)]),
    Tie("beside", ["kv/primary", *(f"kv@{node}" for node in NODES)]),
    Tie("beside", ["kv-vip", "kv/primary"]),
    Tie("not exclusive", REPLICAS),
    *(Tie("nodes", [name], nodes=[name.partition("@")[2]]) for name in REPLICAS),
]
# These are the units and files that halrm makes for systemd.
COMPLAINT = re.compile(r"systemd\[1\]: .*(hacrm-hold-|hacrm-engine-|hacrm-\S+\.scope|-hacrm\S*\.conf)")


def findings(record):
    causes, story, end = diary.causes_in(record), record["story"], record["end"]
    return sorted(
        [
            *ran_twice([Copy(*each, "ended") for each in record["copies"]]),
            *needless_resets(causes, diary.receptions(story, end)),
            *unexplained(diary.services_in(record), causes, TIES, TERMS, end),
            *(Finding(when, "trouble", text) for when, text in record["troubles"]),
            *logged_errors(story, record["warnings"]),
        ]
    )


def ran_twice(copies):
    for name in EXCLUSIVE:
        for one, other in combinations([copy for copy in copies if copy.resource == name], 2):
            if one.node != other.node and one.first < other.last and other.first < one.last:
                until = clock(min(one.last, other.last))
                text = f"{name} ran on both {one.node} and {other.node}, until {until}"
                yield Finding(max(one.first, other.first), "twice", text)


def needless_resets(causes, receptions):
    """A host that is only cut off must stop its resources in time, unless it is the target of a migration."""
    hangs = [*receptions, *(cause for cause in causes if cause.kind in (Kind.FROZEN, Kind.NODE))]
    for reset in (cause for cause in causes if cause.kind is Kind.RESET):
        due = reset.first - STOP_GRACE - WATCHDOG - 0.5
        if not any(hang.nodes == reset.nodes and hang.first <= reset.first and due <= hang.last for hang in hangs):
            yield Finding(reset.first, "power", f"{reset.nodes[0]} was reset, though nothing of it hung")


def logged_errors(story, warnings):
    crashes = [line for line in story if re.match(r"(?!==).*(Internal error|Traceback)", line[2])]
    for when, node, text in [*crashes, *(line for line in warnings if COMPLAINT.match(line[2]))]:
        yield Finding(when, "error", f"{node} logged: {text}")


def report(record):
    found = findings(record)
    print(*found, f"{len(found)} findings." if found else "Nothing ran twice, and every outage has a cause.", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(report(json.loads(Path(sys.argv[1]).read_text())))
