"""Any record of a running cluster is damaged, and then something else goes wrong. DAMAGE_EXAMPLES sets how often."""

import json
import os
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

from hacore.records import keys
from hacore.status import status_of
from hacore.store.base import Put
from hactl.sim.actions import perform
from hactl.sim.operator import Operator
from hactl.sim.scenario import parse_scenario
from hactl.sim.script import Action
from hactl.sim.world.world import World

EXAMPLES = int(os.environ.get("DAMAGE_EXAMPLES", 5))  # for each kind of key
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
KINDS = [
    *[keys.IDENTITY, keys.CONFIG, keys.DIRECTIVE, keys.INSTANCES, keys.LEADER, keys.LEDGER, keys.CANDIDATES],
    *[keys.LOCKS, keys.ENROLMENTS, keys.SURVEYS, keys.USAGE, keys.SIZES, keys.NODES, keys.GROUPS, keys.RESOURCES],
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


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


@st.composite
def rewritten(draw, value):
    """Still JSON, but with one value replaced or left out."""
    document = parent = json.loads(value)
    *path, last = draw(st.sampled_from([path for path in places(document) if path]))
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


def do(world, operator, lines, wait):
    actions = [Action(line, tuple(line.split())) for line in lines]
    commands = [operator.run(action) for action in actions if action.words[0] == "hactl"]
    for action in actions:
        if action.words[0] != "hactl":
            perform(world, operator, action)
    world.scheduler.run_until(world.scheduler.now + wait)
    return commands


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=EXAMPLES, deadline=None, suppress_health_check=list(HealthCheck), report_multiple_bugs=False)
@given(data=st.data())
def test_a_damaged_record_is_reported_crashes_nothing_and_frees_nothing(kind, data):
    with closing(World(SCENARIO, seed=0)) as world:
        operator, entries = Operator(world), world.etcd.core.entries
        world.boot()
        do(world, operator, [], 15)
        do(world, operator, ["hactl move guest node3"], data.draw(st.sampled_from([6, 1]), "since a migration began"))
        key = data.draw(st.sampled_from(sorted(key for key in entries if key.startswith(kind))), "key")
        value = data.draw(damaged(entries[key].value), "value")
        node = next((name for name in world.hosts if name in key), "node1")
        aftermath = [line.format(node=node) for line in data.draw(st.sampled_from(AFTERMATHS), "aftermath")]

        world.etcd.core.commit([], [Put(key, value)])
        do(world, operator, aftermath, 25)
        readers = do(world, operator, [f"hactl {line}" for line in READERS], 3)
        note("\n".join(f"{line.time:7.2f} {line.source}: {line.text}" for line in world.history.lines[-80:]))

        assert world.history.problems == []
        assert not [reader.action.line for reader in readers if "Internal error" in reader.out.getvalue()]
        if key.startswith(keys.LIVE) and key in entries and entries[key].value == value:
            assert os.environ.get("NOREP") or key in status_of(world.observer.state(), name="default").damaged
