"""Operators' commands: what each changes, or why it is refused."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

from msgspec.structs import replace

from hacore.config.checks.fences import device_flaw
from hacore.config.mistakes import listed
from hacore.config.model import Wanted
from hacore.records import keys
from hacore.records.locks import Ending, Lock, Terms
from hacore.records.orders import Action
from hacore.records.requests import (
    Answer,
    Clear,
    Command,
    ConfirmOff,
    Fence,
    Forget,
    Maintenance,
    Move,
    NodeCommand,
    Promote,
    Reinit,
    RemoveNode,
    Restart,
    Scale,
    SetArmed,
    SetState,
    SetStopped,
)
from hacrm.decide.cluster.directive import wait_for_nodes
from hacrm.decide.draft import Draft
from hacrm.decide.groups import review
from hacrm.decide.node import newcomers
from hacrm.decide.node.states import ask_for_fence
from hacrm.decide.planning.planner import Planner
from hacrm.decide.requests import postgres, relocation, removal
from hacrm.decide.requests.refusal import RequestRefused
from hacrm.decide.requests.restart import restart
from hacrm.decide.resource import failures
from hacrm.decide.resource.transitions.lifetime import asked_by, wish_made
from hacrm.decide.resource.wording import REFUSED

MOST_NAMED = 50


def is_ripe(draft: Draft, command: Command) -> bool:
    """Whether the command can be judged yet. `confirm-off` waits until its node falls silent or sends a heartbeat."""
    if not isinstance(command, ConfirmOff) or not draft.responsive(command.node):
        return True
    return draft.state.revisions.get(keys.LOCKS + command.node) != command.lock_revision


def answer(draft: Draft, planner: Planner, command: Command) -> Answer:
    try:
        command = _with_parts(draft, command)
        _check_names(draft, command)
        _check_not_refused(draft, command)
        return _carry_out(draft, planner, command)
    except RequestRefused as refusal:
        return Answer(False, str(refusal))


def _carry_out(draft: Draft, planner: Planner, command: Command) -> Answer:
    match command:
        case SetState():
            return _set_state(draft, command)
        case Clear():
            return _clear(draft, command)
        case Restart():
            _require_armed(draft)
            disturbed = restart(draft, planner, command.resources)
            return Answer(True, f"{_named(command.resources)}: to be restarted", disturbed)
        case Move():
            _require_armed(draft)
            return relocation.move(draft, planner, command)
        case Promote():
            _require_armed(draft)
            return relocation.promote(draft, planner, command)
        case Reinit():
            _require_armed(draft)
            return postgres.reinit(draft, command, {name: planner.reasons[name] for name in planner.spare})
        case Maintenance():
            return relocation.maintain(draft, planner, command)
        case ConfirmOff():
            return _confirm_off(draft, command)
        case Fence():
            return _fence(draft, command)
        case RemoveNode():
            return removal.remove_node(draft, planner, command)
        case Forget():
            return removal.forget(draft, command)
        case Scale():
            _require_armed(draft)
            return review.scale(draft, command)
        case SetArmed():
            return _set_armed(draft, command)
        case SetStopped():
            _require_armed(draft)
            draft.manager_state = replace(draft.manager_state, stopped=command.stopped)
            return Answer(True, f"the cluster is to {'stop' if command.stopped else 'start'}")


def _with_parts(draft: Draft, command: Command) -> Command:
    """The name of a replicated resource means all its parts. A restart means the replicas that run."""
    catalog = draft.catalog
    if isinstance(command, Move) and command.resource in catalog.replicas:
        raise RequestRefused(f"{command.resource} has replicas, which never move; only a primary role does")
    if not isinstance(command, SetState | Clear | Restart) or catalog.replicas.keys().isdisjoint(command.resources):
        return command
    names: list[str] = []
    for name in command.resources:
        running = [each for each in catalog.replicas.get(name, ()) if draft.main(each)]
        names += running if running and isinstance(command, Restart) else catalog.parts(name)
    return replace(command, resources=tuple(dict.fromkeys(names)))


def _check_names(draft: Draft, command: Command) -> None:
    resources = command.resources if isinstance(command, SetState | Clear | Restart | Reinit) else ()
    known: Collection[str] = draft.catalog.resources
    if isinstance(command, Clear | Forget):
        known = {*known, *draft.state.resources}
    for name in (command.resource,) if isinstance(command, Move | Promote | Forget) else resources:
        _check_name("resource", name, known)
    if isinstance(command, Move | Promote | NodeCommand):
        _check_name("node", command.node, [*draft.node_names(), *draft.manager_state.awaited])
    if isinstance(command, Scale):
        _check_name("group", command.group, list(draft.state.config.groups))


def _check_name(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        hint = "".join(f"; did you mean {close}?" for close in get_close_matches(name, known, 1))
        raise RequestRefused(f"there is no {kind} named {name}{hint or '; `hactl status` lists them'}")


def _check_not_refused(draft: Draft, command: Command) -> None:
    """Refuses what would have no effect. A wish remains a way out, once there is a record to keep it in."""
    match command:
        case Move() | Promote():
            names: Sequence[str] = [command.resource]
        case Clear() | Restart() | Reinit():
            names = command.resources
        case SetState():
            resources = draft.catalog.resources
            names = [name for name in command.resources if draft.record(name).lifetime.uid != resources[name].uid]
        case _:
            return
    if name := next((name for name in names if name in draft.refused), None):
        raise RequestRefused(f"{name}: {REFUSED}")


def _named(names: tuple[str, ...]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def _require_armed(draft: Draft) -> None:
    if draft.manager_state.disarm:
        raise RequestRefused("the cluster is disarmed, and starts, stops and moves nothing; run `hactl arm` first")


def _set_state(draft: Draft, command: SetState) -> Answer:
    if command.state is not Wanted.IGNORED:
        _require_armed(draft)
    else:
        newcomers.refuse_lifting_promise(draft, (node for name in command.resources for node in draft.orders(name)))
    if command.state is Wanted.STARTED:
        if draft.manager_state.stopped:
            raise RequestRefused("the cluster is stopped; run `hactl cluster start` first")
        if name := next((name for name in command.resources if draft.record(name).failures.given_up), None):
            raise RequestRefused(f"{name} is in error: {draft.record(name).status.reason}")
    if name := next((name for name in command.resources if draft.catalog.resources[name].is_leaving), None):
        raise RequestRefused(f"the instance of {name} is being removed; use `hactl scale` to add one")
    for name in command.resources:
        if command.state is not draft.own_wanted(name):
            leads_to_order = command.state is (Wanted.STOPPED if draft.main(name) else Wanted.STARTED)
            draft.change_lifetime(name, asked_by, draft.author if leads_to_order else "")
        draft.change_lifetime(name, wish_made, command.state, draft.catalog.resources[name])
    return Answer(True, f"{_named(command.resources)}: to be {command.state}", command.resources)


def _clear(draft: Draft, command: Clear) -> Answer:
    _require_armed(draft)
    for name in command.resources:
        failures.forgive(draft, name)
        if (stuck := draft.stuck(name)) is not None and stuck.action is Action.STOP:
            draft.issue(stuck.node, Action.STOP, stuck.order.resource, reason=stuck.order.reason)
    return Answer(True, f"{_named(command.resources)}: failures forgotten", command.resources)


def _confirm_off(draft: Draft, command: ConfirmOff) -> Answer:
    name, lock = command.node, draft.state.locks.get(command.node)
    if draft.responsive(name):
        raise RequestRefused(
            f"{name} is not off: its heartbeats are arriving. To empty it, run `hactl node maintenance {name} on`"
        )
    if lock is not None and lock.ended is None and draft.state.revisions[keys.LOCKS + name] != command.lock_revision:
        raise RequestRefused(f"the lock of {name} has changed since you asked; look at `hactl status`, and ask again")
    lock = lock or Lock("", "", Terms(0, draft.settings.lock_timeout, draft.settings.stop_grace, None))
    draft.ended_locks[name] = replace(lock, ended=Ending.CONFIRMED, generation=draft.manager_state.generation)
    return Answer(True, f"{name} is confirmed off", draft.owned_by(name))


def _fence(draft: Draft, command: Fence) -> Answer:
    name, lock, entry = command.node, draft.state.locks.get(command.node), draft.state.config.nodes.get(command.node)
    if entry is None or entry.fence is None:
        raise RequestRefused(
            f"{name} has no fence device: set `fence` under [nodes.{name}] in cluster.toml, "
            f"or switch it off yourself and run `hactl node confirm-off {name}`"
        )
    levels = sorted({each.level for each in entry.devices})
    if command.level not in (None, *levels):
        choices = listed([f"`--level {each}`" for each in levels], "or")
        raise RequestRefused(f"{name} has no fence device of level {command.level}: use {choices}, or leave it out")
    asked = [each for each in entry.devices if command.level in (None, each.level)]
    flaws = {each.level: flaw for each in asked if (flaw := device_flaw(each))}
    if all(each.level in flaws for each in asked):
        raise RequestRefused(
            f"{flaws[min(flaws)]}. Switch {name} off yourself, and run `hactl node confirm-off {name}`"
        )
    if lock is None or lock.epoch != command.epoch:
        raise RequestRefused(f"{name} has no lock, or a new one since you asked; look at `hactl status`, and ask again")
    ask_for_fence(draft, name, lock.epoch, command.level)
    return Answer(True, f"{name} is to be fenced", draft.owned_by(name))


def _set_armed(draft: Draft, command: SetArmed) -> Answer:
    if command.disarm is not None:
        newcomers.refuse_lifting_promise(draft, newcomers.owners(draft))
    draft.manager_state = replace(draft.manager_state, disarm=command.disarm)
    if command.disarm is None and draft.directive.disarmed:
        wait_for_nodes(draft)
    if command.disarm is None or draft.directive.disarmed:
        draft.directive = replace(draft.directive, disarmed=command.disarm)
    return Answer(
        True, f"the cluster is to be disarmed ({command.disarm})" if command.disarm else "the cluster is armed"
    )
