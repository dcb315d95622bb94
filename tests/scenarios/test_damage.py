"""Any record of a running cluster is damaged, and then something else goes wrong. DAMAGE_EXAMPLES sets how often."""

import json
import os
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

from hacore.cluster.status import status_of
from hacore.records import keys
from hacore.records.attributes import Attribute, Attributes
from hacore.records.codec import encode, format_of, why_too_new
from hacore.records.locks import Return
from hacore.records.nodes import Clone, Sizes, Use
from hacore.records.requests import Move, Request
from hacore.store.base import Put
from hactl.sim.actions import perform
from hactl.sim.operator import Operator
from hactl.sim.scenario.model import DoLine
from hactl.sim.scenario.reader import parse_scenario
from hactl.sim.world.world import World

EXAMPLES = int(os.environ.get("DAMAGE_EXAMPLES", 4))  # for each kind of key
FIXED = "DAMAGE_EXAMPLES" not in os.environ  # CI tries the same examples every time.
SCENARIO = parse_scenario(
    "damage.toml",
    """
    cluster.scheduler = "dynamic"
    resources.web = { type = "systemd", unit = "web.service", requires = ["db"] }
    resources.db = { type = "systemd", unit = "db.service" }
    resources.guest = { type = "vm", domain = "guest" }
    groups.api = { instances = 2, max = 3, members.app = { type = "process", command = ["/bin/app", "{{index}}"] } }
    [sim]
    hosts = ["node1", "node2", "node3"]
    running = { web = "node1", db = "node2", guest = "node1" }
    faults.guest.migrate_time = "3s"
    """,
)
# Records that this cluster does not hold at the moment of the damage.
FLEETING = {
    keys.SIZES + "node1": Sizes({"guest": Use(2, 2**30)}),
    keys.NODE_ATTRIBUTES + "node1": Attributes({"zone": Attribute("a", "hactl on node1")}, "0123456789ab"),
    keys.RETURNS + "node1": Return("0123456789ab"),
    keys.CLONES + "node1": Clone(None, 0.0),
    keys.REQUESTS + "0123456789ab": Request(Move("web", "node2")),
}
KINDS = [
    *FLEETING,
    *[
        keys.FORMAT,
        keys.IDENTITY,
        keys.CONFIG,
        keys.DIRECTIVE,
        keys.INSTANCES,
        keys.LEADER,
        keys.MANAGER_STATE,
        keys.CANDIDATES,
    ],
    *[keys.LOCKS, keys.ENROLMENTS, keys.PROBE_ROUNDS, keys.USAGE, keys.NODES, keys.GROUPS, keys.RESOURCES],
    *[keys.ORDERS, keys.REPORTS, keys.ANSWERS, keys.EVENTS, keys.HISTORY, keys.BLOBS, keys.MACS],
]
AFTERMATHS = [
    [],
    ["network {node} off"],
    ["power {node} off"],
    ["pause {node} halrm"],
    ["kill {node} halrm"],
    [f"kill node{number} hacrm" for number in (1, 2, 3)],
    ["crash db"],
    ["hactl node maintenance {node} on"],
]
READERS = ["status", "events", "config history", "explain web", "rules", "snapshot"]
ABSURD = [None, True, False, 0, -1, 1, 2**63, -1e308, 1e308, 1e-9, "", "x", "node9", "node3", "a/b/c", [], [0], {}]
PLAUSIBLE = ["stopped", "expired", "released", "stop", "start", "done"]


def places(value, path):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


@st.composite
def rewritten(draw, value):
    """Still JSON, but with one value replaced or left out."""
    document = parent = json.loads(value)
    *path, last = draw(st.sampled_from([("format",), *places(document["data"], ("data",))]))
    for key in path:
        parent = parent[key]
    parent[last] = draw(st.sampled_from([..., *ABSURD, *PLAUSIBLE]))
    if parent[last] is ...:
        del parent[last]
    return json.dumps(document, separators=(",", ":")).encode()


def damaged(value):
    at = st.integers(0, len(value) - 1)
    ways = [
        st.binary(max_size=40),
        at.map(lambda end: value[:end]),
        st.builds(lambda n, bit: value[:n] + bytes([value[n] ^ 1 << bit]) + value[n + 1 :], at, st.integers(0, 7)),
    ]
    if value.startswith(b"{"):
        ways = [rewritten(value), rewritten(value), rewritten(value), *ways]
    return st.sampled_from(ways).flatmap(lambda way: way).filter(lambda other: other != value)


def still_whole(key, value, other):
    """A flipped bit in the name of the checksum leaves a record whole. So does another known format's number.

    The store's format is only its number.
    """
    if key == keys.FORMAT:
        return format_of(other) > 0
    if (
        format_of(other) > 0
        and not why_too_new(format_of(other))
        and other.partition(b",")[2] == value.partition(b",")[2]
    ):
        return True
    return b'"crc"' not in other and other.startswith(value.rpartition(b',"crc"')[0]) and len(other) == len(value)


def do(world, operator, lines, wait):
    actions = [DoLine(line, tuple(line.split())) for line in lines]
    commands = [operator.run(action) for action in actions if action.words[0] == "hactl"]
    for action in actions:
        if action.words[0] != "hactl":
            perform(world, operator, action)
    world.scheduler.run_until(world.scheduler.now + wait)
    return commands


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=EXAMPLES, deadline=None, suppress_health_check=list(HealthCheck), derandomize=FIXED)
@given(data=st.data())
def test_a_damaged_record_is_reported_crashes_nothing_and_frees_nothing(kind, data):
    with closing(World(SCENARIO, seed=0)) as world:
        operator, entries = Operator(world), world.etcd.core.entries
        world.boot()
        do(world, operator, [], 15)
        do(
            world,
            operator,
            ["hactl move guest node3"],
            data.draw(st.sampled_from([6, 1]), label="since a migration began"),
        )
        values = {key: entry.value for key, entry in entries.items()} | {k: encode(v) for k, v in FLEETING.items()}
        key = data.draw(st.sampled_from(sorted(key for key in values if key.startswith(kind))), label="key")
        value = data.draw(damaged(values[key]), label="value")
        node = next((name for name in world.hosts if name in key), "node1")
        aftermath = [line.format(node=node) for line in data.draw(st.sampled_from(AFTERMATHS), label="aftermath")]

        world.etcd.core.commit([], [Put(key, value)])
        do(world, operator, aftermath, 25)
        readers = do(world, operator, [f"hactl {line}" for line in READERS], 3)
        note("\n".join(f"{line.time:7.2f} {line.source}: {line.text}" for line in world.history.lines[-80:]))

        assert world.history.problems == []
        assert not [reader.action.line for reader in readers if "Internal error" in reader.out.getvalue()]
        remains = key in entries and entries[key].value == value
        if remains and key.startswith(keys.LIVE) and not still_whole(key, values[key], value):
            assert key in status_of(world.observer.state(), name="default").damaged


@pytest.mark.parametrize("change", [(b'"lock_timeout":8.0', b'"lock_timeout":-1e308'), (b"}", b',"ended":"expired"}')])
def test_a_lock_that_is_altered_into_another_valid_one_frees_nothing(change):
    with closing(World(SCENARIO, seed=0)) as world:
        operator, key = Operator(world), keys.LOCKS + "node1"
        world.boot()
        do(world, operator, [], 15)
        data, end, checksum = world.etcd.core.entries[key].value.rpartition(b',"crc"')
        before, found, after = data.rpartition(change[0])
        assert found
        world.etcd.core.commit([], [Put(key, before + change[1] + after + end + checksum)])
        do(world, operator, ["network node1 off"], 40)
        assert world.history.problems == []
        assert "checksum" in status_of(world.observer.state(), name="default").damaged[key]


def test_junk_in_place_of_the_stores_format_is_told_and_replaced():
    with closing(World(SCENARIO, seed=0)) as world:
        operator = Operator(world)
        world.boot()
        do(world, operator, [], 15)
        written = []
        world.etcd.core.listeners.append(lambda batch: written.extend(e for k, e in batch.changes if k == keys.FORMAT))
        world.etcd.core.commit([], [Put(keys.FORMAT, b"junk")])
        do(world, operator, [], 5)
        assert 1 not in [format_of(each.value) for each in written]
        assert format_of(world.etcd.core.entries[keys.FORMAT].value) == 2
        assert any("format was damaged" in line.text for line in world.history.lines)
