"""Who is promoted once the role is free."""

import re

import pytest

from hactl.sim.world import scores
from hactl.sim.world.writes import Writes
from tests.unit.hacrm.decide.replicas.service import PROXY, SERVICE, events, node_of, running, shown
from tests.unit.halrm.executor.recording import ask, edit
from tests.unit.simulated import DB, HOSTS, VIP, Cluster

BY_AGENT = '[resources.kv]\ntype = "ocf"\nagent = "pacemaker:Stateful"\nreplicas = "all"\nprimary = true\n'
FAILS_ON_BETA = '[sim.faults."kv/primary"]\nstart_failures = 100\non = "beta"'
PREFERS_BETA = (
    '[rules.home]\ntype = "node-affinity"\nresources = ["kv/primary"]\nnodes = { beta = 1 }\nstrict = false\n'
)


def test_a_crashed_primary_is_waited_for_since_it_has_the_most_data():
    with running(sim='[sim.faults.kv]\nstart_time = "20s"') as cluster:
        cluster.do("lag kv@beta on", "lag kv@gamma on", wait=2)
        cluster.do("crash kv@alpha", wait=10)
        assert shown(cluster, "kv/primary") == "waiting: the election waits for the replica on alpha"
        cluster.do(wait=20)
        assert (node_of(cluster, "kv/primary"), node_of(cluster, "vip")) == ("alpha", "alpha")
        assert cluster.world.data.lost == 0


def test_a_preference_for_the_loser_waits_until_the_promotion_has_ended():
    with running(SERVICE + PREFERS_BETA.replace("beta = 1", "alpha = 2, beta = 1")) as cluster:
        cluster.do("lag kv@beta on", wait=2)
        cluster.do("power alpha off", wait=18)
        said = [line.text.split(" (")[0] for line in cluster.world.history.lines]
        assert "vip is starting on gamma: its node was lost" in said
        placed = next(at for at, text in enumerate(said) if text.startswith("kv/primary is placed on beta"))
        assert placed > said.index("kv/primary is started on gamma")


def test_a_primary_that_comes_back_empty_loses_and_spends_no_budget():
    with running() as cluster:
        cluster.do("crash kv@alpha", "empty kv@alpha")
        assert node_of(cluster, "kv/primary") in ("beta", "gamma")
        failures = cluster.state().resources["kv/primary"].failures
        assert not failures.restarts and not failures.nodes


def test_a_replica_that_took_writes_unseen_beats_the_primary_before_it(monkeypatch):
    # Redis's position is a bare offset, which does not show that two histories have parted.
    monkeypatch.setattr(Writes, "position", property(lambda self: (sum(count for _, count in self.lineages),)))
    with running(sim='faults."kv/primary" = { start_time = "2s" }') as cluster:
        cluster.do("lag kv@gamma on", wait=1)
        cluster.do("lag kv@beta on", wait=10)
        cluster.do("garble kv@alpha on", "crash kv@alpha", wait=1)
        cluster.do(*(f"pause {host} hacrm" for host in HOSTS), wait=4)
        assert node_of(cluster, "kv/primary") == "beta"
        cluster.do("crash kv@beta", "garble kv@alpha off", wait=1)
        cluster.do(*(f"resume {host} hacrm" for host in HOSTS))
        assert node_of(cluster, "kv/primary") == "beta"


def test_a_replica_that_took_writes_unseen_also_wins_if_its_stop_was_ordered_before_it_reported(monkeypatch):
    monkeypatch.setattr(Writes, "position", property(lambda self: (sum(count for _, count in self.lineages),)))
    with running(sim='faults."kv/primary" = { start_time = "2s" }') as cluster:
        cluster.do("stop beta hacrm", "lag kv@gamma on", wait=1)
        cluster.do("lag kv@beta on", wait=10)
        cluster.do("garble kv@alpha on", "crash kv@alpha", wait=1)
        cluster.do("network beta off", "garble kv@alpha off", wait=3)
        assert node_of(cluster, "kv/primary") == "beta"
        cluster.hactl("stop kv/primary --no-wait", wait=2)
        cluster.do("network beta on", wait=5)
        assert node_of(cluster, "kv/primary") is None
        cluster.hactl("start kv/primary")
        assert node_of(cluster, "kv/primary") == "beta"


def test_a_replica_that_was_not_following_waits_for_an_operator():
    with running() as cluster:
        cluster.hactl("stop kv@beta kv@gamma")
        cluster.do("power alpha off", wait=30)
        cluster.hactl("start kv@beta")
        assert node_of(cluster, "kv/primary") is None
        assert "it waits for the last primary, on alpha" in shown(cluster, "kv/primary")
        assert "--accept-loss" in cluster.hactl("promote kv beta", status=1)
        assert "it is stopped" in cluster.hactl("promote kv gamma --accept-loss", status=1)
        cluster.hactl("promote kv beta --accept-loss")
        assert (node_of(cluster, "kv/primary"), node_of(cluster, "vip")) == ("beta", "beta")


def test_the_last_primary_ends_that_wait_by_coming_back():
    with running(SERVICE + PREFERS_BETA.replace("beta = 1", "alpha = 1")) as cluster:
        cluster.hactl("stop kv@beta kv@gamma")
        cluster.do("power alpha off", wait=30)
        cluster.hactl("start kv@beta kv@gamma")
        cluster.do("power alpha on", wait=60)
        assert node_of(cluster, "kv/primary") == "alpha"


def test_accepting_loss_does_not_free_a_role():
    with running() as cluster:
        cluster.do("pause alpha halrm", wait=6)
        assert "alpha is silent" in cluster.hactl("promote kv beta --accept-loss", status=1, wait=1)
        assert node_of(cluster, "kv/primary") == "alpha"
        cluster.do(wait=30)


def test_followers_that_fail_with_their_primary_stay_eligible():
    with running() as cluster:
        cluster.do("power alpha off", "crash kv@beta", "crash kv@gamma", wait=40)
        assert node_of(cluster, "kv/primary") in ("beta", "gamma")


def test_garbage_for_a_position_is_shown_and_makes_that_replica_not_eligible():
    with running() as cluster:
        cluster.do("garble kv@beta on", "garble kv@gamma on", "power alpha off", wait=30)
        assert "kv@beta has no position (" in shown(cluster, "kv/primary")
        cluster.do("garble kv@gamma off")
        assert node_of(cluster, "kv/primary") == "gamma"


def test_a_replica_that_a_strict_rule_bars_is_not_promoted_and_holds_up_nothing():
    rule = '[rules.not-backup]\ntype = "node-affinity"\nresources = ["kv/primary"]\nnodes = ["alpha", "beta"]\n'
    with running(f"{SERVICE}{rule}strict = true\n") as cluster:
        cluster.do("lag kv@beta on", wait=2)
        cluster.do("power alpha off", wait=30)
        assert node_of(cluster, "kv/primary") == "beta"


def test_stand_ins_without_the_data_make_way_for_the_last_primary():
    hosts = (*HOSTS, "delta", "epsilon")
    with running(SERVICE.replace('"all"', "2"), hosts=hosts, replicas=("alpha", "beta")) as cluster:
        cluster.do("power alpha off", "power beta off", wait=60)
        assert node_of(cluster, "kv/primary") is None
        cluster.do("power alpha on", wait=90)
        assert node_of(cluster, "kv/primary") == "alpha"
        assert sum(name.startswith("kv@") for name in cluster.running()) == 2


def test_a_promotion_that_fails_goes_to_a_replica_that_is_as_far():
    with running(SERVICE + PREFERS_BETA.replace("beta = 1", "alpha = 2, beta = 1"), FAILS_ON_BETA) as cluster:
        cluster.do("power alpha off", wait=40)
        assert node_of(cluster, "kv/primary") == "gamma"


@pytest.mark.parametrize(("lifetime", "promoted_again"), [("forever", True), ("reboot", False)])
def test_an_agents_crashed_primary_wins_again_only_if_its_score_is_of_its_disk(lifetime, promoted_again):
    config = f'{BY_AGENT}params.lifetime = "{lifetime}"\n{VIP}beside = ["kv/primary"]\n'
    with running(config) as cluster:
        cluster.do("lag kv@beta on", "lag kv@gamma on", wait=25)
        cluster.do("crash kv@alpha", wait=30)
        assert node_of(cluster, "kv/primary") in (["alpha"] if promoted_again else ["beta", "gamma"])
        assert (cluster.world.data.lost == 0) is promoted_again


def test_a_preference_waits_for_the_promotion_that_an_agents_scores_have_decided():
    config = f'{BY_AGENT}{VIP}beside = ["kv/primary"]\n' + PREFERS_BETA.replace("beta", "alpha = 2, beta")
    with running(config, '[sim.faults."kv/primary"]\nstart_time = "20s"') as cluster:
        cluster.do("lag kv@beta on", wait=25)
        cluster.do("power alpha off", wait=25)
        assert shown(cluster, "kv/primary").startswith("starting")
        assert cluster.status().resources["kv/primary"].node == "gamma"


def test_a_role_that_is_due_to_move_is_not_shown_as_started_before_it_is_promoted():
    with running(f"{BY_AGENT}{VIP}", '[sim.faults."kv/primary"]\nstart_time = "20s"') as cluster:
        cluster.do("lag kv@beta on", wait=25)
        cluster.do("power alpha off", wait=20)
        cluster.hactl("move kv/primary beta --no-wait", wait=2)
        assert cluster.status().resources["kv/primary"].node == "gamma"
        assert shown(cluster, "kv/primary").startswith("starting")


CHECKED = SERVICE.replace('replicas = "all"', 'replicas = "all"\ncheck = { tcp = "127.0.0.1:6379" }')


def test_a_primary_whose_check_keeps_failing_is_not_waited_for_through_its_whole_start():
    with running(CHECKED) as cluster:
        cluster.do("checks alpha fail", wait=20)
        assert node_of(cluster, "vip") == node_of(cluster, "kv/primary") in ("beta", "gamma")


def test_a_primary_in_maintenance_whose_check_keeps_failing_is_not_waited_for_either():
    with running(CHECKED) as cluster:
        cluster.do("lag kv@beta on", "lag kv@gamma on", wait=5)
        ask(cluster, "node maintenance alpha on --force", wait=30)
        cluster.do("checks alpha fail", wait=20)
        assert node_of(cluster, "vip") in ("beta", "gamma")


@pytest.mark.parametrize(("fault", "start_time"), [("hang", "3s"), ("crash", "30s")])
def test_a_primary_with_a_check_keeps_its_writes_if_a_restart_cures_it(fault, start_time):
    with running(CHECKED, f'[sim.faults.kv]\nstart_time = "{start_time}"') as cluster:
        cluster.do("lag kv@beta on", "lag kv@gamma on", wait=2)
        cluster.do(f"{fault} kv@alpha", wait=60)
        assert (node_of(cluster, "vip"), cluster.world.data.lost) == ("alpha", 0)


def test_maintenance_does_not_stop_the_furthest_replica_before_the_election():
    with running() as cluster:
        cluster.do("lag kv@gamma on", wait=3)
        cluster.do("power alpha off", wait=8)
        ask(cluster, "node maintenance beta on", wait=2)
        assert "it may have the most data" in shown(cluster, "kv@beta")
        cluster.do(wait=20)
        assert node_of(cluster, "vip") == "beta"
        cluster.do("lag kv@gamma off", wait=60)
        assert (node_of(cluster, "vip"), node_of(cluster, "kv@beta")) == ("gamma", None)
        assert cluster.world.data.lost <= 1


def test_maintenance_of_a_replica_that_loses_ends_with_the_election():
    with running() as cluster:
        cluster.do("lag kv@gamma on", wait=3)
        cluster.do("power alpha off", wait=8)
        cluster.hactl("node maintenance gamma on", wait=15)
        assert (node_of(cluster, "vip"), node_of(cluster, "kv@gamma")) == ("beta", None)


def test_an_operator_may_choose_another_when_the_furthest_cannot_be_promoted():
    with running(sim='[sim.faults."kv/primary"]\nstart_failures = 1000\non = "gamma"') as cluster:
        cluster.do("lag kv@beta on", wait=3)
        cluster.do("power alpha off", wait=100)
        assert shown(cluster, "kv/primary").startswith("error")
        cluster.hactl("promote kv beta", status=1)
        cluster.hactl("promote kv beta --accept-loss")
        assert node_of(cluster, "vip") == "beta"


@pytest.mark.parametrize("ignored", [False, True])
@pytest.mark.parametrize(("away", "returns"), [("power", True), ("network", True), ("power", False)])
def test_a_restored_store_does_not_bring_back_a_primary_that_was_away(away, returns, ignored):
    with running() as cluster:
        if ignored:
            cluster.hactl("ignore kv/primary")
        cluster.do("store snapshot")
        cluster.hactl("start kv/primary")
        cluster.do(f"{away} alpha off", wait=60)
        lost = cluster.world.data.lost
        cluster.do("store restore", wait=30)
        if returns:
            cluster.do(f"{away} alpha on", wait=60)
        else:
            cluster.hactl("node confirm-off alpha", wait=60)
        cluster.hactl("start kv/primary")
        assert node_of(cluster, "kv/primary") in ("beta", "gamma")
        assert cluster.world.data.lost == lost


def test_a_restored_store_does_not_bring_back_a_replicas_error():
    config = SERVICE.replace('replicas = "all"', 'replicas = "all"\nmax_restart = 0\nretry_delay = "1h"')
    with running(config) as cluster:
        cluster.do("crash kv@beta", wait=20)
        cluster.do("store snapshot")
        cluster.hactl("clear kv@beta")
        cluster.hactl("move kv/primary beta")
        cluster.do("lag kv@alpha on", "lag kv@gamma on")
        cluster.do("store restore", wait=90)
        assert (node_of(cluster, "kv/primary"), cluster.world.data.lost) == ("beta", 0)


@pytest.mark.parametrize("victim", ["kv@alpha", "kv/primary"])
def test_a_replica_that_starts_before_a_crash_of_the_primary_is_noticed_is_not_eligible(victim):
    polled = 'type = "ocf"\nagent = "heartbeat:Dummy"\ncheck.interval = "5m"'
    config = re.sub(r'type = "\w+"\n(command|unit) = .*', polled, SERVICE, count=1)
    with running(config) as cluster:
        cluster.hactl("stop kv@beta")
        cluster.do(f"crash {victim}", wait=0)
        cluster.hactl("start kv@beta", wait=1)
        election = cluster.state().resources["kv/primary"].election
        assert election.term and (election.following, [*election.joining]) == (("gamma",), ["beta"])


SCORED = f'{BY_AGENT}{VIP}beside = ["kv/primary"]\n'
WATCHFUL = SCORED.replace("primary = true", 'primary = true\ncheck.interval = "1s"')


def cut_everyone_off(cluster, *meanwhile):
    cluster.do(*(f"network {host} off" for host in HOSTS), wait=30)
    cluster.do(*meanwhile, wait=30)
    cluster.do(*(f"network {host} on" for host in HOSTS), wait=60)


def test_an_agents_primary_that_has_run_through_an_outage_keeps_its_place():
    with running(SCORED) as cluster:
        cluster.do("lag kv@beta on", "lag kv@gamma on", wait=25)
        for _ in range(2):
            cut_everyone_off(cluster)
            assert (node_of(cluster, "kv/primary"), cluster.world.data.lost) == ("alpha", 0)


@pytest.mark.parametrize("fate", ["crash kv@alpha", "power alpha off"])
def test_an_agents_replica_that_has_restarted_in_an_outage_yields_whatever_its_score(fate):
    with running(SCORED) as cluster:
        cluster.do("lag kv@gamma on", wait=25)
        cut_everyone_off(cluster, fate, "crash kv@beta")
        assert node_of(cluster, "kv/primary") == "gamma"


@pytest.mark.parametrize("delay", [0.5, 3, 6, 12])
def test_an_agents_replica_that_restarts_before_the_dead_primarys_role_is_free_yields(delay):
    with running(SCORED) as cluster:
        cluster.do("lag kv@gamma on", wait=25)
        cluster.do("power alpha off", wait=delay)
        cluster.do("crash kv@beta", wait=60)
        assert node_of(cluster, "kv/primary") == "gamma"


@pytest.mark.parametrize(("earlier", "winner"), [(2, "gamma"), (30, "beta")])
def test_an_agents_replica_that_has_restarted_counts_once_the_primary_has_outlived_that(earlier, winner):
    with running(WATCHFUL) as cluster:
        cluster.do("lag kv@gamma on", wait=25)
        cluster.do("crash kv@beta", wait=earlier)
        cluster.do("power alpha off", wait=60)
        assert node_of(cluster, "kv/primary") == winner


@pytest.mark.parametrize("outage", [4.5, 5.5, 7])
def test_a_store_outage_does_not_show_that_the_primary_has_outlived_a_restart(outage):
    with running(WATCHFUL) as cluster:
        cluster.do("lag kv@gamma on", wait=25)
        cluster.do("crash kv@beta", wait=2)
        cluster.do("store off", "power alpha off", wait=outage)
        cluster.do("store on", wait=60)
        assert node_of(cluster, "kv/primary") == "gamma"


def test_an_agents_primary_that_crashes_just_after_a_move_yields_to_the_one_before_it():
    with running(WATCHFUL) as cluster:
        cluster.do("lag kv@gamma on", wait=25)
        cluster.hactl("move kv/primary beta", wait=1)
        cluster.do("crash kv@beta", wait=60)
        assert node_of(cluster, "kv/primary") == "alpha"


def test_an_agents_primary_that_crashes_yields_to_a_replica_that_has_only_just_come_up(monkeypatch):
    # With notifications, the primary is started again before the election.
    with running(WATCHFUL.replace('"all"', '2\nparams.notify = "yes"'), replicas=("alpha", "beta")) as cluster:
        real, alpha = scores._score_of, cluster.world.data.of("kv@alpha", "alpha")
        monkeypatch.setattr(scores, "_score_of", lambda data: real(data) and (10 if data is alpha else real(data)))
        cluster.do("crash kv@beta", wait=3)
        cluster.do("crash kv@alpha", wait=60)
        assert node_of(cluster, "kv/primary") == "beta"


@pytest.mark.parametrize("wait", [2, 4, 8])
def test_an_agents_replica_that_was_only_cut_off_does_not_yield(wait):
    with running(SCORED) as cluster:
        cluster.do("lag kv@gamma on", wait=25)
        cluster.do("network beta off", wait=30)
        cluster.do("network beta on", wait=wait)
        cluster.do("crash kv@alpha", wait=60)
        assert node_of(cluster, "kv/primary") == "beta"


def test_a_restart_of_an_agents_replicas_hands_the_role_to_the_one_that_has_just_come_up():
    with running(SCORED.replace('"all"', "2"), replicas=("alpha", "beta")) as cluster:
        cluster.hactl("restart kv")
        lines = cluster.world.history.lines
        down, up = ([each.time for each in lines if each.text == f"vip {what}"] for what in ("stops", "starts"))
        assert (node_of(cluster, "kv/primary"), len(down)) == ("beta", 1)
        assert up[-1] - down[0] < 1


def test_a_planned_stop_of_an_agents_primary_passes_over_no_replica_for_being_new():
    with running(WATCHFUL) as cluster:
        cluster.do("lag kv@gamma on", wait=25)
        cluster.do("crash kv@beta", wait=2)
        cluster.hactl("stop kv@alpha", wait=20)
        assert node_of(cluster, "kv/primary") == "beta"


def test_one_failed_promotion_does_not_let_in_an_agents_primary_that_may_be_empty():
    with running(SCORED, '[sim.faults."kv/primary"]\nstart_failures = 1') as cluster:
        cluster.do("lag kv@beta on", "lag kv@gamma on", wait=25)
        cluster.do("crash kv@alpha", wait=60)
        assert node_of(cluster, "kv/primary") in ("beta", "gamma")


def test_an_agents_restarted_primary_is_promoted_once_no_other_replica_can_be():
    with running(SCORED.replace('"all"', "2"), FAILS_ON_BETA, replicas=("alpha", "beta")) as cluster:
        cluster.do("crash kv@alpha", wait=60)
        assert node_of(cluster, "kv/primary") == "alpha"


@pytest.mark.parametrize("config", [SERVICE, SCORED])
@pytest.mark.parametrize("last", ["alpha", "gamma"])
def test_no_replica_is_stopped_while_the_nodes_come_back_one_by_one(config, last):
    with running(config) as cluster:
        cluster.do(*(f"network {host} off" for host in HOSTS), wait=60)
        cluster.do(*(f"network {host} on" for host in HOSTS if host != last), wait=4)
        cluster.do(f"network {last} on", wait=30)
        assert [each for each in events(cluster) if each.startswith("kv@") and " stops " in each] == []
        assert node_of(cluster, "kv/primary") == "alpha"


def test_a_replica_that_is_not_to_run_stops_once_the_nodes_are_back():
    with running() as cluster:
        cluster.do("network gamma off", wait=30)
        cluster.hactl("node maintenance gamma on --no-wait")
        cluster.do("network alpha off", "network beta off", wait=60)
        cluster.do("network beta on", "network gamma on", wait=30)
        assert node_of(cluster, "kv@gamma") is None


@pytest.mark.parametrize("wait", range(1, 11, 2))
def test_a_dead_replica_that_only_its_role_has_noticed_is_not_promoted_over_and_over(wait):
    config = SERVICE.replace('type = "systemd"\nunit = "kv.service"', 'type = "ocf"\nagent = "heartbeat:Dummy"')
    config = re.sub("position = .*\n", "", config)
    with running(config) as cluster:
        cluster.do(wait=3)  # The role's monitor is then out of step with the replica's.
        cluster.hactl("move kv/primary beta", wait=wait)
        cluster.do("crash kv@beta", wait=15)
        assert node_of(cluster, "vip") == node_of(cluster, "kv/primary") is not None
        assert sum("is not held on this node" in line.text for line in cluster.world.history.lines) <= 1


@pytest.mark.parametrize("ruled", ["kv", "proxy"])
def test_the_furthest_replica_hands_its_data_over_though_a_rule_has_come_to_bar_it(ruled):
    config = SERVICE.replace('replicas = "all"', 'replicas = "all"\nbeside = ["proxy"]') + PROXY
    with running(config) as cluster:
        cluster.do("lag kv@gamma on", wait=20)
        cluster.do("power alpha off", wait=8)
        rule = f'[rules.home]\ntype = "node-affinity"\nresources = ["{ruled}"]\nstrict = true\nnodes.gamma = 1'
        edit(cluster, rule, wait=20)
        assert node_of(cluster, "vip") == "beta"
        cluster.do("lag kv@gamma off", wait=60)
        assert (node_of(cluster, "vip"), node_of(cluster, "kv@beta")) == ("gamma", None)
        assert cluster.world.data.lost <= 1


def test_the_furthest_replica_hands_its_data_over_though_what_is_under_it_has_become_one_too_many():
    config = SERVICE.replace('replicas = "all"', 'replicas = "all"\nbeside = ["proxy"]') + PROXY
    with running(config) as cluster:
        cluster.do("lag kv@beta on", wait=20)
        cluster.do("power alpha off", wait=8)
        edit(cluster, "[resources.proxy]\nreplicas = 1", wait=20)
        assert node_of(cluster, "vip") == "gamma"
        cluster.do("lag kv@beta off", wait=60)
        assert node_of(cluster, "vip") is not None and len(cluster.running()["kv/primary"]) == 1
        assert cluster.world.data.lost <= 1


def test_a_replica_on_an_overfull_node_is_not_promoted_against_a_strict_rule():
    sized = SERVICE.replace('replicas = "all"', 'replicas = "all"\nbeside = ["proxy"]\nmemory = "2GiB"')
    config = f"""{sized}{PROXY}memory = "2GiB"
{DB}
[nodes]
alpha = {{}}
beta = {{}}
gamma = {{ memory = "3GiB" }}

[rules]
home = {{ type = "node-affinity", resources = ["db"], nodes = ["gamma"], strict = true }}
apart = {{ type = "resource-affinity", resources = ["db", "kv/primary"], affinity = "negative", strict = true }}
"""
    replicas = ", ".join(f'"{name}@{host}" = "{host}"' for name in ("kv", "proxy") for host in HOSTS)
    with Cluster(config, f'running = {{ {replicas}, "kv/primary" = "alpha", vip = "alpha" }}') as cluster:
        cluster.boot()
        cluster.do("lag kv@beta on")
        cluster.do("power alpha off", wait=40)
        assert "gamma: rule apart keeps it apart from db" in shown(cluster, "kv/primary")
        assert node_of(cluster, "kv/primary") is None
