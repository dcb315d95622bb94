"""Judges the record of a torture of real units. It uses none of the product's code.

To judge a run again: python -m tests.torture.units_checker build/torture-units-1.json
"""

import json
import sys
from itertools import combinations, pairwise
from pathlib import Path

from tests.torture.outages import POWER, Cause, Copy, Finding, Kind, Terms, Tie, clock, unexplained
from tests.torture.units_stream import LOCK_TIMEOUT, NODES, PROMISE, STOP_GRACE, WATCHDOG

EXCLUSIVE = ("web", "web-ip", "proxy-ip", "kv/primary", "kv-vip", "flag", "forker", "job", "guest")
REPLICAS = tuple(f"{name}@{node}" for name in ("proxy", "kv") for node in NODES)
BESIDE = {"proxy-ip": "proxy", "kv/primary": "kv"}
TERMS = Terms(NODES, NODES, LOCK_TIMEOUT, PROMISE, peers=True, settle=1.5, slack=5.0)
TIES = [
    Tie("requires", ["web-ip", "web"]),
    Tie("together", ["web-ip", "web"]),
    Tie("requires", ["kv-vip", "kv/primary"]),
    *(Tie("nodes", [name], nodes=[name.partition("@")[2]]) for name in REPLICAS),
]
JOIN_WAIT = 10.0
BETWEEN_JOBS = 1.5  # The timer waits for 0.2 s, and a daemon-reexec holds it up.


def findings(record):
    copies = [Copy(*each, "ended") for each in record["copies"]]
    causes = [Cause(Kind(kind), *rest) for kind, *rest in record["causes"]]
    served = [copy for copy in _with_jobs_joined(copies) if copy.resource != "incoming" and copy.last > record["began"]]
    causes += [*_waits_after_arming(causes), *_lost_anchors(served, record["end"])]
    return sorted(
        [
            *ran_twice(copies),
            *needless_resets(causes),
            *unexplained(served, causes, TIES, TERMS, record["end"]),
            *stopped_replicas(served, causes, record["end"]),
            *(Finding(when, "trouble", text) for when, text in record["troubles"]),
            *internal_errors(record["story"]),
        ]
    )


def ran_twice(copies):
    for name in EXCLUSIVE:
        for one, other in combinations([copy for copy in copies if copy.resource == name], 2):
            if one.node != other.node and one.first < other.last and other.first < one.last:
                until = clock(min(one.last, other.last))
                text = f"{name} ran on both {one.node} and {other.node}, until {until}"
                yield Finding(max(one.first, other.first), "twice", text)


def needless_resets(causes):
    """A host that is only cut off must stop its resources in time. So it must have hung when that was due."""
    hangs = [cause for cause in causes if cause.kind in (Kind.FROZEN, Kind.NODE)]
    for reset in (cause for cause in causes if cause.kind is Kind.RESET):
        due = reset.first - STOP_GRACE - WATCHDOG - 0.5
        if not any(hang.nodes == reset.nodes and hang.first <= reset.first and due <= hang.last for hang in hangs):
            yield Finding(reset.first, "power", f"{reset.nodes[0]} was reset, though nothing of it hung")


def stopped_replicas(copies, causes, end):
    """HAProxy is not exclusive, so it must run on where a lock is lost."""
    proxies = [copy for copy in copies if copy.resource.startswith("proxy@")]
    local = [cause for cause in causes if cause.kind in (*POWER, Kind.KILLED, Kind.DRAIN)]
    lenient = TERMS._replace(lock_timeout=float("inf"))
    found = set(unexplained(proxies, local, [], lenient, end)) - set(unexplained(proxies, causes, [], TERMS, end))
    return [finding for finding in found if finding.kind == "stop"]


def internal_errors(story):
    for when, node, text in story:
        if not text.startswith("==") and ("Internal error" in text or "Traceback" in text):
            yield Finding(when, "error", f"{node} logged: {text}")


def _with_jobs_joined(copies):
    """The timer is at work for as long as one job follows another."""
    jobs = []
    for copy in (copy for copy in copies if copy.resource == "job"):
        if jobs and jobs[-1].node == copy.node and copy.first - jobs[-1].last < BETWEEN_JOBS:
            jobs[-1] = jobs[-1]._replace(last=copy.last)
        else:
            jobs.append(copy)
    return [*(copy for copy in copies if copy.resource != "job"), *jobs]


def _waits_after_arming(causes):
    """By docs/maintenance.md, nothing starts after `arm` while a node is away, for at most join_wait."""
    away = [cause for cause in causes if cause.kind in (*POWER, Kind.FROZEN, Kind.NODE, Kind.CUT, Kind.DRAIN)]
    for armed in [cause.last for cause in causes if cause.kind is Kind.PAUSED]:
        if any(cause.first <= armed + TERMS.settle and armed - PROMISE <= cause.last for cause in away):
            yield Cause(Kind.PAUSED, armed, armed + JOIN_WAIT)


def _lost_anchors(copies, end):
    """What runs beside a replica ends with it. The replica's own end needs a reason of its own."""
    for name, anchor in BESIDE.items():
        for node in NODES:
            runs = [copy for copy in copies if copy.resource == f"{anchor}@{node}"]
            for copy, back in pairwise([*runs, Copy("", node, end, end, "")]):
                if copy.last < end - 1:
                    yield Cause(Kind.KILLED, copy.last, back.first, [node], [name])


def report(record):
    found = findings(record)
    print(*found, f"{len(found)} findings." if found else "Nothing ran twice, and every outage has a cause.", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(report(json.loads(Path(sys.argv[1]).read_text())))
