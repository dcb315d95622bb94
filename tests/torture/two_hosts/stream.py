"""The seeded stream of blows against two hosts with no witness. It knows nothing of the lab."""

import random
from enum import StrEnum
from typing import NamedTuple

from tests.lab.lab import SHORT

TIMINGS = SHORT._replace(lock_timeout=3, stop_grace=3)
RACE_DELAY = 1.5


class Kind(StrEnum):
    DEATH = "death of a host"
    CUT = "cut cable"
    ONE_WAY = "cable that works one way"
    BLACKOUT = "power cut of both hosts"
    AT_JOIN = "death during a rejoin"
    REBOOT = "clean reboot"
    KILL = "killed hacrm"
    KILL_ETCD = "killed etcd"


class Step(StrEnum):
    """The steps of a rejoin, in their order."""

    BOOTING = "the joiner boots"
    GIVEN_WAY = "the joiner has given up its data"
    INVITED = "the joiner is a learner"
    COPYING = "the joiner copies the store"
    VOTING = "the joiner has a vote"
    HALF_PAIRED = "only the survivor is paired"
    PAIRED = "both are paired, and the database catches up"


# A death during a rejoin needs a death before it, which is counted too.
WEIGHTS = {
    Kind.DEATH: 10,
    Kind.CUT: 15,
    Kind.ONE_WAY: 15,
    Kind.BLACKOUT: 15,
    Kind.AT_JOIN: 28,
    Kind.REBOOT: 5,
    Kind.KILL: 6,
    Kind.KILL_ETCD: 6,
}


class Blow(NamedTuple):
    kind: Kind
    hosts: list[str]  # both, shuffled. It is aimed at the first
    seconds: float
    lasting: bool  # on a whole pair, it lasts instead until one host serves everything by itself
    step: Step
    at_joiner: bool
    number: int  # it settles every smaller choice
    reckless: bool  # it waits only for the stores to pair, and not for the database or the resources
    gap: float  # before it


def blows(seed, hosts, kinds=tuple(Kind)):
    rng, aims = random.Random(seed), []
    while True:
        kind = rng.choices(kinds, [WEIGHTS[kind] for kind in kinds])[0]
        # They are dealt like cards, so that even a short run aims at each host in each step.
        aims = aims or rng.sample([(step, at_joiner) for step in Step for at_joiner in (True, False)], 2 * len(Step))
        step, at_joiner = aims.pop() if kind is Kind.AT_JOIN else aims[-1]
        yield Blow(
            kind,
            hosts=rng.sample(hosts, len(hosts)),
            seconds=_seconds(rng),
            lasting=rng.random() < 0.6,
            step=step,
            at_joiner=at_joiner,
            number=rng.randrange(10**8),
            reckless=rng.random() < 0.45,
            gap=rng.uniform(0, 0.6),
        )


def _seconds(rng):
    """Too short for a fence; ending about when either host would fence; or just after both would have."""
    first, second = TIMINGS.lock_timeout, TIMINGS.lock_timeout + RACE_DELAY
    spans = [(0.2, first / 2), (first - 1, second + 0.5), (second + 0.5, second + 1.5)]
    return round(rng.uniform(*rng.choices(spans, [3, 5, 2])[0]), 2)
