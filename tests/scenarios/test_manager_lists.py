"""Who is on the nodes' lists of managers, and when, on the simulated cluster."""

import asyncio

import pytest

from hacore.records import keys
from hacore.records.locks import PING
from hacrm.decide.cluster import manager_list
from hacrm.leader.election import Election
from hacrm.leader.loop import LeaderLoop
from hactl.commands.doctor import cluster as doctor
from hactl.sim.world.peers import SimPeers
from tests.unit.simulated import DB, HOSTS, Cluster

TWO_MANAGERS = f'cluster.managers = "manager"\nnodes.alpha.labels.manager = ""\nnodes.beta.labels.manager = ""\n{DB}'


@pytest.fixture
def cluster():
    with Cluster(sim='running = { db = "alpha" }') as cluster:
        cluster.boot()
        yield cluster


def roles(cluster):
    """The elected manager, and then the standbys."""
    elected = cluster.state().leader.node
    return elected, *(name for name in HOSTS if name != elected)


def listed(cluster, node="alpha"):
    return set(cluster.state().locks[node].terms.grantors)


def limit(cluster):
    return cluster.state().locks["alpha"].terms.limit


def rides_out(cluster, seconds):
    before = cluster.upsets()
    cluster.do("store off", wait=seconds)
    cluster.do("store on")
    return cluster.upsets() == before


def warnings(cluster):
    state, status = cluster.state(), cluster.status()
    found = [*doctor.manager(state, status), *doctor.peers(state, status)]
    return " ".join(each.text for each in found if each.severity != "ok")


def lose_pings(patch):
    real = SimPeers.ask

    async def ask(self, address, request, timeout):
        return await real(self, address, request, timeout) and request != PING

    patch.setattr(SimPeers, "ask", ask)


@pytest.mark.parametrize("role", [0, 1], ids=["elected", "standby"])
@pytest.mark.parametrize(("fault", "cure", "seconds"), [("pause", "resume", 7), ("stop", "start", 1)])
def test_a_manager_comes_off_the_lists_and_back_on(cluster, role, fault, cure, seconds):
    victim = roles(cluster)[role]
    cluster.do(f"{fault} {victim} hacrm", wait=seconds)
    assert [listed(cluster, node) for node in HOSTS] == [set(HOSTS) - {victim}] * 3
    assert rides_out(cluster, 120)
    cluster.do(f"{cure} {victim} hacrm", wait=7)
    assert (listed(cluster), limit(cluster)) == (set(HOSTS), None)


def test_a_manager_that_is_killed_and_restarted_changes_no_list(cluster):
    before = dict(cluster.state().locks)
    for name in roles(cluster):
        cluster.do(f"kill {name} hacrm")
    assert cluster.state().locks == before


def test_a_change_of_manager_lists_nobody_who_hangs(cluster):
    elected, hung, _ = roles(cluster)
    cluster.do(f"pause {hung} hacrm")
    before = dict(cluster.state().locks)
    cluster.do(f"kill {elected} hacrm")
    assert cluster.state().locks == before


def test_short_stalls_change_no_list(cluster):
    before = dict(cluster.state().locks)
    for name in roles(cluster) * 10:
        cluster.do(f"pause {name} hacrm", wait=2.5)
        cluster.do(f"resume {name} hacrm", wait=2.3)
    assert cluster.state().locks == before


def test_a_fault_of_the_whole_network_changes_no_list(cluster):
    before = dict(cluster.state().locks)
    for _ in range(4):
        cluster.do(*(f"network {name} off" for name in HOSTS), wait=6)
        cluster.do(*(f"network {name} on" for name in HOSTS), wait=10.5)
    assert cluster.state().locks == before


def test_a_manager_that_hangs_again_and_again_stays_off(cluster):
    _, flaky, _ = roles(cluster)
    before = cluster.state().locks["alpha"].terms.number
    for _ in range(20):
        cluster.do(f"pause {flaky} hacrm", wait=8)
        cluster.do(f"resume {flaky} hacrm", wait=10)
    assert cluster.state().locks["alpha"].terms.number - before <= 5
    cluster.do(wait=70)
    assert flaky in listed(cluster)


def test_pings_write_nothing_to_the_store(cluster):
    def others():
        entries = cluster.core.read("").entries
        return {key: each for key, each in entries.items() if not key.startswith((keys.LOCKS, keys.LEADER))}

    before = others()
    cluster.do(wait=60)
    assert others() == before


@pytest.mark.parametrize("first", ["beta", "gamma"])
@pytest.mark.parametrize("elected", HOSTS)
def test_a_reboot_that_costs_the_majority_stops_nothing(cluster, elected, first):
    second = "beta" if first == "gamma" else "gamma"
    others = [name for name in HOSTS if name != elected]
    cluster.do(*(f"stop {name} hacrm" for name in others))
    cluster.do(*(f"start {name} hacrm" for name in others))
    assert roles(cluster)[0] == elected
    cluster.do(f"shutdown {first}")
    cluster.do(f"shutdown {second}", wait=240)
    assert (listed(cluster), limit(cluster)) == ({"alpha"}, 300)
    cluster.do(f"power {second} on")
    assert (listed(cluster), limit(cluster), cluster.upsets()) == ({"alpha", second}, None, [])


def test_the_last_manager_rides_out_an_outage_up_to_its_limit(cluster):
    elected, *standbys = roles(cluster)
    cluster.do(*(f"pause {name} hacrm" for name in standbys))
    assert listed(cluster) == {elected}
    assert "longer than 40s" in warnings(cluster)
    assert rides_out(cluster, 35)
    assert not rides_out(cluster, 41)


def test_no_limit_is_set_while_a_host_is_too_old_for_one(cluster, monkeypatch):
    monkeypatch.setattr(manager_list, "KNOWS_LIMITS", 1000)
    _, first, second = roles(cluster)
    cluster.do(f"pause {first} hacrm")
    assert (len(listed(cluster)), limit(cluster)) == (2, None)
    cluster.do(f"pause {second} hacrm")
    assert cluster.state().directive.managers == {}
    assert "too few managers answer" in warnings(cluster)


def test_a_firewall_between_the_managers_delays_no_failover(monkeypatch):
    lose_pings(monkeypatch)
    with Cluster(sim='running = { db = "alpha" }') as cluster:
        cluster.boot()
        cluster.do()  # The managers write their candidacies anew once the format is raised, and start afresh.
        assert "has never answered" in warnings(cluster)
        assert cluster.state().locks["alpha"].terms.managers == {}
        cluster.do("power alpha off", wait=18)
        assert cluster.running()["db"] in (["beta"], ["gamma"])


def test_a_firewall_between_two_sites_delays_no_failover(monkeypatch):
    near, far, real = ("alpha", "beta"), ("gamma", "delta", "omega"), SimPeers.ask

    async def ask(self, address, request, timeout):
        return await real(self, address, request, timeout) and (self._host in near) == address.startswith(near)

    monkeypatch.setattr(SimPeers, "ask", ask)
    with Cluster(sim='running = { db = "alpha" }', hosts=(*near, *far)) as cluster:
        cluster.boot()
        cluster.do(*(f"stop {name} hacrm" for name in far))
        cluster.do(*(f"start {name} hacrm" for name in far), wait=15)
        assert cluster.state().leader.node in near
        cluster.do(*(f"power {name} off" for name in near), wait=18)
        assert cluster.running().get("db") in [[name] for name in far]


def test_a_manager_whose_host_comes_back_without_halrm_delays_no_failover():
    with Cluster(TWO_MANAGERS, 'running = { db = "alpha" }') as cluster:
        cluster.boot()
        cluster.do("shutdown beta")
        cluster.do("power beta on", "stop beta halrm")
        assert (listed(cluster), limit(cluster)) == ({"alpha", "beta"}, None)
        cluster.do("power alpha off", wait=18)
        assert cluster.running()["db"] == ["gamma"]


def test_a_restart_does_not_wait_for_a_dead_manager_to_change_the_lists():
    with Cluster(TWO_MANAGERS, 'running = { db = "alpha" }') as cluster:
        cluster.boot()
        if roles(cluster)[0] != "alpha":
            cluster.do("restart beta hacrm")
        assert roles(cluster)[0] == "alpha"
        cluster.do("power alpha off", wait=3)
        cluster.do("restart beta hacrm", wait=18)
        assert cluster.running().get("db") in (["beta"], ["gamma"])


def test_a_single_manager_needs_no_limit_and_restarts_at_once():
    config = f'cluster.managers = "manager"\nnodes.beta.labels.manager = ""\n{DB}'
    with Cluster(config, 'running = { db = "alpha" }') as cluster:
        cluster.boot()
        before = cluster.state().leader
        cluster.do("restart beta hacrm", wait=0.6)
        assert cluster.state().leader not in (None, before)
        assert (listed(cluster), limit(cluster)) == ({"beta"}, None)
        assert rides_out(cluster, 400)


def test_an_outage_just_after_a_restart_of_halrm_is_ridden_out(cluster):
    """The new halrm begins with the long lock of the hand-over, and then shortens it."""
    cluster.do("restart alpha halrm", wait=1)
    assert cluster.state().locks["alpha"].terms.lock_timeout == 8
    assert rides_out(cluster, 30)


def test_managers_that_restart_in_an_outage_do_not_wait_for_the_lists(cluster):
    cluster.do("store off")
    for name in HOSTS:
        cluster.do(f"restart {name} hacrm")
    assert cluster.upsets() == []


@pytest.mark.parametrize("role", [0, 1], ids=["elected", "standby"])
def test_a_manager_does_not_keep_the_halrm_of_its_own_host_waiting(cluster, role):
    """`systemctl restart halrm hacrm` starts halrm only once hacrm has ended."""
    node, before = roles(cluster)[role], cluster.upsets()
    unit = cluster.world.hosts[node].units["hacrm"]
    cluster.do(f"pause {node} halrm", f"stop {node} hacrm", wait=2.5)
    assert unit.process is None
    cluster.do(f"start {node} hacrm", f"resume {node} halrm", wait=20)
    assert cluster.upsets() == before


def test_doctor_names_a_hung_standby(cluster):
    _, hung, well = roles(cluster)
    assert warnings(cluster) == ""
    cluster.do(f"pause {hung} hacrm")
    hangs, takes_over = doctor.manager(cluster.state(), cluster.status())
    assert f"{hung} has stopped answering" in hangs.text
    assert takes_over.text.endswith(f", and {well} can take over.")
    assert "longer than 3608s" in warnings(cluster)


def test_doctor_counts_a_standby_whose_halrm_is_stopped(cluster):
    _, *standbys = roles(cluster)
    cluster.do(*(f"stop {name} halrm" for name in standbys))
    assert warnings(cluster) == ""


def test_doctor_knows_that_nobody_drops_the_last_manager(cluster):
    cluster.do(*(f"pause {name} hacrm" for name in HOSTS), wait=30)
    assert f"they rely on the manager on {roles(cluster)[0]}, which does not answer" in warnings(cluster)


@pytest.mark.parametrize("nodes", ["beating", "stopped"])
@pytest.mark.parametrize("how", ["off", "full"])
def test_no_standby_takes_over_because_the_store_was_away(cluster, how, nodes):
    if nodes == "stopped":
        cluster.do(*(f"stop {name} halrm" for name in HOSTS))
    before = cluster.state().leader
    for seconds in (1.1, 1.9, 2.3, 3.1, 3.7, 4.2, 5.3, 9.1, 30.7):
        cluster.do(f"store {how}", wait=seconds)
        cluster.do("store on", wait=5)
    assert cluster.state().leader == before


@pytest.mark.parametrize("nodes", ["beating", "stopped"])
def test_a_standby_takes_over_from_a_hung_manager_on_time(cluster, nodes):
    if nodes == "stopped":
        cluster.do(*(f"stop {name} halrm" for name in HOSTS))
    hung = roles(cluster)[0]
    cluster.do(f"pause {hung} hacrm", wait=4.1)
    assert roles(cluster)[0] != hung


def test_a_standby_takes_over_from_a_manager_that_hung_during_an_outage(cluster):
    hung = roles(cluster)[0]
    cluster.do("store off")
    cluster.do(f"pause {hung} hacrm", "store on", wait=5.5)
    assert roles(cluster)[0] != hung


def test_a_new_manager_hears_of_what_is_deleted_as_its_term_begins(cluster, monkeypatch):
    """The old manager deletes its candidacy right after it has resigned."""
    run = LeaderLoop.run

    async def slow_to_begin(self):
        await asyncio.sleep(0.5)
        await run(self)

    async def slow_to_withdraw(self):
        await resign(self)
        await asyncio.sleep(0.25)

    resign = Election.resign
    monkeypatch.setattr(LeaderLoop, "run", slow_to_begin)
    monkeypatch.setattr(Election, "resign", slow_to_withdraw)
    elected, *standbys = roles(cluster)
    cluster.do(f"stop {elected} hacrm")
    assert listed(cluster) == set(standbys)
