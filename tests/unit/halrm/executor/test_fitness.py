import asyncio
import json
from collections import Counter, defaultdict

import pytest

from hactl.sim.scenario.model import Faults
from hactl.sim.world.agent import SimAgent
from tests.unit.halrm.executor.recording import ask, edit, pinned, process, record_rounds, round_of, starts
from tests.unit.simulated import DB, HOSTS, VIP, Cluster

NODE_CHECK = 'node_check = { tcp = "127.0.0.1:80" }\n'
CHECK = 'check = { tcp = "127.0.0.1:81" }\n'
VIP_ON_ALPHA = 'running = { vip = "alpha" }'


def verdict(cluster, host, name="vip"):
    found = round_of(cluster, host)
    return "+".join(word for word in ("unfit", "wavering", "newly_fit") if name in getattr(found, word)) or "fit"


def count_calls(monkeypatch, method, key):
    calls, real = Counter(), getattr(SimAgent, method)

    async def counting(self, argument):
        calls[self._host, key(argument)] += 1
        return await real(self, argument)

    monkeypatch.setattr(SimAgent, method, counting)
    return calls


def test_bad_node_checks_make_a_node_waver_then_unfit_and_only_changes_are_written():
    with Cluster(VIP + NODE_CHECK, VIP_ON_ALPHA) as cluster:
        cluster.boot()
        commits = record_rounds(cluster, "beta")
        cluster.do(wait=60)
        assert commits == []
        cluster.do("checks beta fail", wait=2.2)
        assert verdict(cluster, "beta") == "wavering"
        cluster.do(wait=4)
        assert verdict(cluster, "beta") == "unfit"
        cluster.do(wait=60)
        cluster.do("checks beta pass", wait=2.2)
        assert verdict(cluster, "beta") == "wavering"
        cluster.do(wait=3.2)
        assert (verdict(cluster, "beta"), len(commits)) == ("fit", 4)


def test_a_node_check_that_hangs_is_found_as_soon_as_one_that_is_refused():
    with Cluster(VIP + NODE_CHECK, VIP_ON_ALPHA) as cluster:
        cluster.boot()
        cluster.do("checks beta hang", wait=8.7)
        assert round_of(cluster, "beta").unfit == {"vip": "its node check took longer than 2s"}


@pytest.mark.parametrize("fault", ["checks {} fail", "checks {} hang", "carrier {} off"])
def test_the_first_round_knows_a_sick_node_unless_the_resource_runs_there(fault):
    with Cluster(VIP + NODE_CHECK + 'failback_delay = "1m"\n', VIP_ON_ALPHA) as cluster:
        commits = {host: record_rounds(cluster, host) for host in HOSTS}
        cluster.do(fault.format("alpha"), fault.format("beta"), wait=0)
        cluster.boot()
        alpha, beta, gamma = (next(each for each, _ in commits[host] if each.round is not None) for host in HOSTS)
        assert (alpha.unfit, list(beta.unfit), gamma.unfit) == ({}, ["vip"], {})
        assert (beta.newly_fit, gamma.newly_fit, gamma.wavering) == ((), ("vip",), ())


def test_a_new_resource_goes_straight_to_the_one_healthy_node():
    with Cluster() as cluster:
        cluster.boot()
        cluster.do("checks alpha hang", "checks beta fail", wait=0)
        edit(cluster, VIP + NODE_CHECK)
        assert [each.node for each in starts(cluster) if each.resource == "vip"] == ["gamma"]
        assert [verdict(cluster, host) for host in HOSTS] == ["unfit", "unfit", "fit"]


def test_an_edited_node_check_has_to_pass_before_an_unfit_node_is_fit():
    with Cluster(VIP + NODE_CHECK + pinned("vip"), VIP_ON_ALPHA) as cluster:
        cluster.boot()
        cluster.do("checks alpha hang", wait=15)
        commits = record_rounds(cluster, "alpha")
        edit(cluster, '[resources.vip]\nnode_check = { tcp = "127.0.0.1:82" }', wait=15)
        assert cluster.state().catalog.resources["vip"].node_check.tcp == "127.0.0.1:82"
        assert verdict(cluster, "alpha") == "unfit" and all("vip" in each.unfit for each, _ in commits)


def test_identical_checks_run_once_and_commands_run_for_each_resource(monkeypatch):
    calls = count_calls(monkeypatch, "check", lambda resource: resource.check.tcp or resource.name)
    command = 'node_check = { command = ["true"] }'
    with Cluster(
        process("a", NODE_CHECK) + process("b", NODE_CHECK) + process("c", command) + process("d", command)
    ) as cluster:
        cluster.boot()
        calls.clear()
        cluster.do(wait=20)
        assert set(calls) == {(host, test) for host in HOSTS for test in ("127.0.0.1:80", "c", "d")}
        assert all(9 <= count <= 11 for count in calls.values())


def test_node_checks_that_wait_for_each_other_make_no_node_unfit(monkeypatch):
    processor = defaultdict(asyncio.Lock)

    async def check(self, resource):
        async with processor[self._host]:
            await asyncio.sleep(0.01)

    monkeypatch.setattr(SimAgent, "check", check)
    keys = 'state = "stopped"\nnode_check = { command = ["true"] }'
    with Cluster("".join(process(f"r{number}", keys) for number in range(400)), hosts=["alpha"]) as cluster:
        cluster.boot()
        commits = record_rounds(cluster, "alpha")
        cluster.do(wait=15)
        assert (len(round_of(cluster, "alpha").unfit), len(commits)) == (0, 0)


def test_a_barred_node_runs_no_check_until_a_rule_lets_the_resource_come(monkeypatch):
    calls = count_calls(monkeypatch, "check", lambda resource: resource.name)
    with Cluster(VIP + NODE_CHECK + pinned("vip"), VIP_ON_ALPHA) as cluster:
        cluster.boot()
        assert set(calls) == {("alpha", "vip")}
        assert verdict(cluster, "beta") == "wavering"
        cluster.do("checks gamma fail", wait=0)
        edit(cluster, "[rules.pin]\nenabled = false", wait=1)
        assert [verdict(cluster, host) for host in HOSTS] == ["fit", "fit", "unfit"]


def test_a_barred_node_checks_what_it_still_runs():
    rule = pinned("vip").replace('["alpha"]', '["beta"]')
    with Cluster(VIP + NODE_CHECK + 'state = "ignored"\n' + rule, VIP_ON_ALPHA) as cluster:
        cluster.boot()
        cluster.do("checks alpha fail", "checks gamma fail")
        assert [verdict(cluster, host) for host in HOSTS] == ["unfit", "fit", "wavering"]


def test_a_hung_prober_holds_up_no_change(monkeypatch):
    async def hang(self, resources):
        await asyncio.Future()

    with Cluster(VIP + NODE_CHECK, VIP_ON_ALPHA) as cluster:
        cluster.boot()
        monkeypatch.setattr(SimAgent, "probe_many", hang)
        cluster.do(wait=40)
        cluster.do("checks beta fail", "carrier gamma off", wait=6.5)
        assert [verdict(cluster, host) for host in HOSTS] == ["fit", "unfit", "unfit"]


def test_a_link_fault_counts_after_two_seconds_ends_at_once_and_is_not_polled_for(monkeypatch):
    calls = count_calls(monkeypatch, "link_faults", len)
    with Cluster(VIP, VIP_ON_ALPHA) as cluster:
        cluster.boot()
        calls.clear()
        cluster.do(wait=100)
        assert not calls
        cluster.do("carrier alpha off", wait=1.8)
        assert verdict(cluster, "alpha") == "wavering"
        cluster.do("carrier alpha on", wait=0.2)
        assert verdict(cluster, "alpha") == "fit"
        cluster.do("carrier beta off", wait=2.2)
        assert verdict(cluster, "beta") == "unfit"
        cluster.do("carrier beta on", wait=0.2)
        assert verdict(cluster, "beta") == "wavering"
        cluster.do(wait=1)
        assert (verdict(cluster, "beta"), cluster.upsets()) == ("fit", [])


def test_a_missing_link_that_comes_back_waits_for_no_probe():
    with Cluster(VIP, VIP_ON_ALPHA + '\nfaults.vip = { missing = true, on = "beta" }') as cluster:
        cluster.boot()
        assert verdict(cluster, "beta") == "unfit"
        cluster.do("heal", wait=0.2)
        assert verdict(cluster, "beta") == "wavering"


def test_a_node_is_newly_fit_for_the_failback_delay_after_its_boot_and_after_each_unfitness():
    with Cluster(VIP + 'failback_delay = "30s"\n' + DB, VIP_ON_ALPHA) as cluster:
        cluster.boot()
        assert round_of(cluster, "beta").newly_fit == ("vip",)
        cluster.do(wait=17)
        assert verdict(cluster, "beta") == "fit"
        cluster.do("carrier beta off", wait=5)
        cluster.do("carrier beta on", wait=29)
        assert verdict(cluster, "beta") == "newly_fit"
        cluster.do(wait=2)
        assert verdict(cluster, "beta") == "fit"


@pytest.mark.parametrize("how", ["restart", "kill"])
@pytest.mark.parametrize("fault", ["checks {} fail", "checks {} hang", "carrier {} off"])
def test_a_restart_of_halrm_forgets_no_unfitness(how, fault):
    with Cluster(VIP + NODE_CHECK + DB, VIP_ON_ALPHA + '\nfaults.db = { missing = true, on = "beta" }') as cluster:
        cluster.boot()
        cluster.do(fault.format("beta"), fault.format("gamma"))
        cluster.do(fault.format("alpha"))
        before, upsets = {host: round_of(cluster, host) for host in HOSTS}, cluster.upsets()
        commits = {host: record_rounds(cluster, host) for host in HOSTS}
        cluster.do(*(f"{how} {host} halrm" for host in HOSTS), wait=30)
        for host in HOSTS:
            assert "vip" in before[host].unfit and round_of(cluster, host) == before[host]
            assert all(each.unfit.keys() == before[host].unfit.keys() for each, _ in commits[host])
        assert cluster.upsets() == upsets
        cluster.do("heal", wait=15)
        assert not any(round_of(cluster, host).unfit for host in HOSTS)


def test_a_restart_of_halrm_leaves_a_fit_node_fit():
    with Cluster(VIP + NODE_CHECK + 'failback_delay = "5s"\n', VIP_ON_ALPHA) as cluster:
        cluster.boot()
        commits = record_rounds(cluster, "beta")
        cluster.do("restart beta halrm")
        assert not any(each.unfit or each.wavering or each.newly_fit for each, _ in commits)
        assert verdict(cluster, "beta") == "fit"


def test_a_start_that_finds_its_unit_gone_is_no_failure_and_the_node_is_fit_once_that_is_back():
    with Cluster(DB + 'state = "stopped"\n' + pinned("db")) as cluster:
        cluster.boot()
        commits = record_rounds(cluster, "alpha")
        cluster.world.jobs.faults["db"] = Faults(missing=True)
        ask(cluster, "start db", wait=3)
        failed = [(each, reports["db"]) for each, reports in commits if "db" in reports and reports["db"].spent]
        assert failed and all("db" in each.unfit and report.unfit and not report.restarts for each, report in failed)
        assert "has failed" not in cluster.log("alpha halrm")
        cluster.do("heal", wait=6)
        assert verdict(cluster, "alpha", "db") != "unfit"


def test_a_crash_on_an_unfit_node_spends_nothing_and_nothing_is_started_there():
    with Cluster(DB + NODE_CHECK + pinned("db"), 'running = { db = "alpha" }') as cluster:
        cluster.boot()
        cluster.do("checks alpha fail")
        commits = record_rounds(cluster, "alpha")
        cluster.do("crash db")
        report = commits[0][1]["db"]
        assert (report.status, report.unfit, report.spent, report.restarts) == ("failed", True, True, 0)
        assert starts(cluster) == []


def test_in_a_store_outage_the_node_itself_starts_what_it_is_fit_for_again():
    with Cluster(DB + NODE_CHECK, 'running = { db = "alpha" }') as cluster:
        cluster.boot()
        cluster.do("store off", "checks alpha fail")
        cluster.do("crash db")
        assert cluster.running() == {}
        cluster.do("checks alpha pass", wait=5)
        assert cluster.running() == {"db": ["alpha"]}


@pytest.mark.parametrize("node_check", [NODE_CHECK, NODE_CHECK.replace(" }", ', interval = "20s" }')])
def test_a_plain_check_that_fails_on_an_ailing_node_spends_nothing(node_check):
    with Cluster(DB + CHECK + node_check + pinned("db"), 'running = { db = "alpha" }') as cluster:
        cluster.boot()
        cluster.do("checks alpha fail", wait=120)
        cluster.do("checks alpha pass", wait=30)
        assert cluster.upsets() == []
        cluster.do("hang db")
        assert [each.node for each in starts(cluster)] == ["alpha"]


def test_an_address_whose_first_check_fails_without_carrier_is_unfit_at_once():
    with Cluster(VIP + CHECK + 'state = "stopped"\n' + pinned("vip")) as cluster:
        cluster.boot()
        commits = record_rounds(cluster, "alpha")
        cluster.do("checks alpha fail", wait=0)
        ask(cluster, "start vip", wait=3.5)
        cluster.do("carrier alpha off", wait=1.5)
        found, reports = next(each for each in commits if "vip" in each[1] and each[1]["vip"].spent)
        assert reports["vip"].unfit and "vip" in found.unfit


def test_thousands_that_share_a_node_check_are_all_listed_and_shown_briefly():
    config = "".join(process(f"r{number}", 'state = "stopped"\n' + NODE_CHECK) for number in range(2500))
    with Cluster(config, hosts=("alpha",)) as cluster:
        cluster.boot()
        cluster.do("checks alpha fail")
        assert len(round_of(cluster, "alpha").unfit) == 2500
        doctor = cluster.hactl("doctor", status=1)
        assert "alpha is unfit for r0, r1" in doctor and len(doctor) < 10_000


def test_status_and_doctor_name_the_unfit_node_and_why():
    with Cluster(VIP + NODE_CHECK + DB, VIP_ON_ALPHA + '\nfaults.db = { missing = true, on = "gamma" }') as cluster:
        cluster.boot()
        cluster.do("checks beta fail")
        nodes = json.loads(cluster.hactl("status --json"))["nodes"]
        assert [list(nodes[host]["unfit"]) for host in HOSTS] == [[], ["vip"], ["db"]]
        assert "unfit for vip: its node check failed" in cluster.hactl("status")
        findings = json.loads(cluster.hactl("doctor --json", status=1))["findings"]
        texts = {each["check"]: each["text"] for each in findings if each["severity"] == "problem"}
        assert texts["node-checks"].startswith("beta is unfit for vip: its node check failed")
        assert texts["installation"].startswith("db cannot run on gamma")
        cluster.do("power beta off", wait=30)
        assert cluster.status().nodes["beta"].unfit == {}


def test_a_full_run_dir_shows_and_keeps_new_work_away_until_there_is_room():
    with Cluster(DB + VIP + 'state = "stopped"\n', 'running = { db = "alpha" }') as cluster:
        cluster.boot()
        cluster.do("run_dir alpha full", wait=4)
        assert "alpha cannot write to its run_dir" in cluster.hactl("status")
        assert "No space left on device" in cluster.hactl("doctor", status=1)
        assert (list(round_of(cluster, "alpha").unfit), cluster.upsets()) == (["vip"], [])
        cluster.do("run_dir alpha free", wait=4)
        assert (cluster.status().warnings, round_of(cluster, "alpha").unfit) == ([], {})


def test_a_full_run_dir_shows_for_a_node_that_it_keeps_from_its_lock():
    with Cluster() as cluster:
        cluster.boot()
        cluster.do("stop beta halrm")
        cluster.do("run_dir beta full", "start beta halrm")
        node = cluster.status().nodes["beta"]
        assert node.state == "offline" and "No space left on device" in node.run_dir_problem
        cluster.do("run_dir beta free")
        node = cluster.status().nodes["beta"]
        assert (node.state, node.run_dir_problem) == ("online", "")


def test_a_group_fills_in_its_node_checks_and_a_snapshot_keeps_them(monkeypatch):
    calls = count_calls(monkeypatch, "check", lambda resource: resource.check.tcp)
    member = 'type = "process"\ncommand = ["serve", "{{index}}"]\nnode_check = { tcp = "127.0.0.1:800{{index}}" }\n'
    with Cluster(f"[groups.web]\ninstances = 2\nmax = 2\n[groups.web.members.app]\n{member}") as cluster:
        cluster.boot()
        assert set(calls) == {(host, f"127.0.0.1:800{index}") for host in HOSTS for index in (0, 1)}
        assert 'node_check = { tcp = "127.0.0.1:800{{index}}" }' in cluster.hactl("snapshot")
