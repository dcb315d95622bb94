"""Two hosts with no witness: what they say, and that they recover from a death at any step."""

import errno

import pytest

from hacore.local import two_hosts
from hacore.records.two_hosts import Stage
from hacrm.fencing.seams import FenceError, Power
from hacrm.two_hosts.seams import MemberError
from hactl.sim.world import member
from hactl.sim.world.fencer import SimFencer
from tests.unit.simulated import DB, Cluster

HOSTS = ("alpha", "beta")
DEVICES = "".join(f'[nodes.{name}]\nfence = {{ agent = "fence_ipmilan", action = "off" }}\n' for name in HOSTS)
COMMANDS = ", ".join(f'{each} = ["kvctl", "{each}"]' for each in ("promote", "demote", "is_primary", "follow"))
KV = f'[resources.kv]\ntype = "systemd"\nunit = "kv.service"\nreplicas = "all"\nprimary = {{ {COMMANDS} }}\n'
RECORD = f"/var/lib/hacrm/{two_hosts.FILE}"


def pair(config=DEVICES + DB):
    return Cluster(config, 'two_hosts = true\nrunning = { db = "alpha" }', HOSTS)


def is_whole(cluster):
    paired = all(f'"stage":"{Stage.PAIRED}"'.encode() in cluster.files(name)[RECORD] for name in HOSTS)
    return paired and cluster.status().warnings == [] and len(cluster.running()["db"]) == 1


def fences(cluster):
    return [line.source for line in cluster.world.history.lines if "switched off by its fence device" in line.text]


def test_until_both_devices_have_answered_it_says_that_nothing_would_fail_over():
    with pair(DB) as cluster:
        cluster.boot()
        assert cluster.running() == {"db": ["alpha"]}
        assert cluster.status().warnings == [
            f"Nothing would fail over, because {name} has no fence device; set `fence` under [nodes.{name}] in "
            "cluster.toml."
            for name in ("beta", "alpha")
        ]
        assert "Nothing would fail over" in cluster.hactl("doctor", status=1)
    with pair() as cluster:
        cluster.do("fence-device beta off", wait=0)
        cluster.boot()
        assert "alpha cannot use the fence device of beta: it has not answered yet" in cluster.hactl("status")
        cluster.do(wait=10)
        assert "alpha cannot use the fence device of beta: the device does not answer" in cluster.hactl("status")
        cluster.do("fence-device beta on", wait=60)
        assert is_whole(cluster)
        assert "each can fence the other" in cluster.hactl("doctor")
        cluster.do("stop beta hacrm")
        assert "Nothing would fail over, because hacrm does not run on beta." in cluster.status().warnings


@pytest.mark.parametrize(
    ("config", "fault", "problem"),
    [
        (DB, "fence-device alpha on", "alpha has no fence device"),
        (DEVICES + DB, "fence-device alpha off", "the device does not answer"),
        (DEVICES + DB, "fence-device alpha refuse", "the device refuses the password"),
    ],
)
def test_a_fence_that_fails_frees_nothing_and_names_the_command(config, fault, problem):
    with pair(config) as cluster:
        cluster.boot()
        cluster.do(fault, "power alpha off", wait=120)
        assert cluster.running() == {}
        said = [cluster.hactl(line, status=3, wait=15) for line in ("status", "doctor", "stop db")]
        for text in (*said, cluster.log("beta hacrm")):
            text = " ".join(text.split())
            assert f"cannot be fenced: {problem}" in text
            assert "nothing is recovered" in text
            assert "hactl node confirm-off alpha" in text
        cluster.hactl("node confirm-off alpha", wait=15)
        assert cluster.running() == {"db": ["beta"]}


def test_confirm_off_is_refused_while_the_host_answers_and_is_not_kept():
    with pair() as cluster:
        cluster.boot()
        cluster.do("store off", "fence-device alpha off", "fence-device beta off")
        assert "beta is not off" in cluster.hactl("node confirm-off beta", status=1, wait=20)
        cluster.do("store on", "link alpha beta off", wait=60)
        assert not cluster.world.etcd.quorate


def test_the_end_of_a_fault_of_the_whole_network_switches_nobody_off():
    with pair() as cluster:
        cluster.boot()
        for seconds in (9, 14, 22, 23, 23.5, 24, 30, 45):
            cluster.do("network alpha off", "network beta off", wait=seconds)
            cluster.do("network alpha on", "network beta on", wait=30)
        assert fences(cluster) == []


def test_a_manager_that_was_paused_takes_its_own_stall_for_no_silence():
    with pair() as cluster:
        cluster.boot()
        cluster.do("pause alpha hacrm", "pause beta hacrm", "store off", wait=60)
        cluster.do("pause alpha halrm", "pause beta halrm", "resume alpha hacrm", wait=3)
        cluster.do("resume beta hacrm", "resume alpha halrm", "resume beta halrm", "store on", wait=30)
        assert fences(cluster) == []


def test_tokens_grow_even_if_an_old_copy_of_the_store_goes_on():
    with pair() as cluster:
        cluster.boot()
        cluster.do("power beta off", wait=30)
        cluster.hactl("restart db")
        newest = cluster.state().orders["db"]["alpha"].id
        cluster.do("power alpha off", "power beta on", wait=30)
        cluster.hactl("node confirm-off alpha", wait=60)
        assert cluster.state().orders["db"]["beta"].id > newest


def test_a_damaged_record_is_reported_and_costs_no_resource():
    with pair() as cluster:
        cluster.boot()
        cluster.world.hosts["alpha"].disk.write(RECORD, b"junk", durable=True)
        cluster.do("restart alpha hacrm", wait=30)
        assert any(f"{RECORD} cannot be read" in each for each in cluster.status().warnings)
        cluster.world.hosts["alpha"].disk.remove(RECORD)
        cluster.do("restart alpha hacrm", wait=30)
        assert is_whole(cluster)
        assert len(cluster.upsets()) == 0


@pytest.mark.parametrize("victim", HOSTS)
@pytest.mark.parametrize("fault", ["power {} off", "kill {} hacrm"])
def test_a_death_at_any_moment_of_a_join(victim, fault):
    with pair() as cluster:
        cluster.boot()
        for delay in (0.05, 0.15, 0.3, 0.6, 1.1, 1.2, 1.25, 1.3, 1.35, 1.4, 1.5, 1.6):
            cluster.do("power beta off", wait=20)
            cluster.do("power beta on", wait=delay)
            cluster.do(fault.format(victim), wait=4)
            cluster.do("power alpha on", "power beta on", wait=25)
            assert is_whole(cluster), delay


@pytest.mark.parametrize("turns", range(1, 120, 17))
def test_a_survivor_whose_manager_dies_in_the_takeover(turns):
    with pair() as cluster:
        cluster.boot()
        cluster.do("power alpha off", wait=12.5)
        cluster.do(f"kill beta hacrm after={turns}", wait=30)
        assert cluster.running() == {"db": ["beta"]}


@pytest.mark.parametrize("step", ["node remove beta", "stop beta halrm"])
def test_a_host_that_could_run_nothing_fences_nobody(step):
    with pair() as cluster:
        cluster.boot()
        cluster.hactl(step, wait=20) if step.startswith("node") else cluster.do(step)
        cluster.do("fence-device beta off", "link alpha beta off", wait=120)
        assert fences(cluster) == []


def test_a_removed_host_leaves_the_store_to_the_other_and_can_join_again():
    with pair() as cluster:
        cluster.boot()
        cluster.hactl("node remove beta", wait=20)
        cluster.do("power beta off", "reboot alpha", wait=90)
        assert cluster.running() == {"db": ["alpha"]}
        cluster.do("power beta on", wait=20)
        cluster.do("join beta", wait=40)
        assert is_whole(cluster)


def test_a_devices_delay_does_not_undo_the_race():
    delayed = DEVICES.removesuffix(" }\n") + ', delay = "5s" }\n'
    with pair(delayed + DB) as cluster:
        cluster.boot()
        cluster.do("link alpha beta off", wait=60)
        assert fences(cluster) == ["beta"]


def test_a_host_that_cannot_write_its_record_fences_only_once_it_can(monkeypatch):
    def no_room(host, record):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pair() as cluster:
        cluster.boot()
        with monkeypatch.context() as patch:
            patch.setattr(two_hosts, "save_record", no_room)
            cluster.do("link alpha beta off", wait=60)
            assert fences(cluster) == []
            assert "make room there" in cluster.log("alpha hacrm")
        cluster.do(wait=30)
        assert fences(cluster) == ["beta"]


def test_a_host_that_could_not_go_alone_refuses_to_fence_on_request(monkeypatch):
    async def unreadable(self, data):
        raise MemberError("its log cannot be read")

    with pair() as cluster:
        cluster.boot()
        monkeypatch.setattr(member.SimMember, "check", unreadable)
        cluster.do(wait=15)
        assert "could not hold the store alone" in cluster.hactl("node fence beta", status=1, wait=60)
        assert fences(cluster) == []


def test_a_manager_that_missed_the_disarming_fences_nobody():
    with pair() as cluster:
        cluster.boot()
        cluster.do("stop beta hacrm")
        cluster.hactl("disarm")
        cluster.do("link alpha beta off", "start beta hacrm", wait=120)
        assert fences(cluster) == []


def test_a_host_is_not_fenced_for_taking_long_to_copy_the_store(monkeypatch):
    with pair() as cluster:
        cluster.boot()
        monkeypatch.setattr(member, "CATCH_UP_TIME", 30.0)
        cluster.world.hosts["alpha"].disk.remove(RECORD)
        cluster.do("restart alpha hacrm", wait=90)
        assert is_whole(cluster)
        assert cluster.upsets() == fences(cluster) == []


@pytest.mark.parametrize("gap", [0, 0.3, 0.6])
def test_two_halrm_that_hang_together_do_not_leave_both_hosts_off(gap):
    with pair(DEVICES.replace('"off"', '"reboot"') + DB + DB.replace("db", "web")) as cluster:
        cluster.boot()
        cluster.hactl("move web beta")
        cluster.do("pause beta halrm", wait=gap)
        cluster.do("pause alpha halrm", wait=180)
        assert is_whole(cluster)
        assert sorted(fences(cluster)) == list(HOSTS)


def test_a_device_that_switches_but_never_confirms_does_not_keep_a_host_from_booting(monkeypatch):
    async def mute(self, node, device):
        raise FenceError("it cannot tell")

    with pair(DEVICES.replace('"off"', '"reboot"') + DB) as cluster:
        cluster.boot()
        monkeypatch.setattr(SimFencer, "status", mute)
        cluster.do("pause alpha halrm", wait=120)
        assert fences(cluster) == ["alpha"]
        assert len(cluster.running()["db"]) == 1


def test_the_hung_target_of_a_migration_is_fenced():
    guest = '[resources.db]\ntype = "vm"\ndomain = "db"\n[sim.faults.db]\nmigrate_time = "10s"\n'
    with pair(DEVICES.replace(" }", ', delay = "2s" }') + guest) as cluster:
        cluster.boot()
        cluster.hactl("move db beta --no-wait", wait=3)
        cluster.do("pause beta halrm", wait=120)
        assert fences(cluster) == ["beta"]
        assert cluster.status().resources["db"].state == "started"


def test_a_full_store_does_not_have_the_member_restarted_again_and_again():
    with pair() as cluster:
        cluster.boot()
        cluster.do("store full", "power alpha off", wait=60)
        cluster.do("store on")
        assert cluster.log("beta etcd").count("is the only member") == 1
        assert cluster.running() == {"db": ["beta"]}


def test_data_that_is_not_mounted_is_waited_for_and_the_set_before_it_is_kept():
    with pair() as cluster:
        cluster.boot()
        cluster.do("reboot beta", wait=60)
        cluster.do("power alpha off", "power beta off")
        sets = {name: [path for path in cluster.files(name) if path.startswith(member.FOLDER)] for name in HOSTS}
        assert len(sets["beta"]) == 2
        disks = [(cluster.world.hosts[name].disk, path) for name in HOSTS for path in sets[name]]
        for disk, path in disks:
            disk.remove(path)
        cluster.do("power alpha on", "power beta on", wait=60)
        assert "is missing. Bring that back" in cluster.hactl("status", status=3, wait=15)
        for disk, path in disks:
            disk.write(path, b"", durable=True)
        cluster.do(wait=40)
        assert is_whole(cluster)


def test_confirm_off_says_what_is_in_its_way():
    with pair() as cluster:
        cluster.boot()
        cluster.do("run_dir alpha full", "wreck beta", wait=60)
        assert "make room there" in cluster.hactl("node confirm-off beta", status=1, wait=15)
        cluster.do("run_dir alpha free", "stop alpha hacrm")
        assert "hacrm does not run on this host" in cluster.hactl("node confirm-off beta", status=1, wait=15)


def test_a_host_that_was_fenced_is_told_once_to_switch_on(monkeypatch):
    told, switch = [], SimFencer.switch

    async def noting(fencer, node, device, power):
        told.append((node, power))
        await switch(fencer, node, device, power)

    monkeypatch.setattr(SimFencer, "switch", noting)
    with pair(DEVICES.replace('"off"', '"reboot"') + DB) as cluster:
        cluster.boot()
        cluster.do("power alpha off", wait=120)
        assert told == [("alpha", Power.OFF), ("alpha", Power.ON)]


def break_member(monkeypatch, host, *methods):
    for name in methods:

        async def broken(self, argument, real=getattr(member.SimMember, name)):  # noqa: B008
            if self._host == host:
                raise MemberError("its disk has failed")
            return await real(self, argument)

        monkeypatch.setattr(member.SimMember, name, broken)


def test_a_host_whose_member_is_broken_neither_takes_the_store_nor_marks_the_other(monkeypatch):
    with pair() as cluster:
        cluster.boot()
        cluster.do("restart alpha hacrm", wait=20)
        break_member(monkeypatch, "beta", "check", "go_alone")
        cluster.do(wait=15)
        cluster.do("pause alpha halrm", wait=15)
        cluster.do("resume alpha halrm", wait=30)
        assert cluster.upsets() == []
        cluster.do("reboot alpha", wait=120)
        assert "If that cannot be mended, delete" in cluster.hactl("status")
        assert len(cluster.running()["db"]) == 1


def test_a_member_that_ends_at_every_start_keeps_its_host_from_fencing(monkeypatch):
    async def start(self, data):
        return self._host == "alpha"

    with pair() as cluster:
        cluster.boot()
        monkeypatch.setattr(member.SimMember, "start", start)
        cluster.do(wait=25)
        cluster.do("link alpha beta off", wait=30)
        assert fences(cluster) == ["alpha"]


def test_old_data_that_cannot_be_deleted_holds_up_nothing(monkeypatch):
    with pair() as cluster:
        break_member(monkeypatch, "beta", "discard")
        cluster.boot()
        cluster.do("power alpha off", wait=30)
        assert cluster.running() == {"db": ["beta"]}


def test_a_host_fences_only_while_its_halrm_is_at_work():
    with pair() as cluster:
        cluster.boot()
        cluster.do("power beta off", wait=40)
        cluster.do("power beta on", wait=0.3)
        cluster.do("stop beta halrm", wait=60)
        cluster.do("fence-device beta off", "link alpha beta off", wait=120)
        assert fences(cluster) == []
        cluster.do("power alpha off", "start beta halrm", wait=60)
        assert cluster.running() == {"db": ["beta"]}


@pytest.mark.parametrize(("source", "target"), [HOSTS, HOSTS[::-1]])
def test_a_primary_that_never_got_to_report_wins_if_no_position_tells_the_replicas_apart(source, target):
    with Cluster(DEVICES + KV, "two_hosts = true", HOSTS) as cluster:
        cluster.boot()
        cluster.hactl(f"move kv/primary {source}", wait=20)
        cluster.hactl(f"move kv/primary {target}", status=None, wait=0)
        while cluster.running().get("kv/primary") != [target]:
            assert cluster.world.scheduler.now < 60
            cluster.do(wait=0.0005)
        cluster.do("link alpha beta off", wait=5)
        cluster.do("power alpha off", "power beta off", "link alpha beta on")
        cluster.do("power alpha on", "power beta on", wait=60)
        assert cluster.running()["kv/primary"] == [target]


def test_a_manager_whose_halrm_is_stopped_leaves_a_hung_host_on():
    with pair() as cluster:
        cluster.boot()
        cluster.do("restart alpha hacrm", "stop beta halrm", wait=20)
        cluster.do("pause alpha halrm", wait=60)
        assert fences(cluster) == []


def test_a_host_whose_halrm_stops_during_the_race_lets_the_other_win():
    with pair() as cluster:
        cluster.boot()
        cluster.do("link alpha beta off", wait=3.5)
        cluster.do("stop alpha halrm", wait=60)
        assert cluster.running() == {"db": ["beta"]}


def test_a_replica_that_may_have_led_does_not_keep_the_role_from_others_if_it_cannot_be_promoted():
    with Cluster(
        DEVICES + KV + '[sim.faults."kv/primary"]\nstart_failures = 99\non = "beta"\n', "two_hosts = true", HOSTS
    ) as cluster:
        cluster.boot()
        cluster.hactl("move kv/primary beta", status=None, wait=0)
        while "beta" not in cluster.state().orders.get("kv/primary", {}):
            assert cluster.world.scheduler.now < 60
            cluster.do(wait=0.002)
        cluster.do("power alpha off", "power beta off")
        cluster.do("power alpha on", "power beta on", wait=120)
        assert cluster.running()["kv/primary"] == ["alpha"]
