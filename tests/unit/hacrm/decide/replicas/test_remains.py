"""What a probe finds of a primary after its host has crashed."""

import pytest

from hacore.cluster.state import State
from hacore.config.model import Config, Ocf, Primary, Resource
from hacore.records.locks import Lock, Terms
from hacore.records.nodes import NodeRecord, NodeState
from hacore.records.orders import Action, Order, Report, Status
from hacrm.decide.draft import Draft
from hacrm.decide.resource.found import stop_strays

DB = Resource("db", Ocf("heartbeat:pgsqlms"), replicas="all", exclusive=False, primary=Primary())


@pytest.mark.parametrize(
    ("replica", "role", "stopped"),
    [
        (Status.FAILED, Status.BUSY, []),
        (Status.BUSY, Status.FAILED, []),
        (Status.FAILED, Status.FAILED, ["db/primary"]),
        (Status.UNKNOWN, Status.FAILED, ["db/primary"]),
        (Status.FAILED, Status.STOPPED, ["db@node"]),
    ],
)
def test_the_role_is_cleaned_up_first_once_both_have_answered(replica, role, stopped):
    found = {"db@node": replica, "db/primary": role}
    state = State(
        config=Config(resources={"db": DB}),
        locks={"node": Lock("epoch", "generation", Terms(0, 8.0, 2.0, 2.0))},
        nodes={"node": NodeRecord(state=NodeState.ONLINE, epoch="epoch")},
    )
    for name, status in found.items():
        state.orders[name] = {"node": Order(5, "epoch", Action.WATCH, state.catalog.resources[name])}
        state.reports[name] = {"node": Report("epoch", 5, status)}
    draft = Draft(state, 0.0)
    for name in found:
        stop_strays(draft, name)
    assert [name for name in found if draft.copy(name, Action.STOP)] == stopped
