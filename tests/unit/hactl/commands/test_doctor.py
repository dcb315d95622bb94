from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from hacore.cluster.status import status_of
from hacore.config.node import NodeConfig, StoreConfig
from hacore.records.nodes import NodeRecord, NodeState, Removal
from hacore.records.orders import ProbeRound
from hacore.store.etcd.members import Member, MemberStatus
from hactl.commands.doctor import cluster, etcd, fitness, host
from hactl.commands.doctor.fencing import fence_test
from tests.lab.certificates import Authority
from tests.unit.hacrm.fencing.devices import FakeFencer
from tests.unit.hactl.commands.running import conforming, process
from tests.unit.hactl.commands.states import TWO, healthy, put


def verdict(remarks):
    remarks = list(remarks)
    assert all(remark.fix for remark in remarks if remark.severity != "ok")
    return [remark.severity for remark in remarks]


def check(function, state):
    return verdict(function(state, status_of(state)))


def members(up, down=0, size=1, alarms=()):
    status = MemberStatus("url", "3.4", 1 if up > down else None, size, size, 100)
    return [
        Member(n, "abcde"[n], (), (), False, status if n < up else None, "no answer", alarms) for n in range(up + down)
    ]


@pytest.mark.parametrize(
    ("up", "down", "found"),
    [(3, 0, "ok"), (2, 1, "problem"), (1, 2, "problem"), (4, 1, "warning"), (1, 0, "problem"), (2, 0, "problem")],
)
def test_quorum(up, down, found):
    assert verdict(etcd.quorum(members(up, down))) == [found]


def test_size_and_alarms():
    assert [verdict(etcd.room(members(3, size=size))) for size in (10, 75, 95)] == [["ok"], ["warning"], ["problem"]]
    assert "problem" in verdict(etcd.room(members(1, alarms=("NOSPACE",))))


@pytest.mark.parametrize(("zones", "found"), [("xxy", ["problem"]), ("xyz", []), ("xxx", [])])
def test_one_zone_that_holds_the_majority(zones, found):
    text = "".join(f'[nodes.{name}]\nlabels = {{ zone = "{zone}" }}\n' for name, zone in zip("abc", zones, strict=True))
    assert verdict(etcd.zones(members(3), healthy(text))) == found


@pytest.mark.parametrize(
    ("url", "found"), [("http://127.0.0.1:2379", []), ("http://192.0.2.1:2379", ["warning"]), ("https://x:1", ["ok"])]
)
def test_a_store_without_tls_beyond_loopback(url, found):
    assert verdict(etcd.encryption(StoreConfig((url,), cert="cert"))) == found


def test_certificates_that_expire_or_cannot_be_read(tmp_path):
    from cryptography import x509

    authority = Authority(tmp_path / "tls")
    expiry = x509.load_pem_x509_certificate(authority.path.read_bytes()).not_valid_after_utc
    config = NodeConfig("a", StoreConfig(ca=str(authority.path)))
    assert "expired" in next(host.certificates(config, expiry + timedelta(1))).text
    assert "expires" in next(host.certificates(config, expiry - timedelta(hours=1))).text
    authority.path.write_text("nonsense")
    assert verdict(host.certificates(config, datetime.now(UTC))) == ["problem"]


def test_a_lone_manager_is_a_problem():
    state = healthy()
    assert check(cluster.manager, state) == ["ok"]
    del state.candidates["b"]
    state.nodes["c"] = NodeRecord(NodeState.OFFLINE)
    assert check(cluster.manager, state) == ["problem"]


def test_watchdogs():
    state = healthy()
    state.enrolments["a"] = replace(state.enrolments["a"], watchdog_problem="busy")
    state.enrolments["b"] = replace(state.enrolments["b"], watchdog="reset_command")
    assert check(cluster.watchdogs, state) == ["problem", "warning", "ok"]


def test_clones_and_tombstones():
    state = healthy()
    assert check(cluster.tombstones, state) == []
    state.nodes["b"] = NodeRecord(NodeState.ONLINE, clone="A clone of b is running.")
    state.nodes["c"] = NodeRecord(NodeState.UNKNOWN, removal=Removal.DONE)
    assert check(cluster.nodes, state) == ["problem", "ok"]
    assert check(cluster.tombstones, state) == ["warning"]


def test_secrets_that_are_missing_or_readable_by_everyone(tmp_path):
    secret = tmp_path / "bmc.pw"
    state = healthy(f'[nodes.b]\nfence = {{ agent = "fence_x", secrets = {{ password = "{secret}" }} }}\n')
    config = NodeConfig("a", StoreConfig())
    assert verdict(host.secrets(config, state)) == ["problem"]
    secret.touch()
    for mode, found in ((0o644, ["warning"]), (0o600, [])):
        secret.chmod(mode)
        assert verdict(host.secrets(config, state)) == found


@pytest.mark.parametrize(
    ("agent", "node", "found"), [("fence_absent", "a", ["problem"]), ("/bin/true", "a", []), ("fence_absent", "z", [])]
)
def test_a_fence_agent_must_be_installed_where_a_manager_runs(agent, node, found):
    state = healthy(f'[nodes.b]\nfence = {{ agent = "{agent}" }}\n')
    assert verdict(host.fence_agents(NodeConfig(node, StoreConfig()), state)) == found


def test_a_fence_agent_that_only_cuts_off_storage_is_found_by_its_metadata(tmp_path):
    (tmp_path / "mine").write_text("#!/bin/sh\n/usr/sbin/fence_scsi | sed s/fence_scsi/mine/\n")
    (tmp_path / "mine").chmod(0o755)
    for agent, found in ((tmp_path / "mine", ["problem"]), ("fence_ipmilan", [])):
        state = healthy(f'[nodes.b]\nfence = {{ agent = "{agent}" }}\n')
        assert verdict(host.fence_agents(NodeConfig("a", StoreConfig()), state)) == found


@pytest.mark.parametrize(
    ("detected", "node", "found"), [("kvm", "a", ["warning"]), ("none", "a", []), ("kvm", "b", [])]
)
def test_a_virtual_host_needs_a_fence_device(tmp_path, monkeypatch, detected, node, found):
    (tmp_path / "systemd-detect-virt").write_text(f"#!/bin/sh\necho {detected}\n")
    (tmp_path / "systemd-detect-virt").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    state = healthy('[nodes.b]\nfence = { agent = "fence_virsh" }\n')
    assert verdict(host.virtual_host(NodeConfig(node, StoreConfig()), state)) == found


@pytest.mark.parametrize(("unit", "found"), [("active", ["warning"]), ("inactive", [])])
def test_pacemaker_beside_an_armed_cluster(tmp_path, monkeypatch, unit, found):
    (tmp_path / "systemctl").write_text(f"#!/bin/sh\necho {unit}\n")
    (tmp_path / "systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert verdict(host.other_manager(healthy())) == found


def test_a_broken_fence_device():
    state = healthy('[nodes.a]\nfence = { agent = "fence_ipmilan" }\n', nodes="a")
    assert check(cluster.fence_devices, state) == ["ok"]
    state.nodes["a"] = NodeRecord(NodeState.ONLINE, fence_problem="no route")
    assert check(cluster.fence_devices, state) == ["problem"]


@pytest.mark.parametrize(("strict", "found"), [("false", ["problem"]), ("true", ["ok"])])
def test_a_missing_unit_matters_only_where_the_resource_may_run(strict, found):
    rules = f'[rules.r]\ntype = "node-affinity"\nresources = ["db"]\nnodes = ["a", "b"]\nstrict = {strict}\n'
    state = healthy(f'{TWO}{rules}[rules.s]\ntype = "stack"\nresources = ["db", "web"]\n')
    state.probe_rounds["c"] = ProbeRound("e1", unfit={"web": "no such program"})
    assert check(fitness.installation, state) == found


def test_a_resource_in_error():
    put(state := healthy(), "db", "error", reason="it crashed")
    assert check(cluster.resources, state) == ["problem"]


def test_timings_that_are_tight_for_guests():
    guest = '[resources.guest]\ntype = "vm"\ndomain = "guest"\n'
    assert check(cluster.timings, healthy(guest)) == ["warning"]
    assert check(cluster.timings, healthy(f"[cluster]\nlock_timeout = 60\nstop_grace = 30\n{guest}")) == ["ok"]


def test_a_cluster_without_daemons_exits_1(etc):
    done = process("doctor", "--json")
    problems = [
        each["check"] for each in conforming(["doctor"], done.stdout)["findings"] if each["severity"] == "problem"
    ]
    assert (done.returncode, problems) == (1, ["manager", "nodes", "records"])


async def test_each_fence_device_is_asked_and_the_one_that_fails_is_named():
    state = healthy('nodes.b.fence = [{ agent = "good" }, { agent = "broken" }, { agent = "wrong", level = 2 }]\n')
    fencer = FakeFencer()
    fencer.off.add("wrong")
    broken, wrong = await fence_test(fencer, "a", state)
    assert "nodes.b.fence[1] (level 1): wrong password" in broken.text and "confirm-off b" in broken.text
    assert "nodes.b.fence[2] says off, but b is up" in wrong.text
    assert fencer.calls == ["status good", "status wrong"]
    assert verdict([broken, wrong]) == ["problem", "problem"]
    assert await fence_test(fencer, "runs-no-manager", state) == []
    assert verdict(await fence_test(fencer, "a", healthy('nodes.a.fence.agent = "broken"\n'))) == ["warning"]
    assert verdict(await fence_test(fencer, "a", healthy('nodes.b.fence.agent = "good"\n'))) == ["ok"]


A, B, C = (f"https://192.0.2.{number}:2379" for number in (1, 2, 3))


@pytest.mark.parametrize(
    ("second", "configured", "answers", "severity", "words"),
    [
        (B, [A], {A: 1, B: 2}, "ok", "follows the member list"),
        (B, [A, B], {A: 1, B: "no answer"}, "ok", "follows the member list"),
        (B, [A, C], {A: 1, C: "no answer", B: 2}, "warning", f"lists {C}, where nothing answers"),
        (B, [C], {C: "no answer", A: 1, B: 2}, "warning", "No member of etcd is left"),
        (B, [A, C], {A: 1, C: 99, B: 2}, "problem", "no member of this store"),
        (B, [A], {A: 1}, "warning", "does not use etcd member m2"),
        ("http://192.0.2.2:2379", [A], {A: 1}, "warning", "it is not https"),
        (B, [C], {C: 2}, "ok", "is not followed"),
    ],
)
def test_endpoints(second, configured, answers, severity, words):
    both = [Member(number, f"m{number}", (), (url,), False, None, "no answer") for number, url in ((1, A), (2, second))]
    [found] = etcd.endpoints(both, configured, answers, has_learnt=len(answers) > len(configured))
    assert found.severity == severity and words in found.text
