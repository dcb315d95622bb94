"""Notifications on a simulated cluster, from the manager's steps to the agents."""

import re
from itertools import groupby

import pytest

from hactl.sim.world.agent import SimAgent
from hactl.sim.world.environment import CheckOutcome
from tests.unit.simulated import Cluster

CLONE = '[resources.kv]\ntype = "ocf"\nagent = "pacemaker:Stateful"\nparams = { notify = "yes" }\nreplicas = "all"\n'
RUNNING = '"kv@alpha" = "alpha", "kv@beta" = "beta", "kv@gamma" = "gamma"'
TOLD = re.compile(r"kv@(\w+) is told (\S+):")
EVERYONE = "alpha beta gamma"


def told(cluster, since=0.0):
    """Returns each notification with the nodes that had it. One that overtook another would appear twice."""
    found = [match for line in cluster.world.history.lines if line.time >= since and (match := TOLD.match(line.text))]
    return [(step, " ".join(sorted(each[1] for each in run))) for step, run in groupby(found, lambda each: each[2])]


def both(operation, pre, post=None):
    return [(f"pre-{operation}", pre), (f"post-{operation}", post or pre)]


@pytest.fixture
def cluster():
    with Cluster(CLONE + "primary = true\n", f'running = {{ {RUNNING}, "kv/primary" = "alpha" }}') as cluster:
        cluster.boot()
        cluster.do(wait=15)
        yield cluster


def primary(cluster):
    return cluster.status().resources["kv/primary"].node


def test_a_planned_move_is_told_to_everyone_and_an_adoption_to_nobody(cluster):
    cluster.hactl("move kv/primary beta")
    assert told(cluster) == both("demote", EVERYONE) + both("promote", EVERYONE)


def test_an_agent_whose_meta_data_failed_at_first_is_notified_later(monkeypatch):
    real, failing = SimAgent.listens, {"gamma"}

    async def listens(agent, replica):
        return agent._host not in failing and await real(agent, replica)

    monkeypatch.setattr(SimAgent, "listens", listens)
    with Cluster(CLONE + "primary = true\n", f'running = {{ {RUNNING}, "kv/primary" = "alpha" }}') as cluster:
        cluster.boot()
        cluster.do(wait=15)
        failing.clear()
        cluster.do(wait=15)
        cluster.hactl("move kv/primary beta")
        assert told(cluster)[-4:] == both("demote", EVERYONE) + both("promote", EVERYONE)


def test_the_survivors_hear_of_a_dead_primary_first(cluster):
    cluster.do("power alpha off", wait=30)
    assert told(cluster) == [step for each in ("demote", "stop", "promote") for step in both(each, "beta gamma")]


def test_a_hung_notification_holds_up_a_failover_only_once(cluster):
    cluster.world.checks["gamma"] = CheckOutcome.HANG
    cluster.do("power alpha off", wait=30)
    assert primary(cluster) is None
    cluster.do(wait=12)
    assert primary(cluster) == "beta"


def test_a_new_manager_carries_on_and_repeats_nothing(cluster):
    cluster.world.checks["gamma"] = CheckOutcome.HANG
    cluster.hactl("move kv/primary beta", status=None, wait=2)
    assert told(cluster) == [("pre-demote", EVERYONE)]
    del cluster.world.checks["gamma"]
    cluster.do(f"kill {cluster.state().leader.node} hacrm", wait=40)
    steps = told(cluster)
    assert [step for step, nodes in steps if "alpha beta" in nodes] == [
        *("pre-demote", "post-demote", "pre-promote", "post-promote")
    ]
    assert steps[-1] == ("post-promote", EVERYONE)  # The node that was too slow may miss steps, but not the last.
    assert primary(cluster) == "beta"


def test_a_primary_that_is_cut_off_steps_down_untold_and_catches_up_later(cluster):
    cluster.do("network alpha off", wait=30)
    assert not any("alpha" in nodes for _, nodes in told(cluster))
    since = cluster.world.scheduler.now
    cluster.do("network alpha on", wait=30)
    assert told(cluster, since) == [*both("start", "beta gamma", EVERYONE), ("post-promote", "alpha")]


def test_a_primary_that_has_restarted_yields_to_a_replica_that_has_not(cluster):
    cluster.do("crash kv@alpha", wait=30)
    steps = both("demote", EVERYONE) + both("stop", EVERYONE, "beta gamma") + both("start", "beta gamma", EVERYONE)
    assert told(cluster) == steps + both("promote", EVERYONE)
    assert primary(cluster) in ("beta", "gamma")


def test_a_clone_is_restarted_by_the_manager_so_that_the_others_hear_of_it():
    with Cluster(CLONE, f"running = {{ {RUNNING} }}") as cluster:
        cluster.boot()
        cluster.do("crash kv@alpha", wait=30)
        assert told(cluster) == both("stop", EVERYONE, "beta gamma") + both("start", "beta gamma", EVERYONE)
