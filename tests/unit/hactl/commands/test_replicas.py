"""The commands, as an operator uses them on a simulated cluster with replicas and a role."""

import json
import re

import pytest

from hacrm.monitoring import metrics
from hactl.commands.placement.forecast import forecast_of
from hactl.commands.placement.scenario_state import state_of
from hactl.sim.scenario.reader import parse_scenario
from hactl.sim.scenario.verbs import parse_action
from tests.unit.hactl.commands.running import conforming
from tests.unit.simulated import HOSTS, VIP, Cluster

KV = """[resources.kv]
type = "systemd"
unit = "kv.service"
replicas = "all"
primary = { promote = ["p"], demote = ["d"], is_primary = ["i"], position = ["n"], follow = ["f"] }
"""
PROXY = '[resources.proxy]\ntype = "systemd"\nunit = "haproxy.service"\nreplicas = 2\n'
RUNNING = {f"kv@{host}": host for host in HOSTS} | {"proxy@alpha": "alpha", "proxy@beta": "beta"}
RUNNING |= {"kv/primary": "gamma", "vip": "gamma"}


@pytest.fixture
def cluster():
    running = ", ".join(f'"{name}" = "{host}"' for name, host in RUNNING.items())
    with Cluster(KV + PROXY + VIP + 'beside = ["kv/primary"]\n', f"running = {{ {running} }}") as cluster:
        cluster.boot()
        yield cluster


def rows(cluster):
    table = cluster.hactl("status", wait=1).partition("\nRESOURCE ")[2].splitlines()[1:]
    return {name: " | ".join(rest) for name, *rest in (re.split(r"  +", line) for line in table)}


def test_status_folds_replicas_until_one_differs(cluster):
    assert rows(cluster) == {
        "kv": "started | alpha, beta, gamma | systemd | 3 replicas",
        "kv/primary": "started | gamma | role | followed by alpha and beta",
        "proxy": "started | alpha, beta | systemd | 2 replicas",
        "vip": "started | gamma | ip",
    }
    cluster.hactl("stop kv@alpha")
    assert list(rows(cluster)) == ["kv@alpha", "kv@beta", "kv@gamma", "kv/primary", "proxy", "vip"]
    status = conforming(["status"], cluster.hactl("status --json"))
    assert set(status["resources"]) == {*RUNNING, "proxy@gamma"}
    role = {"node": "gamma", "last": "gamma", "following": ["beta"], "not_following": {}, "could_take_over": ["beta"]}
    role |= {"sync": None, "synchronous": [], "lags": {}, "problem": "", "promotions": []}
    assert status["replicated"]["kv"] == {"replicas": "all", "started": ["beta", "gamma"], "primary": role}
    page = metrics.of_cluster(cluster.status()).decode()
    for name, value in (("replicas_started", 2), ("primary_up", 1), ("primary_followers", 1)):
        assert f'hacrm_{name}{{cluster="",resource="kv"}} {value}.0' in page
    cluster.hactl("ignore kv")
    assert "`hactl start kv` takes it back" in rows(cluster)["kv"]


def test_a_replica_that_does_not_follow_is_named_with_its_reason():
    running = 'running = { "kv@alpha" = "alpha", "kv@beta" = "beta", "kv/primary" = "alpha" }'
    with Cluster(KV, running + '\nfaults.kv = { follow_failures = 1000, on = "gamma" }') as cluster:
        cluster.boot()
        why = cluster.state().reports["kv@gamma"]["gamma"].standing.follow_problem
        assert why
        assert rows(cluster)["kv/primary"].endswith(f"followed by beta; gamma does not follow: {why}")
        assert f"kv@gamma could not take over from the primary: {why}" in cluster.hactl("doctor")
        cluster.hactl("node maintenance gamma on")
        assert "kv@gamma does not follow the primary yet" in cluster.hactl("node maintenance gamma off", wait=70)


def test_a_name_means_all_its_parts_and_a_spare_replica_fails_no_start(cluster):
    cluster.hactl("stop kv proxy")
    assert cluster.running() == {}
    cluster.hactl("start kv proxy")
    assert len(cluster.running()) == len(RUNNING)
    assert "proxy@gamma is stopped: proxy has replicas = 2" in cluster.hactl("start proxy@gamma", status=1)
    assert "proxy@alpha, proxy@beta: to be restarted" in cluster.hactl("restart proxy")
    events = json.loads(cluster.hactl("events --resource kv --json"))["events"]
    assert {each["resource"] for each in events} == {name for name in RUNNING if name.startswith("kv")}


def test_a_wrong_name_is_refused_with_the_right_one(cluster):
    for line, fix in {
        "move kv beta": "`hactl move kv/primary beta`",
        "move proxy@alpha beta": "node-affinity",
        "promote proxy beta": "has no primary role",
        "promote kv@beta beta": "`hactl promote kv beta`",
        "stop kv@delta": "kv@alpha, kv@beta and kv@gamma",
        "stop vip@alpha": "vip has no replicas",
        "start proxy/primary": "no `primary`",
        "stop prxy": "Did you mean",
    }.items():
        assert fix in cluster.hactl(line, status=1, wait=1)


def test_promote_refuses_a_replica_that_lags_unless_the_loss_is_accepted(cluster):
    assert re.search(r"vip +started on alpha", cluster.hactl("promote kv alpha"))
    cluster.do("lag kv@beta on", wait=3)
    assert "has not caught up" in cluster.hactl("promote kv beta", status=1, wait=10)
    cluster.hactl("promote kv/primary beta --accept-loss")
    assert (cluster.running()["kv/primary"], cluster.running()["vip"]) == (["beta"], ["beta"])


def test_maintenance_stops_the_replica_and_ends_only_when_it_follows_again(cluster):
    cluster.hactl("node maintenance gamma on")
    assert "kv@gamma" not in cluster.running()
    cluster.do("power gamma off", wait=30)
    cluster.do("power gamma on", wait=0)
    outcome = json.loads(cluster.hactl("node maintenance gamma off --json", wait=15))
    assert (outcome["resources"]["kv@gamma"]["state"], outcome["warnings"]) == ("started", [])
    assert "gamma" in cluster.status().replicated["kv"].primary.following


def test_plan_and_doctor_see_the_role_fail_over_with_its_address(cluster):
    for lost, node in (("--fail gamma", "alpha"), ("--drain gamma", "alpha")):
        plan = json.loads(cluster.hactl(f"plan {lost} --json"))
        assert (plan["placement"]["kv/primary"], plan["placement"]["vip"], plan["reasons"]) == (node, node, {})
    assert [each["resource"] for each in plan["actions"]] == ["kv/primary", "vip", "kv@gamma"]
    assert "alpha and beta could take over" in cluster.hactl("doctor")
    cluster.hactl("stop kv@alpha kv@beta")
    assert "If gamma is lost, kv/primary and vip would stay down" in cluster.hactl("doctor", status=1)


def test_plan_says_that_a_unit_which_gains_replicas_is_adopted():
    with Cluster(PROXY.replace("replicas = 2", ""), 'running = { proxy = "beta" }') as cluster:
        cluster.boot()
        for host in HOSTS:
            cluster.files(host)["/etc/hacrm/cluster.toml"] = PROXY.replace("2", '"all"').encode()
        plan = json.loads(cluster.hactl("plan --json"))
        actions = {each["resource"]: each["action"] for each in plan["actions"]}
        assert actions == {"proxy@beta": "adopt", "proxy@alpha": "start", "proxy@gamma": "start"}
        cluster.hactl("apply")
        assert {name: [node] for name, node in plan["placement"].items() if node} == cluster.running()


def test_the_plan_of_a_snapshot_is_that_of_the_cluster(cluster):
    cluster.hactl("stop kv@alpha")
    scenario = parse_scenario("snapshot", cluster.hactl("snapshot"))
    for lost in ([], ["gamma"]):
        live = json.loads(cluster.hactl(f"plan --json {''.join(f'--fail {node}' for node in lost)}"))
        assert forecast_of(state_of(scenario), scenario.config, lost, ()).placement == live["placement"]


def test_a_scenario_with_a_promotable_agent_can_be_planned():
    agent = '[resources.db]\ntype = "ocf"\nagent = "pacemaker:Stateful"\nreplicas = "all"\nprimary = true\n'
    sim = '[sim]\nhosts = ["a", "b"]\nrunning = { "db@a" = "a", "db@b" = "b", "db/primary" = "a" }\n'
    scenario = parse_scenario("test", agent + sim)
    placement = forecast_of(state_of(scenario), scenario.config, ["a"], ()).placement
    assert placement == {"db/primary": "b", "db@a": None, "db@b": "b"}


def test_explain_has_a_row_for_each_replica_and_goes_on_to_the_role(cluster):
    proxy = conforming(["explain"], cluster.hactl("explain proxy --json"))
    assert {node: each["feasible"] for node, each in proxy["nodes"].items()} == {
        "alpha": True,
        "beta": True,
        "gamma": False,
    }
    assert conforming(["explain"], cluster.hactl("explain kv --json"))["primary"]["node"] == "gamma"
    cluster.hactl("stop kv")
    assert "no replica of it is to run now" in cluster.hactl("explain kv")


def test_removing_replicas_or_a_role_that_run_needs_force(cluster):
    path = "/etc/hacrm/cluster.toml"
    without_role = re.sub("primary = .*", "", KV)
    for text, named in (
        (KV + VIP, "proxy@alpha and proxy@beta"),
        (without_role + PROXY + VIP, "kv/primary (on gamma)"),
    ):
        for host in HOSTS:
            cluster.files(host)[path] = text.encode()
        assert f"This would remove {named}, which may be running" in cluster.hactl("apply", status=1)


def test_a_backup_with_replicas_is_restored_into_an_empty_store(cluster):
    cluster.hactl("stop proxy@alpha")
    cluster.hactl("backup /root/backup")
    cluster.do("store wipe", wait=30)
    cluster.hactl("restore /root/backup --force", wait=40)
    status = cluster.status()
    assert (status.cluster.format, status.resources["proxy@alpha"].wish) == (2, "stopped")
    assert len(status.replicated["kv"].primary.following) == 2


@pytest.mark.parametrize("name", ["kv", "proxy"])
def test_a_restart_is_done_only_when_the_last_replica_has_had_its_turn(name):
    running = ", ".join(f'"{each}" = "{host}"' for each, host in RUNNING.items())
    slow = f'running = {{ {running} }}\nfaults.{name}.start_time = "2s"\nfaults.vip.start_time = "5s"'
    with Cluster(KV + PROXY + VIP + 'beside = ["kv/primary"]\n', slow) as cluster:
        cluster.boot()
        invocation = cluster.operator.run(parse_action(f"hactl restart {name}", str, str))
        while invocation.exit is None:
            cluster.do(wait=0.01)
        done = cluster.upsets()
        cluster.do(wait=20)
        assert (invocation.exit, cluster.upsets()) == (0, done)
        assert all(f"starting on {host}" in invocation.out.getvalue() for host in ("alpha", "beta"))


def test_the_plan_of_an_edit_of_replicas_strands_nothing_that_runs_beside_them(cluster):
    files, path = cluster.files("alpha"), "/etc/hacrm/cluster.toml"
    files[path] = files[path].replace(b"kv.service", b"kv2.service")
    plan = json.loads(cluster.hactl("plan --json"))
    assert {each["resource"] for each in plan["actions"]} == {name for name in RUNNING if "proxy" not in name}
    assert plan["reasons"] == {}


def test_node_set_names_what_it_has_set(cluster):
    assert cluster.hactl("node set beta disk=ssd zone=a") == "Set disk and zone on beta.\n"


def test_a_restart_fails_if_a_replicas_node_dies_before_its_turn():
    running = ", ".join(f'"{each}" = "{host}"' for each, host in RUNNING.items())
    slow = f'running = {{ {running} }}\nfaults.kv.start_time = "20s"'
    with Cluster(KV + PROXY + VIP + 'beside = ["kv/primary"]\n', slow) as cluster:
        cluster.boot()
        invocation = cluster.operator.run(parse_action("hactl restart kv --timeout 5m", str, str))
        cluster.do(wait=2)
        assert "kv@gamma" in cluster.running()
        cluster.do("power gamma off", wait=120)
        assert invocation.exit == 1
        assert "kv@gamma is stopped: gamma is offline." in invocation.out.getvalue()
