"""The seeded stream of blows against PostgreSQL. It knows nothing of the lab."""

import random
from enum import StrEnum
from typing import NamedTuple

from tests.lab.lab import SHORT

TIMINGS = SHORT._replace(stop_grace=3, watchdog=0.5)


class Kind(StrEnum):
    POWER_CUT = "power cut"
    BLACKOUT = "power cut of two or all hosts"
    PARTITION = "partition"
    CUT_REPLICATION = "partition of replication only"
    FREEZE = "frozen host"
    FREEZE_PRIMARY = "frozen primary"
    LAG = "lagging standby"
    WIPE = "wiped standby"
    CRASH = "killed postgres"
    KILL = "killed daemon"
    OUTAGE = "etcd outage"
    SWITCHOVER = "switchover"
    MAINTENANCE = "maintenance"
    AT_PROMOTION = "blow aimed at a promotion"
    AT_REWIND = "blow aimed at a pg_rewind"
    AT_CLONE = "blow aimed at a pg_basebackup"


WEIGHTS = {
    Kind.POWER_CUT: 10,
    Kind.BLACKOUT: 4,
    Kind.PARTITION: 9,
    Kind.CUT_REPLICATION: 8,
    Kind.FREEZE: 4,
    Kind.FREEZE_PRIMARY: 6,
    Kind.LAG: 9,
    Kind.WIPE: 4,
    Kind.CRASH: 9,
    Kind.KILL: 5,
    Kind.OUTAGE: 4,
    Kind.SWITCHOVER: 9,
    Kind.MAINTENANCE: 4,
    Kind.AT_PROMOTION: 7,
    Kind.AT_REWIND: 4,
    Kind.AT_CLONE: 4,
}


class Blow(NamedTuple):
    kind: Kind
    hosts: list[str]  # all of them, shuffled. It is aimed at the first, or the first few
    at_primary: bool  # the primary is put first, where the kind leaves a choice
    seconds: float
    number: int  # it settles every smaller choice
    reckless: bool  # it waits for no earlier blow to end, and lands even if it takes away the majority
    gap: float  # before it


def blows(seed, hosts, kinds=tuple(Kind)):
    rng = random.Random(seed)
    while True:
        yield Blow(
            rng.choices(kinds, [WEIGHTS[kind] for kind in kinds])[0],
            hosts=rng.sample(hosts, len(hosts)),
            at_primary=rng.random() < 0.65,
            seconds=_seconds(rng),
            number=rng.randrange(10**8),
            reckless=rng.random() < 0.35,
            gap=rng.uniform(0, 1.2),
        )


def _seconds(rng):
    """Too short for the lock to notice; ending as it expires; or long enough for a failover."""
    lock, promise = TIMINGS.lock_timeout, TIMINGS.promise
    spans = [(0.2, lock / 2), (lock - 1, lock + 2), (promise - 0.5, promise + 2.5)]
    return round(rng.uniform(*rng.choices(spans, [4, 3, 3])[0]), 2)
