"""`hactl node set` and `unset`. They write to the store themselves, so they work without a manager."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import click

from hacore.cluster.attribute_edits import BadAttribute, Edits, edited, guards_of, held_in, record_of
from hacore.cluster.attributes import VOCABULARY, may_be_up, values_in
from hacore.cluster.formats import behind
from hacore.cluster.managers import may_manage
from hacore.cluster.state import State
from hacore.config.selectors import keys_of
from hacore.records.attributes import Attribute, Attributes, Scope, Table
from hacore.store.base import Put
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Exit, Failure
from hactl.client.reading import read_state, with_retries
from hactl.commands.change import Outcome, Result
from hactl.commands.names import node_named
from hactl.commands.words import sentence
from hactl.wording import listed

TRIES = 20  # An attempt fails only if somebody else writes the node's attributes first.


@command(output=Outcome)
@click.argument("node")
@click.argument("pairs", metavar="KEY=VALUE...", nargs=-1, required=True)
@click.option("--until-reboot", is_flag=True, help="Forget them when the node reboots.")
async def set_(call: Call, node: str, pairs: Sequence[str], until_reboot: bool) -> Outcome:
    """Give a node attributes, which selectors and topologies see as labels. A label in the config wins."""
    table, host = Table(Scope.BOOT if until_reboot else Scope.NODE, node), await call.host()
    author = f"{host.config.name} ({user})" if (user := host.user()) else host.config.name
    edits = {name: Attribute(value, f"hactl on {author}") for name, value in map(_split, pairs)}
    state, changed = await _commit(call, node, {table: edits}, lambda state: _check_set(state, table))
    text = f"Set {listed(list(edits))} on {node}." if changed else f"{node} has that already."
    return _outcome(call, state, changed, text, [each for name in edits if (each := _caveat(state, table, name))])


@command(output=Outcome)
@click.argument("node")
@click.argument("names", metavar="KEY...", nargs=-1, required=True)
async def unset(call: Call, node: str, names: Sequence[str]) -> Outcome:
    """Remove attributes from a node, whoever set them. An agent may set its own again."""
    if any("=" in name for name in names):
        raise Failure("Give only the keys, without values.", Exit.USAGE)
    edits = {Table(scope, node): dict.fromkeys(names) for scope in (Scope.NODE, Scope.BOOT)}
    state, changed = await _commit(call, node, edits, lambda _: None)
    text = f"{node} has no attribute {listed(list(names))}{' any more' * changed}."
    kept = [name for name in names if name in _config_labels(state, node)]
    return _outcome(call, state, changed, text, [f"{node} keeps the label {name} of the config." for name in kept])


def _split(pair: str) -> tuple[str, str]:
    name, equals, value = pair.encode(errors="replace").decode().partition("=")
    if not (name and equals):
        raise Failure("Write each attribute as KEY=VALUE, such as zone=a.", Exit.USAGE)
    return name, value


def _check_set(state: State, table: Table) -> None:
    if old := behind(state, VOCABULARY):
        fix = "Upgrade hacrm there, and restart both daemons."
        raise Failure(f"Nothing was changed, because {listed(old)} would ignore attributes. {fix}")
    lock = state.locks.get(table.node)
    if table.scope is Scope.BOOT and (lock is None or not may_be_up(lock)):
        raise Failure(f"{table.node} is down, so that would never count. Wait for it, or leave out --until-reboot.")


async def _commit(
    call: Call, node: str, edits: Mapping[Table, Edits], check: Callable[[State], None]
) -> tuple[State, bool]:
    """Returns the state that the edits were made to, and whether they changed anything."""
    host, sent = await call.host(), False

    async def attempt() -> tuple[State, bool] | None:
        nonlocal sent
        state = await read_state(host)
        if why := state.format.too_new:
            raise Failure(f"Nothing was changed, because {why}.")
        if node_named(state, node) not in state.enrolments:
            raise Failure(f"{node} is not enrolled, so it has no attributes. See `hactl status`.")
        check(state)
        if not (records := _records(state, edits)):
            return state, sent
        _keep_a_manager(state, node, records.get(Table(Scope.NODE, node)))
        guards = [guard for table in records for guard in guards_of(state, table)]
        writes, sent = [Put(table.key, state.format.encode(record)) for table, record in records.items()], True
        return (state, True) if await host.store.commit(guards, writes) else None

    for _ in range(TRIES):
        if (done := await with_retries(host, attempt)) is not None:
            return done
    raise Failure(f"Nothing was changed, because the attributes of {node} keep changing. Try again.")


def _records(state: State, edits: Mapping[Table, Edits]) -> dict[Table, Attributes]:
    """Returns the tables that change. One that is damaged is replaced."""
    try:
        tables = {table: edited(held_in(state, table), each) for table, each in edits.items()}
    except BadAttribute as error:
        raise Failure(sentence(f"Nothing was changed: {error}"), Exit.USAGE) from error
    return {
        table: record_of(state, table, values)
        for table, values in tables.items()
        if values != held_in(state, table) or table.key in state.damaged
    }


def _keep_a_manager(state: State, node: str, record: Attributes | None) -> None:
    if record is None or not may_manage(state, node):
        return
    after = replace(state, node_attributes=state.node_attributes | {node: record})
    if not any(may_manage(after, name) for name in {node, *state.candidates}):
        raise Failure("Nothing was changed, because `managers` would select no host that runs hacrm. Add one first.")


def _caveat(state: State, table: Table, name: str) -> str:
    if name in _config_labels(state, table.node):
        return f"The config gives {table.node} the label {name}, and that wins."
    if table.scope is Scope.NODE and name in values_in(state, Table(Scope.BOOT, table.node)):
        return f"{name} is also set until reboot, and that wins. `hactl node unset` removes both."
    if table.scope is Scope.BOOT and name in keys_of(state.config.cluster.managers):
        return f"`managers` does not see {name}, since it lasts only until reboot."
    return ""


def _config_labels(state: State, node: str) -> Mapping[str, str]:
    return entry.labels if (entry := state.config.nodes.get(node)) else {}


def _outcome(call: Call, state: State, changed: bool, text: str, warnings: list[str]) -> Outcome:
    call.out.line(text)
    for warning in warnings:
        call.out.warn(warning)
    result, revision = Result.DONE if changed else Result.UNCHANGED, state.head.revision if state.head else 0
    return Outcome(True, result, text, warnings=warnings, config_revision=revision)
