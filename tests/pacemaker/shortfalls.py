"""Finds what could run and does not, and what could be where it is pinned and is not.

Each finding comes with a placement that breaks nothing. The search moves one bunch of colocated resources at a time,
so it misses what only a wider reshuffle would allow.
"""

from tests.pacemaker.cib import PROMOTED
from tests.pacemaker.judge import Copy, nodes_of


def idle(judge, placement, online):
    for name, primitive in judge.cib.primitives.items():
        for role in () if primitive.is_fence else (None, PROMOTED) if primitive.promotable else (None,):
            if nodes_of(placement, name, role) and (role or not primitive.cloned):
                continue
            for copy in (Copy(name, role, node) for node in online):
                if copy in placement or copy in judge.locations.bans:
                    continue
                if role and any(Copy(each.id, None, copy.node) not in placement for each in primitive.top.members):
                    continue  # A cloned group is promoted only where all of it runs.
                if _is_allowed(judge, placement, placement | {copy}):
                    yield f"idle: {copy} could run"
                    break
                if not role and not primitive.cloned and _can_gather(judge, placement, copy):
                    yield f"idle: {copy} could run, if what it goes with were there"
                    break


def crowded_out(judge, placement, online):
    """Of two that must be apart, Pacemaker places the target first, and leaves the dependent down if need be."""
    for rule in judge.colocations:
        if rule.together or rule.dependent.role or rule.target.role or nodes_of(placement, rule.target.name):
            continue
        if rule.target.name not in judge.cib.primitives or judge.cib.primitives[rule.target.name].cloned:
            continue
        for node in sorted(nodes_of(placement, rule.dependent.name).intersection(online)):
            copy, rest = Copy(rule.target.name, None, node), placement - {Copy(rule.dependent.name, None, node)}
            if _is_allowed(judge, rest, rest | {copy}):
                yield f"direction {rule.id}: {rule.dependent.name} keeps {copy} down"


def unpinned(judge, placement, online):
    pins = judge.locations.pins
    for copy in sorted(placement, key=str):
        primitive = judge.cib.primitives.get(copy.name)
        if copy in pins or primitive is None or (primitive.cloned and not copy.role):
            continue
        for wanted in (copy._replace(node=node) for node in online):
            if wanted in pins and _can_gather(judge, placement - {copy}, wanted):
                yield f"pin {pins[wanted]}: {copy} could be on {wanted.node}"
                break


def _can_gather(judge, placement, copy):
    """Whether the copy may run if its bunch joins it, and no pin is given up for that."""
    bunch = _bunch(judge, copy)
    moved = {each for each in placement if each[:2] in bunch and each.node != copy.node}
    arrived = {each._replace(node=copy.node) for each in moved}
    pins = judge.locations.pins
    if any(each in pins and each._replace(node=copy.node) not in pins for each in moved):
        return False
    return _is_allowed(judge, placement, placement - moved | arrived | {copy})


def _bunch(judge, copy):
    """Returns what has to be on one node with the copy. Another's replica or role stays where it is."""
    bunch, size = {copy[:2]}, 0
    if copy.role:
        bunch = {(member.id, copy.role) for member in judge.cib.primitives[copy.name].top.members}
    while size < len(bunch):
        size = len(bunch)
        for rule in judge.colocations:
            if rule.together and bunch & {rule.dependent, rule.target}:
                bunch |= {side for side in (rule.dependent, rule.target) if not judge.cib.resources[side.name].cloned}
    return bunch


def _is_allowed(judge, before, after):
    new = after - before
    if new & judge.locations.shunned or any(judge.at_rest(after, new)):
        return False
    return not any(any(judge.too_early(after, copy)) for copy in new) and not any(judge.at_rest(after))
