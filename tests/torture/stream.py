"""The seeded stream of blows. It knows nothing of the lab."""

import random
from enum import StrEnum
from typing import NamedTuple

from tests.torture.cluster import INSTANCES, SERVICES, TIMINGS


class Kind(StrEnum):
    POWER_CUT = "power cut"
    CLOCK = "reboot with other clocks"
    FREEZE = "frozen host"
    PARTITION = "full partition"
    PARTIAL = "partial partition"
    ONE_WAY = "one-way partition"
    KILL = "killed daemon"
    PAUSE = "paused daemon"
    STALL = "stalled etcd member"
    KILL_ETCD = "killed etcd member"
    CRASH = "killed service"
    CONFIG = "config change"
    COMMAND = "operator's command"
    RESTART = "restart or stop of halrm"
    BMC = "dead or slow BMC"
    LAG = "lagging replica"
    AT_PRIMARY = "fault at the primary"
    AT_MIGRATION = "fault in a migration"
    MIGRATION = "move of a guest"
    PROMOTION = "move of the primary"
    DISARM = "disarming"
    UPGRADE = "upgrade of a host"


# These do not count as faults.
PLANNED = (Kind.CONFIG, Kind.COMMAND, Kind.RESTART, Kind.MIGRATION, Kind.PROMOTION, Kind.DISARM, Kind.UPGRADE)
WEIGHTS = {
    Kind.POWER_CUT: 12,
    Kind.CLOCK: 4,
    Kind.FREEZE: 10,
    Kind.PARTITION: 12,
    Kind.PARTIAL: 6,
    Kind.ONE_WAY: 7,
    Kind.KILL: 10,
    Kind.PAUSE: 14,
    Kind.STALL: 7,
    Kind.KILL_ETCD: 2,
    Kind.CRASH: 3,
    Kind.CONFIG: 3,
    Kind.COMMAND: 7,
    Kind.RESTART: 2,
}
FULL_WEIGHTS = WEIGHTS | {
    Kind.BMC: 4,
    Kind.LAG: 3,
    Kind.AT_PRIMARY: 4,
    Kind.MIGRATION: 22,
    Kind.PROMOTION: 3,
    Kind.DISARM: 4,
}


class Blow(NamedTuple):
    kind: Kind
    hosts: list[str]  # all of them, shuffled. It is aimed at the first, or the first few
    width: int  # how many, where that can vary
    seconds: float
    words: list[str]
    number: int
    reckless: bool  # it lands even if it takes away the majority


def blows(seed, hosts, weights):
    rng = random.Random(seed)
    while True:
        kind = rng.choices(list(weights), list(weights.values()))[0]
        yield Blow(
            kind,
            hosts=rng.sample(hosts, len(hosts)),
            width=rng.choices([1, 2, len(hosts)], [6, 3, 1])[0],
            seconds=_seconds(rng),
            words=_words(rng, kind, hosts),
            number=rng.randrange(10**8),
            reckless=rng.random() < 0.08,
        )


def _seconds(rng):
    """Too short to matter; ending as the lock expires; ending as the promise does; or long enough for a failover."""
    lock, promise = TIMINGS.lock_timeout, TIMINGS.promise
    spans = [(0.2, lock / 2), (lock - 1, lock + TIMINGS.stop_grace), (promise - 1, promise + 1), (promise, promise + 4)]
    return round(rng.uniform(*rng.choice(spans)), 2)


def _words(rng, kind, hosts):
    if kind in (Kind.KILL, Kind.PAUSE):
        return rng.choices(["hacrm", "halrm", "halrm-watchdog"], [2, 2, 1])
    if kind is Kind.COMMAND:
        resource, node = rng.choice(SERVICES), rng.choice(hosts)
        commands = [
            *[["move", resource, node]] * 3,
            [rng.choice(["stop", "clear"]), resource],
            ["start", *rng.sample(SERVICES, 20)],
            ["node", "maintenance", node, "on", "--force"],
            ["node", "maintenance", node, "off"],
            ["scale", "api", str(INSTANCES + rng.randrange(3))],
        ]
        return rng.choice(commands)
    return []
