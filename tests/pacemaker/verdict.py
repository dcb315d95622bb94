"""Everything that is wrong with one import of a CIB."""

import re
from typing import NamedTuple

from hacore.config.mistakes import InvalidConfig
from hacore.config.model import Wanted
from hacore.config.reader import MAIN, parse
from tests.pacemaker.cib import Cib
from tests.pacemaker.judge import ROLE_OF_ACTION, UP, Judge
from tests.pacemaker.rehearsal import Rehearsal
from tests.pacemaker.shortfalls import crowded_out, idle, unpinned


class Verdict(NamedTuple):
    faults: list
    scenario: str = ""  # `hactl sim` replays this.


def verdict_on(xml, text, left_out, notes=()):
    """`text` is the config, `left_out` the ids whose meaning it is said not to keep, and `notes` the warnings."""
    cib = Cib(xml)
    try:
        config = parse({MAIN: text}).config
        rehearsal = Rehearsal(cib, text)
    except InvalidConfig as invalid:
        return Verdict([f"check: {mistake}" for mistake in invalid.mistakes])
    admitted = {*left_out, *(word.rstrip(".:") for note in notes for word in re.findall(r"[\w.:-]+", note))}
    judge = Judge(cib, admitted)
    started = {action.copy[:2] for phase in rehearsal.phases for action in phase.actions}
    faults = [*_unaccounted(cib, config, left_out, admitted), *_loosened(judge, config, left_out, started)]
    faults += rehearsal.problems
    for phase in rehearsal.phases:
        found = [*judge.on_the_way(phase.before, phase.actions), *judge.at_rest(phase.after)]
        found += unpinned(judge, phase.after, phase.online)
        if not left_out:
            found += idle(judge, phase.after, phase.online)
        if not left_out and not phase.before:  # Later on, hacrm stops nothing that runs to make room.
            found += crowded_out(judge, phase.after, phase.online)
        faults += [f"{fault} ({phase.title})" for fault in dict.fromkeys(found)]
    return Verdict(faults, rehearsal.scenario())


def _unaccounted(cib, config, left_out, admitted):
    for name in left_out:
        if name not in cib.ids:
            yield f"left_out: {name} is not in the CIB"
    fences = {device.agent for node in config.nodes.values() for device in node.devices}
    for name, primitive in cib.primitives.items():
        resource = config.resources.get(name)
        if name in left_out:
            continue
        if primitive.is_fence:
            # The watchdog or another agent may take its place, but not without a word.
            if primitive.agent["type"] not in fences and name not in admitted:
                yield f"missing: the fence device {name} is on no node, and nothing says so"
        elif resource is None:
            yield f"missing: {name} is neither in the config nor in left_out"
        elif resource.state is not Wanted.IGNORED and not cib.is_managed(primitive):
            yield f"unmanaged: {name} is {resource.state}, and not ignored"
        elif primitive.agent["class"] == "ocf":
            agent = "{provider}:{type}".format_map(primitive.agent)
            if getattr(resource.run, "agent", None) != agent:
                yield f"agent: {name} does not keep {agent}"


def _loosened(judge, config, left_out, started):
    """Finds what starts although it has lost a constraint, even if it happens to break nothing in this run."""
    bound = [(rule, subject) for rule, subjects in judge.locations.restricted.items() for subject in subjects]
    bound += [(rule.id, rule.dependent) for rule in judge.colocations]
    bound += [
        (rule.id, (rule.then, ROLE_OF_ACTION[rule.then_action])) for rule in judge.orders if rule.then_action in UP
    ]
    # A constraint with sets may be lost for only some of its resources.
    simple = {
        each.get("id") for each in judge.cib.configuration.find("constraints") if each.find("resource_set") is None
    }
    lost = {(rule, subject) for rule, subject in bound if rule in left_out and rule in simple}
    for rule in judge.colocations:
        # The simulator never runs what is ignored, but a real cluster may.
        target = config.resources.get(rule.target.name)
        if not rule.together and (target is None or target.state is Wanted.IGNORED):
            lost.add((rule.id, rule.dependent))
    yield from sorted(
        {f"loosened: {subject[0]} loses {rule}, and starts" for rule, subject in lost if subject in started}
    )
