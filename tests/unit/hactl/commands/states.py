"""States of a cluster, put together by hand."""

from hacore.cluster.state import State
from hacore.config.reader import parse
from hacore.records import keys
from hacore.records.cluster import ConfigHead
from hacore.records.codec import decode, encode
from hacore.records.locks import Candidate, Leader, Lock, Terms
from hacore.records.nodes import Enrolment, NodeRecord, NodeState
from hacore.records.resources import ResourceRecord

TWO = """
[resources.db]
type = "process"
command = ["db"]

[resources.web]
type = "process"
command = ["web"]
requires = ["db"]
"""


def healthy(text=TWO, nodes="abc"):
    """Every resource is started on the first node."""
    state = State(leader=Leader(nodes[0], "e"), head=ConfigHead(1, "digest", "blob", 1, 1))
    state.use_config(state.head, parse({"cluster.toml": text}).config)
    state.revisions[keys.LEADER] = 100
    for name in nodes:
        state.nodes[name] = NodeRecord(NodeState.ONLINE)
        state.locks[name] = lock()
        state.revisions[keys.LOCKS + name] = 101
        state.enrolments[name] = Enrolment(name, (0, 1, 0), 1, 1, watchdog="/dev/watchdog")
        state.candidates[name] = Candidate()
    for name in state.config.resources:
        put(state, name, "started", node=nodes[0])
    return state


def lock(watchdog=2.0, **fields):
    return Lock("e1", "g", Terms(1, 8, 2, watchdog, {"a": "192.0.2.1:7946"}), **fields)


def put(state, name, resource_state, **fields):
    """`fields` have the names that they are stored under."""
    stored = encode({"uid": "uid", "state": resource_state, **fields})
    state.resources[name] = decode(stored, ResourceRecord)
