"""Runs the demo's failover and narrates it. All that it tells is read from the store or from the web page."""

import asyncio
import shlex
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from msgspec import Struct

from hacore.cluster.state import State
from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.events import EventBatch, Level
from hacore.records.nodes import NodeState
from hacore.records.resources import ResourceState
from hacore.store.base import Store
from hacore.store.mirror import Changes, Mirror
from hactl.cli.failure import Failure
from hactl.cli.output import Output, Styled, Tone
from hactl.client.reading import running
from hactl.demo.cluster import NODES, RESOURCE, DemoCluster

PATIENCE = 60.0
POLL = 0.02
LOG_LINES = 5
_TONES = {Level.INFO: Tone.PLAIN, Level.WARNING: Tone.WARNING, Level.ERROR: Tone.BAD}


class Demo(Struct):
    lost: str  # This node's plug was pulled.
    recovered_on: str
    outage: float  # A visitor of the page saw an outage of this many seconds.
    promise: float | None  # This is in seconds.


class Show:
    """Takes the demo's cluster through one failover, and prints what happens."""

    def __init__(self, out: Output, cluster: DemoCluster, store: Store) -> None:
        self._out = out
        self._cluster = cluster
        self._store = store
        self._began = time.monotonic()

    async def failover(self) -> Demo:
        self._heading(f"Starting {', '.join(NODES)}, each with the real hacrm, halrm and halrm-watchdog")
        async with self._waiting_for("the cluster to start"):
            owner, state = await self._settled(NODES)
        self._show_status(state)
        self._show_page(owner)
        promise = state.locks[owner].terms.promise

        self._heading(f"Pulling the plug on {owner}")
        self._out.line(f"It promised that nothing runs on it {promise or 0:.1f} s after its last heartbeat.")
        self._out.line("The others cannot tell dead from cut off, so they wait that long, and no longer.\n")
        async with self.narrating(), self._waiting_for("the failover"):
            successor, outage = await self._pull_the_plug(owner)
            _, state = await self._settled(tuple(node for node in NODES if node != owner))
        self._out.line()
        self._show_status(state)
        self._show_page(successor)
        self._heading(f"Measured outage: {outage:.2f} s")
        return Demo(owner, successor, round(outage, 3), promise)

    def invite(self, demo: Demo, page: str) -> None:
        cluster, hactl = self._cluster, Path(sys.executable).with_name("hactl")
        self._heading("The cluster stays up until Ctrl-C. Watch it, and pull a node's plug, on its page:")
        self._out.line(f"  {page}")
        self._heading("Or in another terminal, try:")
        lines = [f"export HACRM_CONFIG={_word(cluster.node_toml(demo.recovered_on))}"]
        if hactl.exists():
            lines.append(f"alias hactl={_word(_word(hactl))}")
        lines += [
            "hactl status",
            f"curl {cluster.url}",
            f"echo on > {_word(cluster.power(demo.lost))}",
            f"hactl move {RESOURCE} {demo.lost}",
            f"echo off > {_word(cluster.power(demo.lost))}",
            f"tail -f {_word(cluster.log(demo.recovered_on))}",
        ]
        self._out.line("".join(f"  {line}\n" for line in lines))

    @asynccontextmanager
    async def narrating(self) -> AsyncIterator[None]:
        """Print the cluster's events from now on, as they happen."""
        told = (await self._store.read(keys.EVENTS)).revision

        def tell(changes: Changes) -> None:
            for entry in (entry for _, entry in changes if entry and entry.revision > told):
                with suppress(Damaged):
                    for event in decode(entry.value, EventBatch).events:
                        self._moment(Styled(event.text, _TONES[event.level]))

        async with running(Mirror(self._store, keys.EVENTS, tell)):
            yield

    async def _pull_the_plug(self, owner: str) -> tuple[str, float]:
        self._began = time.monotonic()
        self._cluster.switch(owner, "off")
        while await self._cluster.visit() == owner:
            await asyncio.sleep(POLL)
        self._moment(Styled("The page is down.", Tone.BAD))
        while (successor := await self._cluster.visit()) is None:
            await asyncio.sleep(POLL)
        outage = time.monotonic() - self._began
        self._moment(Styled("The page is back.", Tone.GOOD))
        return successor, outage

    async def _settled(self, nodes: tuple[str, ...]) -> tuple[str, State]:
        """Wait until these nodes are online, and the records and the page agree on who serves it."""
        while True:
            state = State.of((await self._store.read(keys.LIVE)).entries)
            online = [name for name in nodes if name in state.nodes and state.nodes[name].state is NodeState.ONLINE]
            record, owner = state.resources.get(RESOURCE), await self._cluster.visit()
            started = (
                record is not None and record.status.state is ResourceState.STARTED and record.status.node == owner
            )
            if owner and started and len(online) == len(nodes):
                return owner, state
            await asyncio.sleep(5 * POLL)

    @asynccontextmanager
    async def _waiting_for(self, what: str) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(PATIENCE):
                yield
        except TimeoutError:
            logs = {node: self._cluster.log(node).read_text(errors="replace").splitlines() for node in NODES}
            tails = "".join(f"\n  {node}: {line}" for node, lines in logs.items() for line in lines[-LOG_LINES:])
            raise Failure(f"Waited {PATIENCE:.0f} s in vain for {what}. The nodes' logs end with:{tails}") from None

    def _show_status(self, state: State) -> None:
        self._out.table(
            ["node", "state", "role", "runs"],
            (
                [
                    name,
                    Styled(node.state, Tone.GOOD if node.state is NodeState.ONLINE else Tone.BAD),
                    "manager" if state.leader and state.leader.node == name else "",
                    ", ".join(resource for resource, record in state.resources.items() if record.status.node == name),
                ]
                for name, node in sorted(state.nodes.items())
            ),
        )

    def _show_page(self, node: str) -> None:
        self._out.line(f"\n{self._cluster.url} is served by ", Styled(node, Tone.GOOD), ".")

    def _heading(self, text: str) -> None:
        self._out.line("\n", Styled(text, Tone.STRONG), "\n")

    def _moment(self, text: Styled) -> None:
        self._out.line(Styled(f"{time.monotonic() - self._began:6.2f} s  ", Tone.FAINT), text)


def _word(text: Path | str) -> str:
    return shlex.quote(str(text))
