"""The steps of a transition: for each operation in turn, `pre` on every copy, the operation, and `post` on every copy.

A step is taken only for orders that are ready to be given. So a plan that turns out wrong holds nothing up. What has
happened without an order, such as the loss of a node, goes through the same steps afterwards.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from hacore.records.notices import DEAF, Belief, Notice, Operation, Stage, Transition

BYSTANDER_WAIT = 20.0  # A notification may take this long on a node where the operation does not happen.
FAILOVER_WAIT = 5.0  # A failover waits this long for a step that it has no need of.

_ORDER = list(Operation)
Nodes = tuple[str, ...]


@dataclass(frozen=True)
class Scene:
    """How the replicas of one resource stand. Nodes that are silent appear only in `nodes` and in the owners."""

    now: float
    start_timeout: float
    stop_timeout: float
    nodes: Nodes = ()
    heard: Mapping[str, int] = field(default_factory=dict)  # Each copy has been told the notice with this number.
    owners: Nodes = ()  # These have an order for their replica, or for the role.
    role_owners: Nodes = ()
    calm: bool = False  # Every probe is done, and whatever has an order is running.
    up: Nodes = ()  # The copies here are running, and are not about to stop.
    promoted: Nodes = ()
    leading: Nodes = ()  # The role is running here.
    ready: Mapping[Operation, Nodes] = field(default_factory=dict)  # These orders wait for nothing but their step.
    under_way: Mapping[Operation, Nodes] = field(default_factory=dict)
    to_stop: Nodes = ()
    to_return: Nodes = ()  # The copies here will be started again once they have stopped.
    successor: str | None = None  # If the primary is demoted, this node is likely to be promoted.
    superseded: Nodes = ()  # What is left of a primary was found here, and another node has held the role since.
    failing_over: bool = False  # There is no working primary, and the role has an order ready.


def next_notice(last: Notice | None, scene: Scene, number: int) -> Notice | None:
    """Returns the step that follows, with this number, or None if it is not time for one."""
    if last is None:
        last = Notice(number, Operation.PROMOTE, Stage.OVER, Transition(scene.nodes), belief=_adopted(scene))
        return _begin(last, scene, number) or (last if scene.calm else None)
    if last.stage in (Stage.OVER, Stage.FAILED):
        return _begin(last, scene, number) or _catch_up(last, scene, number)
    awaited = awaited_by(last, scene)
    if awaited and ((limit := deadline_of(last, scene)) is None or scene.now < limit):
        return None
    step = replace(last, number=number, since=scene.now, told=(), late=(*last.late, *awaited))
    step = replace(step, belief=_belief_after(last, scene))
    if last.stage is Stage.PRE:
        return replace(step, stage=Stage.ACT)
    if last.stage is Stage.POST:
        return replace(step, stage=Stage.OVER)
    if last.operation is Operation.PROMOTE and not set(last.transition.promote) & set(scene.leading):
        return replace(step, stage=Stage.FAILED, belief=last.belief)  # Agents would follow the node named in `post`.
    return replace(step, stage=Stage.POST, told=_listeners(scene))


def awaited_by(notice: Notice, scene: Scene) -> Nodes:
    if notice.stage is Stage.ACT:
        busy = scene.under_way.get(notice.operation, ())
        return tuple(node for node in notice.transition.of(notice.operation) if node in busy)
    done = (notice.number, DEAF)
    return tuple(node for node in notice.told if node not in notice.late and scene.heard.get(node, DEAF) not in done)


def deadline_of(notice: Notice, scene: Scene) -> float | None:
    """Nothing can follow a promotion or a demotion before it has ended, so those have only their node's limits."""
    if notice.stage is Stage.ACT:
        if notice.operation in (Operation.DEMOTE, Operation.PROMOTE):
            return None
        limit = scene.start_timeout if notice.operation is Operation.START else scene.stop_timeout
    elif notice.stage is Stage.PRE and set(awaited_by(notice, scene)) & set(notice.transition.of(notice.operation)):
        limit = scene.start_timeout  # An agent may recover a crashed database here.
    else:
        limit = min(BYSTANDER_WAIT, scene.start_timeout)
    after_the_plan = (notice.operation, notice.stage) == (Operation.PROMOTE, Stage.POST)
    if scene.failing_over and (after_the_plan or not (notice.transition.demote or notice.transition.promote)):
        limit = min(limit, FAILOVER_WAIT)
    return notice.since + limit


def _begin(last: Notice, scene: Scene, number: int) -> Notice | None:
    """Goes on with the last transition if a part of its plan is due, and otherwise plans a new one."""
    past = _unannounced(last.belief, scene)
    due = {each: nodes for each in _ORDER if (nodes := _sorted(*scene.ready.get(each, ()), *past.of(each)))}
    if not due:
        return None
    if planned := [operation for operation, nodes in due.items() if _is_planned(last, operation, nodes, scene)]:
        operation, transition, late = planned[0], last.transition, last.late
    else:
        operation, transition, late = next(iter(due)), _plan(last, past, scene), ()
    if operation is Operation.PROMOTE:
        transition = _for_promotion(transition, scene)
    told = _without(_listeners(scene), transition.start if operation is Operation.START else ())
    return Notice(number, operation, Stage.PRE, transition, scene.now, told, late, last.belief)


def _is_planned(last: Notice, operation: Operation, nodes: Nodes, scene: Scene) -> bool:
    if _ORDER.index(operation) <= _ORDER.index(last.operation) or scene.now > last.since + scene.start_timeout:
        return False
    planned = last.transition.of(operation)
    return bool(planned if operation is Operation.PROMOTE else set(planned) & set(nodes))


def _plan(last: Notice, past: Transition, scene: Scene) -> Transition:
    demote, stop, start, promote = (_sorted(*scene.ready.get(each, ()), *past.of(each)) for each in _ORDER)
    # To an agent, a node whose promotion has failed must not look like a primary that hands over, or recovers.
    refused = last.transition.promote if last.stage is Stage.FAILED else ()
    promoted = _sorted(*_without(scene.promoted, refused), *past.demote)
    stop = _sorted(*stop, *(node for node in demote if node in scene.to_stop))
    # A lost primary that is back must not look like one that recovers either, since its host may have lost data.
    start = _without(_sorted(*start, *(node for node in stop if node in scene.to_return)), past.demote)
    if not promote and scene.successor is not None and set(demote) & set(promoted):
        # Told that it recovers, an agent would take writes there, and compare its data with no other replica's.
        promote = _without((scene.successor,), scene.superseded)
    active = _sorted(*_without(tuple(scene.heard), past.start), *past.demote, *past.stop)
    return Transition(scene.nodes, active, promoted, demote, stop, start, promote)


def _for_promotion(transition: Transition, scene: Scene) -> Transition:
    """Names the node that was really elected, and leaves out each copy that should be up by now, and is not.

    An agent may wait for word from all of them.
    """
    lost = _without((*transition.start, *_without(transition.active, transition.stop)), scene.up)
    lists = (transition.active, transition.promoted, transition.demote, transition.stop, transition.start)
    active, promoted, demote, stop, start = (_without(nodes, lost) for nodes in lists)
    elected = scene.ready[Operation.PROMOTE]
    # A primary that was stopped, and not planned to recover, may have been replaced and so may lack data.
    promoted = _without(promoted, _without(tuple(node for node in elected if node in stop), transition.promote))
    return Transition(transition.nodes, active, promoted, demote, stop, start, elected)


def _adopted(scene: Scene) -> Belief:
    """Copies that were running before there was any notice are taken to know of each other."""
    return Belief(_sorted(*scene.heard), scene.leading, _sorted(*scene.heard))


def _unannounced(belief: Belief, scene: Scene) -> Transition:
    """Returns what has ended with its node, and the copies that are back from being cut off."""
    return Transition(
        demote=_without(belief.promoted, scene.role_owners),
        stop=_without(belief.running, scene.owners),
        start=_without(scene.up, belief.running),
    )


def _catch_up(last: Notice, scene: Scene, number: int) -> Notice | None:
    """Tells the copies that have missed a promotion. Many agents follow a new primary only when they are told."""
    belief = last.belief if last.belief.promoted == scene.leading else Belief(last.belief.running, scene.leading)
    if len(scene.leading) != 1 or not (told := _without(scene.up, belief.informed)):
        return None
    transition = Transition(scene.nodes, scene.up, promote=scene.leading)
    return Notice(number, Operation.PROMOTE, Stage.POST, transition, scene.now, told, (), belief)


def _belief_after(step: Notice, scene: Scene) -> Belief:
    belief, nodes, there = step.belief, step.transition.of(step.operation), tuple(scene.heard)
    match step.operation, step.stage:
        case Operation.DEMOTE, Stage.ACT:
            return replace(belief, promoted=_without(belief.promoted, _without(nodes, scene.leading)))
        case Operation.STOP, Stage.ACT:
            return replace(belief, running=_without(belief.running, _without(nodes, there)))
        case Operation.START, Stage.PRE:  # The lists of a start name the primary.
            return replace(belief, informed=_sorted(*belief.informed, *_without(nodes, there)))
        case Operation.START, Stage.ACT:
            return replace(belief, running=_sorted(*belief.running, *(node for node in nodes if node in there)))
        case Operation.PROMOTE, Stage.ACT:
            return Belief(belief.running, nodes)
        case Operation.PROMOTE, Stage.POST:
            return replace(belief, informed=_sorted(*belief.informed, *(node for node in step.told if node in there)))
    return belief


def _without(nodes: Nodes, others: Nodes) -> Nodes:
    return tuple(node for node in nodes if node not in others)


def _listeners(scene: Scene) -> Nodes:
    return _sorted(*(node for node, heard in scene.heard.items() if heard != DEAF))


def _sorted(*nodes: str) -> Nodes:
    return tuple(sorted(set(nodes)))
