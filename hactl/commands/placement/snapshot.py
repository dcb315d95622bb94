"""`hactl snapshot`."""

import re
from collections.abc import Iterator

from msgspec import Struct

from hacore.cluster.attributes import labels_in_rules
from hacore.cluster.state import State
from hacore.cluster.status import ClusterStatus, status_of
from hacore.config.distribution.stored import load_files
from hacore.config.mistakes import Findings
from hacore.config.model import NodeEntry, Wanted
from hacore.config.reader import merge
from hacore.config.selectors import VALUE_PATTERN
from hacore.config.syntax.document import Document
from hacore.records.groups import Phase
from hacore.records.nodes import NodeState
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Failure
from hactl.client.reading import read_state, with_retries
from hactl.sim.scenario.model import Table
from hactl.sim.scenario.writer import to_toml


class Snapshot(Struct):
    scenario: str  # the text of the file


@command(output=Snapshot)
async def snapshot(call: Call) -> Snapshot:
    """Print the live cluster as a scenario file, for `hactl plan --from` and `hactl sim`.

    It holds the committed config, the nodes' sizes and maintenance, the wishes, and where everything runs.
    """
    host = await call.host()
    state = await read_state(host)
    status = status_of(state)
    if not status.nodes:
        raise Failure("No node has enrolled, so there is no cluster to describe. Start halrm on each host.")
    head = state.config_head
    texts = await with_retries(host, lambda: load_files(host, head)) if head else {}
    tables = merge({name: Document(name, text) for name, text in texts.items()}, (), Findings())
    _add_sizes(tables, state, status)
    _add_attributes(tables, state)
    for name, wish in _wishes(status):
        if name in tables.get("resources", ()):
            tables["resources"][name]["state"] = wish.value
    for name, group in status.groups.items():
        if name in tables.get("groups", ()):
            count = max(group.min, min(group.max, group.wanted))
            tables["groups"][name] |= {"instances": count, "min": group.min, "max": group.max}
    tables["sim"] = _sim(state, status, f"A snapshot of the cluster {host.config.cluster}.")
    text = to_toml(tables)
    call.out.verbatim(text)
    return Snapshot(text)


def _add_sizes(tables: Table, state: State, status: ClusterStatus) -> None:
    for name in status.nodes:
        entry, enrolment = state.config.nodes.get(name, NodeEntry()), state.enrolments.get(name)
        table = tables.setdefault("nodes", {}).setdefault(name, {})
        if enrolment and enrolment.cpu and entry.cpu is None:
            table["cpu"] = enrolment.cpu
        if enrolment and enrolment.memory and entry.memory is None:
            table["memory"] = enrolment.memory


def _add_attributes(tables: Table, state: State) -> None:
    """Those that rules read become labels, where a label can have their value."""
    for name, table in tables["nodes"].items():
        read = labels_in_rules(state, name).items()
        if labels := {key: value for key, value in read if re.fullmatch(VALUE_PATTERN, value)}:
            table["labels"] = labels | table.get("labels", {})


def _sim(state: State, status: ClusterStatus, description: str) -> Table:
    up = [name for name, node in status.nodes.items() if node.state in (NodeState.ONLINE, NodeState.MAINTENANCE)]
    names = dict(_scenario_names(state))
    running = {names[name]: each.node for name, each in status.resources.items() if each.node in up and name in names}
    sim: Table = {"description": description, "hosts": list(status.nodes)}
    if off := [name for name in status.nodes if name not in up]:
        sim["off"] = off
    if maintenance := [name for name, node in status.nodes.items() if node.maintenance]:
        sim["maintenance"] = maintenance
    # The config cannot give one replica, or one instance's member, a state of its own.
    if wishes := {
        names[name]: wish.value
        for name, wish in _wishes(status)
        if name in names and name not in state.config.resources
    }:
        sim["wishes"] = wishes
    return sim | {"running": running, "steps": [{"do": [], "wait": "60s"}]}


def _wishes(status: ClusterStatus) -> Iterator[tuple[str, Wanted]]:
    """What outranks the files. A stopped cluster does so for everything."""
    for name, resource in status.resources.items():
        if status.cluster.stopped and resource.wanted is Wanted.STARTED:
            yield name, Wanted.STOPPED
        elif resource.wish:
            yield name, resource.wish


def _scenario_names(state: State) -> Iterator[tuple[str, str]]:
    """A scenario's instances are numbered without gaps, and none is leaving."""
    staying = [key for key, instance in state.instances.items() if instance.phase is not Phase.LEAVING]
    yield from ((name, name) for each in state.config.resources for name in state.catalog.parts(each))
    for name, group in state.config.groups.items():
        indexes = sorted(int(key.partition("/")[2]) for key in staying if key.partition("/")[0] == name)
        for number, index in enumerate(indexes):
            for member in group.members:
                yield f"{name}/{index}/{member}", f"{name}/{number}/{member}"
