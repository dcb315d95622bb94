import pytest

from hacore.config.mistakes import InvalidConfig
from hacore.config.reader import parse
from tests.unit.halrm.executor.recording import ask, pinned, process, record_rounds, starts
from tests.unit.simulated import DB, VIP, Cluster

CHECK = 'check = { tcp = "127.0.0.1:81" }\n'
STOPPED = 'state = "stopped"\n'


@pytest.mark.parametrize("how", ["fail", "hang"])
def test_an_address_leaves_two_sick_nodes_without_a_restart_in_place(how):
    with Cluster(VIP + CHECK + "max_relocate = 2\n", 'running = { vip = "alpha" }') as cluster:
        cluster.boot()
        cluster.do(f"checks alpha {how}", f"checks beta {how}", wait=18)
        assert [each.node for each in starts(cluster)] == ["beta", "gamma"]


def test_an_address_that_may_go_nowhere_else_is_restarted_in_place():
    with Cluster(VIP + CHECK + "max_relocate = 0\n", 'running = { vip = "alpha" }') as cluster:
        cluster.boot()
        cluster.do("hang vip")
        assert "is restarted there" in cluster.hactl("events") and cluster.running() == {"vip": ["alpha"]}


@pytest.mark.parametrize(("config", "name"), [(VIP + 'start_timeout = "30s"\n', "vip"), (DB, "db")])
def test_what_may_need_to_warm_up_gets_its_start_timeout(config, name):
    with Cluster(config + CHECK + STOPPED + pinned(name)) as cluster:
        cluster.boot()
        cluster.do("checks alpha fail", wait=0)
        ask(cluster, f"start {name}", wait=20)
        cluster.do("checks alpha pass", wait=2)
        assert (len(starts(cluster)), cluster.status().resources[name].state) == (1, "started")


def test_an_address_waits_for_a_partner_that_is_still_starting():
    together = '[rules.pair]\ntype = "resource-affinity"\naffinity = "positive"\nresources = ["vip", "db"]\n'
    config = VIP + CHECK + STOPPED + DB + STOPPED + together + pinned("vip")
    with Cluster(config, 'faults.db.start_time = "20s"') as cluster:
        cluster.boot()
        cluster.do("checks alpha fail", wait=0)
        ask(cluster, "start vip db", wait=21)
        cluster.do("checks alpha pass", wait=2)
        assert [each.resource for each in starts(cluster)] == ["vip", "db"]
        assert cluster.status().resources["vip"].state == "started"


def test_an_address_is_announced_once_a_second_copy_is_gone():
    with Cluster(VIP, 'running = { vip = "alpha" }\nfaults.vip.stop_time = "1s"') as cluster:
        cluster.boot()
        lines = cluster.world.history.lines
        seen = len(lines)
        cluster.do("by-hand start vip beta", wait=60)
        story = [
            (each.source, each.text) for each in lines[seen:] if each.text in ("vip stops", "vip is announced again")
        ]
        assert story == [("beta", "vip stops"), ("alpha", "vip is announced again")]


SLOW = [f"s{number}" for number in range(10)]


def busy(config, running="", time="start_time"):
    """Alpha has ten resources whose starts take 50 s each, which is more than it has slots for."""
    names = [name for name in ("db", "app", "urgent") if f"[resources.{name}]" in config]
    faults = "".join(f'faults.{name}.{time} = "50s"\n' for name in SLOW)
    config += "".join(process(name, STOPPED) for name in SLOW) + pinned(*SLOW, *names)
    return Cluster(config, f"running = {{ {running} }}\n{faults}")


START_SLOW = f"start {' '.join(SLOW)}"


def start_slow(cluster):
    ask(cluster, START_SLOW, wait=3)
    assert {cluster.status().resources[name].state for name in SLOW} == {"starting"}


def test_a_crashed_requirement_and_its_dependent_come_back_past_slow_starts():
    with busy(DB + process("app", 'requires = ["db"]'), 'db = "alpha", app = "alpha"') as cluster:
        cluster.boot()
        start_slow(cluster)
        cluster.do("crash db", wait=2)
        assert [each.resource for each in starts(cluster)] == ["db", "app"]


def test_a_stop_passes_slow_starts_and_a_restart_passes_slow_stops():
    with busy(DB, 'db = "alpha"') as cluster:
        cluster.boot()
        start_slow(cluster)
        cluster.hactl("stop db", wait=2)
    with busy(DB, 'db = "alpha"', "stop_time") as cluster:
        cluster.boot()
        cluster.hactl(START_SLOW)
        ask(cluster, f"stop {' '.join(SLOW)}", wait=2)
        cluster.do("crash db", wait=1)
        assert sorted(cluster.running()) == ["db", *SLOW]


def test_a_restart_passes_the_slow_starts_that_a_hand_over_waits_for():
    with busy(DB, 'db = "alpha"') as cluster:
        cluster.boot()
        start_slow(cluster)
        cluster.do("restart alpha halrm", wait=2)
        cluster.do("crash db", wait=1)
        assert cluster.running() == {"db": ["alpha"]}
        cluster.do(wait=110)
        assert sorted(each.resource for each in starts(cluster)) == ["db", *SLOW]


def test_the_queue_is_named_goes_by_priority_and_does_not_count_against_the_start_timeout():
    with busy(process("urgent", STOPPED + 'priority = 5\nstart_timeout = "5s"')) as cluster:
        cluster.boot()
        start_slow(cluster)
        ask(cluster, "start urgent", wait=3)

        def queued():
            return [name for name, each in cluster.status().resources.items() if "start queue of alpha" in each.reason]

        assert len(queued()) == 3 and "urgent" in queued()
        cluster.do(wait=47)
        assert queued() == [] and cluster.status().resources["urgent"].state == "started"
        assert "failed" not in cluster.hactl("events")


def test_starts_that_are_ordered_together_go_by_priority():
    with busy(process("urgent", STOPPED + "priority = 5")) as cluster:
        cluster.boot()
        ask(cluster, f"{START_SLOW} urgent", wait=2)
        assert cluster.running() == {"urgent": ["alpha"]}


def test_a_queued_start_is_dropped_once_the_resource_is_ignored():
    with busy(DB + STOPPED) as cluster:
        cluster.boot()
        start_slow(cluster)
        ask(cluster, "start db", wait=2)
        cluster.hactl("ignore db", wait=2)
        cluster.do(wait=110)
        assert sorted(cluster.running()) == SLOW


def test_a_burst_of_quick_starts_is_not_reported_as_a_queue():
    names = [f"r{number}" for number in range(120)]
    faults = "".join(f'faults.{name}.start_time = "0.3s"\n' for name in names)
    with Cluster("".join(map(process, names)), faults, hosts=("alpha",)) as cluster:
        commits = record_rounds(cluster, "alpha")
        cluster.boot()
        cluster.do()
        assert len(cluster.running()) == len(names)
        assert {report.status for _, reports in commits for report in reports.values()} == {"running"}


def test_a_groups_node_check_must_be_well_formed_in_every_instance():
    member = 'type = "process"\ncommand = ["serve", "{{index}}"]\nnode_check = { tcp = "127.0.0.1:9999{{index}}" }\n'
    with pytest.raises(InvalidConfig, match=r"node_check\.tcp.*in instance 0"):
        parse({"cluster.toml": f"[groups.web]\ninstances = 2\nmax = 2\n[groups.web.members.app]\n{member}"})


@pytest.mark.parametrize(("start_time", "reported"), [("1ms", ["running"]), ("1s", ["busy", "running"])])
def test_a_quick_restart_takes_one_commit_and_is_still_told_of(start_time, reported, monkeypatch):
    monkeypatch.setattr("halrm.executor.reporter.HEAD_START", 0.1)  # A simulated restart is slower than a real one.
    with Cluster(DB, f'running = {{ db = "alpha" }}\nfaults.db.start_time = "{start_time}"') as cluster:
        cluster.boot()
        commits = record_rounds(cluster, "alpha")
        cluster.do("crash db", wait=5)
        assert [reports["db"].status for _, reports in commits] == reported
        assert "db failed on alpha, and is restarted there: " in cluster.hactl("events")
