"""`hactl events`."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn

import click
from msgspec import Struct

from hacore.cluster.state import State
from hacore.cluster.status import node_names
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.events import Event, EventBatch, Level
from hacore.store.base import Entry
from hacore.store.mirror import Changes, Mirror
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.errors import unreachable
from hactl.cli.failure import unknown
from hactl.cli.output import Styled, Tone
from hactl.client.reading import TICK, read_state, running, with_retries
from hactl.commands.words import moment

FOLLOW_COUNT = 10
_TONES = {Level.INFO: Tone.FAINT, Level.WARNING: Tone.WARNING, Level.ERROR: Tone.BAD}


class PastEvent(Struct):
    time: float  # This is in seconds since 1970, on the manager's clock.
    level: Level
    kind: str
    text: str
    node: str | None
    resource: str | None
    rule: str | None


class Events(Struct):
    """Oldest first. With --follow, each event is a document of its own."""

    events: list[PastEvent]


@dataclass(frozen=True)
class Filter:
    """The nodes and resources whose events were asked for."""

    resources: tuple[str, ...]
    nodes: tuple[str, ...]

    def passes(self, event: PastEvent) -> bool:
        named = not self.resources or any(_covers(name, event.resource) for name in self.resources)
        return named and (not self.nodes or event.node in self.nodes)


def _covers(name: str, resource: str | None) -> bool:
    return resource is not None and f"{resource}/".startswith((f"{name}/", f"{name}@"))


@command(output=(Events, PastEvent))
@click.option("-f", "--follow", is_flag=True, help="Go on printing events as they happen, until Ctrl-C.")
@click.option(
    "--resource",
    "resources",
    metavar="NAME",
    multiple=True,
    help="Only this resource's, with its replicas; or this group's.",
)
@click.option("--node", "nodes", metavar="NAME", multiple=True, help="Only this node's.")
@click.option(
    "-n",
    "--count",
    type=click.IntRange(min=0),
    metavar="N",
    help=f"Only the last N. Default: all that are kept, or {FOLLOW_COUNT} with --follow.",
)
async def events(
    call: Call, follow: bool, resources: tuple[str, ...], nodes: tuple[str, ...], count: int | None
) -> Events:
    """Show what happened in the cluster and why, oldest first.

    The store keeps the manager's last 1000 decisions. The hosts' journals reach further back.
    """
    host, wanted = await call.host(), Filter(resources, nodes)
    entries = (await with_retries(host, lambda: host.store.read(keys.EVENTS))).entries
    past = [event for key in sorted(entries) for event in events_of(key, entries[key])]
    if resources or nodes:
        check_names(await read_state(host), wanted, past)
    shown = show_last(call, list(filter(wanted.passes, past)), count, follow=follow)
    if follow:
        await _follow(call, host, wanted, entries)
    return Events(shown)


def last(past: list[PastEvent], count: int | None) -> list[PastEvent]:
    return past if count is None else past[max(0, len(past) - count) :]


def show_last(call: Call, past: list[PastEvent], count: int | None, *, follow: bool) -> list[PastEvent]:
    shown = last(past, FOLLOW_COUNT if follow and count is None else count)
    for event in shown:
        _print(call, event)
        if follow:
            call.out.stream(event)
    return shown


def events_of(key: str, entry: Entry) -> Iterator[PastEvent]:
    try:
        batch = decode(entry.value, EventBatch)
    except Damaged as error:
        batch = EventBatch(0.0, (Event("damaged", f"The record {key} cannot be read: {error}", level=Level.WARNING),))
    for each in batch.events:
        yield PastEvent(batch.time, each.level, each.kind, each.text, each.node, each.resource, each.rule)


def check_names(state: State, wanted: Filter, past: list[PastEvent]) -> None:
    """Refuses unknown names. A name in a past event is known, even if it has since been removed."""
    resources = {*state.catalog.resources, *state.config.groups, *(each.resource for each in past if each.resource)}
    nodes = {*node_names(state), *state.config.nodes, *(each.node for each in past if each.node)}
    for name in wanted.resources:
        if not any(_covers(name, resource) for resource in resources):
            raise unknown("resource", name, resources)
    for name in wanted.nodes:
        if name not in nodes:
            raise unknown("node", name, nodes)


async def _follow(call: Call, host: Host, wanted: Filter, seen: dict[str, Entry]) -> NoReturn:
    """Prints new events as they come. It outlasts an outage of the store, and then catches up."""
    arrived: asyncio.Queue[PastEvent] = asyncio.Queue()

    def take(changes: Changes) -> None:
        for key, entry in changes:
            if entry is not None and seen.pop(key, None) != entry:
                for event in filter(wanted.passes, events_of(key, entry)):
                    arrived.put_nowait(event)

    mirror, failed_ticks = Mirror(host.store, keys.EVENTS, take), 0
    async with running(mirror):
        while True:
            try:
                async with asyncio.timeout(TICK):
                    event = await arrived.get()
            except TimeoutError:
                failed_ticks = failed_ticks + 1 if mirror.error else 0
                if mirror.error and failed_ticks == 2:
                    call.out.warn(f"{unreachable(mirror.error)} Still trying.")
            else:
                _print(call, event)
                call.out.stream(event)


def _print(call: Call, event: PastEvent) -> None:
    when = Styled(moment(event.time, local=call.real), Tone.FAINT)
    call.out.line(when, "  ", Styled(f"{event.level:7}", _TONES[event.level]), "  ", " ".join(event.text.splitlines()))
