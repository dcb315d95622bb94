"""The seeded stream of blows against real units. It knows nothing of the lab."""

import random
from enum import StrEnum
from typing import NamedTuple

NODES = ("node1", "node2", "node3")
LOCK_TIMEOUT, STOP_GRACE, WATCHDOG = 4.0, 2.0, 2.0
PROMISE = (LOCK_TIMEOUT + STOP_GRACE + 3 * WATCHDOG + 0.25) * 1.01


class Kind(StrEnum):
    POWER_CUT = "power cut"
    REBOOT = "clean reboot"
    FREEZE = "frozen host"
    PARTITION = "full partition"
    ONE_WAY = "one-way partition"
    PAUSE = "paused daemon or etcd"
    KILL = "killed daemon or etcd"
    RESTART = "systemctl restart of a daemon"
    RELOAD = "daemon-reload"
    REEXEC = "daemon-reexec"
    SERVICE = "systemctl reload or restart of a service"
    WORKER = "killed worker or job"
    CRASH = "killed main process"
    BROKEN = "broken config"
    AT_MIGRATION = "blow aimed at a migration"
    AT_PROMOTION = "blow aimed at a promotion"
    AT_MOVE = "blow aimed at a unit's move"
    MOVE = "move"
    MAINTENANCE = "maintenance"
    DISARM = "disarm and arm"


PLANNED = (Kind.MOVE, Kind.MAINTENANCE, Kind.DISARM)  # These do not count as faults.
WEIGHTS = {
    Kind.POWER_CUT: 6,
    Kind.REBOOT: 6,
    Kind.FREEZE: 5,
    Kind.PARTITION: 6,
    Kind.ONE_WAY: 4,
    Kind.PAUSE: 7,
    Kind.KILL: 7,
    Kind.RESTART: 7,
    Kind.RELOAD: 3,
    Kind.REEXEC: 5,
    Kind.SERVICE: 4,
    Kind.WORKER: 3,
    Kind.CRASH: 8,
    Kind.BROKEN: 3,
    Kind.AT_MIGRATION: 8,
    Kind.AT_PROMOTION: 7,
    Kind.AT_MOVE: 6,
    Kind.MOVE: 5,
    Kind.MAINTENANCE: 3,
    Kind.DISARM: 2,
}
# An aimed blow is one of these, and lands on the source or the target.
WEAPONS = {
    Kind.POWER_CUT: 2,
    Kind.REBOOT: 1,
    Kind.FREEZE: 1,
    Kind.PARTITION: 2,
    Kind.KILL: 4,
    Kind.RESTART: 4,
    Kind.REEXEC: 3,
    Kind.CRASH: 2,
}


class Blow(NamedTuple):
    kind: Kind
    hosts: list[str]  # all of them, shuffled
    seconds: float
    weapon: Kind
    number: int  # it settles every smaller choice
    reckless: bool  # it lands even if it takes away the majority
    gap: float  # after it

    def pick(self, choices):
        return random.Random(f"{self.number} {choices}").choice(choices)


def blows(seed, kinds=tuple(Kind)):
    rng = random.Random(seed)
    while True:
        yield Blow(
            rng.choices(kinds, [WEIGHTS[kind] for kind in kinds])[0],
            hosts=rng.sample(NODES, len(NODES)),
            seconds=_seconds(rng),
            weapon=rng.choices(list(WEAPONS), list(WEAPONS.values()))[0],
            number=rng.randrange(10**8),
            reckless=rng.random() < 0.04,
            gap=rng.uniform(0.1, 2.4),
        )


def _seconds(rng):
    """Too short for the lock to notice; ending as it expires; or ending as the promise does."""
    spans = [(0.2, LOCK_TIMEOUT / 2), (LOCK_TIMEOUT - 1, LOCK_TIMEOUT + STOP_GRACE), (PROMISE - 1, PROMISE + 2)]
    return round(rng.uniform(*rng.choices(spans, [4, 3, 3])[0]), 2)
