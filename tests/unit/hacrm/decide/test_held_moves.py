"""Moves while something could not start again."""

from contextlib import contextmanager

import pytest

from tests.unit.simulated import DB, VIP, Cluster

GUEST = '[resources.guest]\ntype = "vm"\ndomain = "guest"\n'
WEB = '[resources.web]\ntype = "process"\ncommand = ["web"]\n'
KV = """
[resources.kv]
type = "process"
command = ["serve", "kv"]
replicas = "all"

[resources.kv.primary]
promote = ["kvctl", "promote"]
demote = ["kvctl", "demote"]
is_primary = ["kvctl", "is-primary"]
position = ["kvctl", "position"]
follow = ["kvctl", "follow"]
"""
KV_RUNS = '"kv@alpha" = "alpha", "kv@beta" = "beta", "kv@gamma" = "gamma", "kv/primary" = "alpha"'
MIGRATE = '[cluster]\nshutdown_policy = "migrate"\n'


def with_vip(name):
    return f'{VIP}[rules.pair]\ntype = "resource-affinity"\naffinity = "positive"\nresources = ["{name}", "vip"]\n'


def hosts_of(cluster, *names):
    return [host for name in names for host in cluster.running().get(name, ())]


@contextmanager
def armed_without_gamma(config, running):
    """It has died while disarmed, so no round of probes ends until an operator confirms it off."""
    with Cluster(config + DB, f'running = {{ db = "gamma", {running} }}') as cluster:
        cluster.boot()
        cluster.hactl("disarm")
        cluster.do("power gamma off")
        cluster.hactl("arm", wait=15)
        yield cluster


def test_a_guest_does_not_migrate_away_from_a_partner_that_has_to_stay():
    with armed_without_gamma(GUEST + with_vip("guest"), 'guest = "alpha", vip = "alpha"') as cluster:
        cluster.hactl("move guest beta --no-wait")
        assert hosts_of(cluster, "guest", "vip") == ["alpha", "alpha"]
        cluster.hactl("node confirm-off gamma", wait=10)
        assert hosts_of(cluster, "guest", "vip") == ["beta", "beta"]


def test_nothing_is_stopped_for_a_move_while_its_partner_is_not_probed():
    with Cluster(WEB + with_vip("web"), 'running = { web = "alpha", vip = "alpha" }') as cluster:
        cluster.boot()
        cluster.hactl("ignore vip")
        cluster.do("monitors gamma off")
        cluster.hactl("start vip --no-wait")
        cluster.hactl("move web beta --no-wait")
        assert hosts_of(cluster, "web", "vip") == ["alpha", "alpha"]
        assert "probed vip; gamma cannot tell" in cluster.status().resources["web"].reason
        cluster.do("monitors gamma on", wait=40)
        assert hosts_of(cluster, "web", "vip") == ["beta", "beta"]


@pytest.mark.parametrize(("command", "status"), [("move web beta", None), ("node maintenance alpha on", 1)])
def test_a_command_that_only_an_operator_can_help_on_says_how(command, status):
    with armed_without_gamma(WEB, 'web = "alpha"') as cluster:
        assert "hactl node confirm-off gamma" in cluster.hactl(command, status)
        assert "hactl node confirm-off gamma" in cluster.status().resources["web"].reason
        cluster.hactl("node confirm-off gamma")
        assert hosts_of(cluster, "web") == ["beta"]
        assert not cluster.status().resources["web"].reason


def test_a_target_that_has_fallen_behind_during_the_wait_costs_no_demotion():
    with armed_without_gamma(KV, KV_RUNS) as cluster:
        cluster.hactl("move kv/primary beta --no-wait")
        cluster.do("lag kv@beta on")
        cluster.hactl("node confirm-off gamma", wait=15)
        assert not [each for each in cluster.upsets() if each.resource == "kv/primary"]


@contextmanager
def moving_while_held_back():
    with Cluster(f"{MIGRATE}join_wait = 60\n{GUEST}{WEB}", 'running = { guest = "alpha", web = "alpha" }') as cluster:
        cluster.boot()
        cluster.do(wait=55)
        cluster.do("shutdown gamma")
        cluster.hactl("disarm")
        cluster.hactl("arm --no-wait")
        cluster.hactl("move guest beta --no-wait")
        cluster.hactl("move web beta --no-wait")
        assert hosts_of(cluster, "guest", "web") == ["alpha", "alpha"]
        yield cluster


def test_a_move_that_waits_does_not_hold_up_disarming():
    with moving_while_held_back() as cluster:
        cluster.hactl("disarm")
        assert cluster.state().directive.disarmed


def test_a_move_that_waits_does_not_hold_up_a_shutdown():
    with moving_while_held_back() as cluster:
        cluster.do("stop alpha halrm", wait=5)
        assert hosts_of(cluster, "guest", "web") == ["beta"]
        assert cluster.state().locks["alpha"].ended


@pytest.mark.parametrize(("follow_time", "primary"), [(0, ["gamma"]), (10, ["gamma"]), (50, [])])
def test_a_shutdown_lets_a_promotion_end_and_waits_a_while_for_a_follower_to_take_over(follow_time, primary):
    slow = f'faults."kv/primary" = {{ start_time = "8s" }}\nfaults.kv = {{ follow_time = {follow_time} }}'
    with Cluster(MIGRATE + KV, f"running = {{ {KV_RUNS} }}\n{slow}") as cluster:
        cluster.boot()
        cluster.do(wait=follow_time)
        cluster.do("lag kv@gamma on", wait=2)
        cluster.do("power alpha off", wait=19)
        cluster.do("lag kv@gamma off", "stop beta halrm", wait=40)
        assert hosts_of(cluster, "kv/primary") == primary
        assert cluster.state().locks["beta"].ended
        assert cluster.world.data.lost <= 1  # A follower is one write behind.
