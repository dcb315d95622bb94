"""Turns the record of a torture of real units into the copies and causes of `outages`."""

import re
from itertools import pairwise

from tests.torture.outages import POWER, TICK, Cause, Copy, Kind
from tests.torture.units.stream import NODES, PROMISE

JOIN_WAIT = 10.0
BETWEEN_JOBS = 1.5  # The timer waits for 0.2 s, and a daemon-reexec holds it up.
MANAGER = r"hacrm\[\d+\]: "
AWAY = (*POWER, Kind.FROZEN, Kind.NODE, Kind.HAND_OVER, Kind.CUT, Kind.DRAIN)


def causes_in(record):
    story, end = record["story"], record["end"]
    tried = [Cause(Kind(kind), *rest) for kind, *rest in record["causes"]]
    landed = [cause for cause in tried if not (cause.kind is Kind.DRAIN and _never_drained(cause, story))]
    derived = [*_waits_after_arming(landed), *_waits_for_no_promise(landed, story, end)]
    derived += [*_broken_migrations(landed, receptions(story, end)), *_stops_after_crashes(landed, story)]
    return [*landed, *derived, *_elections(story, end), *_orders(story), *_disarmings(story, end)]


def services_in(record):
    """The copies that served, from the first blow on."""
    copies = [Copy(*each, "ended") for each in record["copies"] if each[3] > record["began"]]
    own = {name: [copy for copy in copies if copy.resource == name] for name in ("job", "guest", "incoming")}
    guests = [_with_its_word(guest, own["incoming"]) for guest in own["guest"]]
    return [*(copy for copy in copies if copy.resource not in own), *_joined(own["job"]), *guests]


def receptions(story, end):
    """The times in which a node was the target of a migration, as `Cause`s."""
    news = [*_said(story, MANAGER + r"guest is (?:migrating from \S+ to (\S+)|st)"), (end, None)]
    return [Cause(Kind.SENT, first, last, [node], ["guest"]) for (first, node), (last, _) in pairwise(news) if node]


def _said(story, pattern):
    return [(when, *found.groups()) for when, _, text in story if (found := re.match(pattern, text))]


def _never_drained(cause, story):
    """Whether the command for a maintenance fell into an outage, and no manager took it up."""

    def said(pattern, last):
        return any(cause.first - TICK < when < last for (when,) in _said(story, pattern))

    node = cause.nodes[0]
    typed = said(rf"== \$ hactl node maintenance {node} on", cause.first + TICK)
    failed = said(rf"== hactl node maintenance {node} on .* exit status 3", cause.last)
    return typed and failed and not said(MANAGER + rf"{node} (?:goes into|is in) maintenance", cause.last)


def _elections(story, end):
    news = [*_said(story, MANAGER + r"(\S+) is the manager"), (end, None)]
    return [Cause(Kind.ELECTED, first, last, [node]) for (first, node), (last, _) in pairwise(news)]


def _orders(story):
    for when, name, node in _said(story, MANAGER + r"(\S+) is (?:starting on|migrating from \S+ to) (\w+)"):
        yield Cause(Kind.SENT, when, when, [node], [name])


def _disarmings(story, end):
    """`disarm` warns of each node that has not heard. Its exit may be noted only after `arm` has been typed."""
    typed = [*_said(story, r"== \$ hactl (disarm|arm)"), (end, None)]
    heard = _said(story, r"== hactl disarm \S+ exit status 0 (?!.*warning)")
    for (first, verb), (last, _) in pairwise(typed):
        yield from (Cause(Kind.DISARMED, when, last) for (when,) in heard if verb == "disarm" and first < when < last)


def _stops_after_crashes(causes, story):
    """By docs/systemd.md a crash is a failure even if `Restart=` has mended it, so that copy is stopped in its turn."""
    for crash in (cause for cause in causes if cause.kind is Kind.KILLED):
        later = [line for line in story if line[1] in crash.nodes and crash.first < line[0] < crash.last + PROMISE]
        news = _said(later, rf"halrm\[\d+\]: {crash.resources[0]} (?:has started|(is stopped on this node: it failed))")
        if news and news[0][1]:
            yield crash._replace(first=news[0][0], last=news[0][0])


def _waits_after_arming(causes):
    """By docs/maintenance.md, nothing starts after `arm` while a node is away, for at most join_wait."""
    away = [cause for cause in causes if cause.kind in AWAY]
    for armed in [cause.last for cause in causes if cause.kind is Kind.PAUSED]:
        if any(cause.first <= armed + TICK and armed - PROMISE <= cause.last for cause in away):
            yield Cause(Kind.PAUSED, armed, armed + JOIN_WAIT)


def _waits_for_no_promise(causes, story, end):
    """Nothing starts until a node that went away while it was disarmed has probed, or is confirmed off."""
    for node in NODES:
        news = [*_said(story, rf"{MANAGER}{node} is (?:(silent: it made no promise)|online|offline)"), (end, None)]
        for (first, silent), (last, _) in pairwise(news):
            if silent and any(c.kind is Kind.PAUSED and c.first < first < c.last + 2 * PROMISE for c in causes):
                yield Cause(Kind.PAUSED, first, last)


def _joined(jobs):
    """The timer is at work for as long as one job follows another."""
    spells = []
    for job in jobs:
        if spells and spells[-1].node == job.node and job.first - spells[-1].last < BETWEEN_JOBS:
            spells[-1] = spells[-1]._replace(last=job.last)
        else:
            spells.append(job)
    return spells


def _with_its_word(guest, incoming):
    """It was migrating if it stood still while a QEMU elsewhere awaited it. `outages` asks what became of that."""
    awaited = any(each.node != guest.node and each.first - TICK < guest.last < each.last + TICK for each in incoming)
    return guest._replace(word="migrated") if awaited else guest


def _broken_migrations(causes, received):
    """The death of the target's QEMU may pause the source's, or end it. After an end is lost, every node probes."""
    for target in received:
        for cause in (cause for cause in causes if cause.first < target.last and target.first < cause.last):
            if cause.kind is Kind.KILLED and (cause.nodes, cause.resources) == (target.nodes, ["guest"]):
                yield cause._replace(nodes=[])
            elif cause.kind in POWER:
                yield Cause(Kind.PROBED, target.last, target.last, resources=["guest"])
