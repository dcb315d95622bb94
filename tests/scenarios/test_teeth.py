"""Each break of the protocol is caught, by a scenario that the real code passes."""

import json
from pathlib import Path

import pytest

from hactl.sim import identity
from hactl.sim.history import Fault
from hactl.sim.random.batch import try_seed
from hactl.sim.runner import run_scenario
from hactl.sim.scenario.reader import parse_scenario, read_scenario
from hactl.sim.world.world import CLUSTER_FILE
from tests.scenarios import mutations

CLUSTER = """
[cluster]
join_wait = "1s"

[resources.db]
type = "process"
command = ["serve"]

[sim]
hosts = ["node1", "node2", "node3"]
running = { db = "node1" }
audit_resets = true

[sim.faults.db]
"""
SETTLE = 3.0
UNSTOPPABLE = 'stop_fails = true\non = "node1"\n'


def scenario(faults, *steps, last=""):
    """Each step is its wait, and then what it does."""
    tables = (f"[[sim.steps]]\ndo = {json.dumps(do)}\nwait = {wait}\n" for wait, *do in ((SETTLE,), *steps))
    return parse_scenario("teeth.toml", CLUSTER + faults + "".join(tables) + last)


def stored(name):
    (path,) = Path(__file__).parent.glob(f"*/{name}.toml")
    return read_scenario(str(path))


def faults_in(each):
    return {problem.kind for problem in run_scenario(each).outcome.problems}


def assert_caught(monkeypatch, mutation, scenarios, fault=Fault.INVARIANT):
    """Where a race has to be hit, `scenarios` tries it at one await after another."""
    with monkeypatch.context() as patch:
        mutations.no_invariants(patch)
        mutation(patch)
        telling = next((each for each in scenarios if fault in faults_in(each)), None)
    assert telling is not None
    assert faults_in(telling) == set()


def test_a_shorter_wait_before_recovery(monkeypatch):
    assert_caught(monkeypatch, mutations.shorter_wait, [scenario("", (20, "pause node1 halrm"))])


def test_one_of_two_strips_counts_as_off(monkeypatch):
    assert_caught(monkeypatch, mutations.one_strip_is_enough, [stored("one-of-two-strips-fails")])


def test_one_of_two_hosts_that_takes_silence_for_power_off(monkeypatch):
    assert_caught(monkeypatch, mutations.silence_is_power_off, [stored("cable-cut")])


def test_a_deadline_counted_from_the_reply(monkeypatch):
    """halrm sleeps on a heartbeat's answer, and wakes cut off."""
    scenarios = (
        scenario(
            UNSTOPPABLE, (6.5, f"pause node1 halrm after={turns}"), (20, "network node1 off", "resume node1 halrm")
        )
        for turns in range(1, 60)
    )
    assert_caught(monkeypatch, mutations.deadline_from_the_reply, scenarios)


def test_an_unguarded_end_of_an_epoch(monkeypatch):
    """A manager that hears nothing takes every node for silent."""
    deaf = ("link node3 node1 one-way", "link node3 node2 one-way")
    healed = ("link node3 node1 on", "link node3 node2 on")
    scenarios = (scenario(UNSTOPPABLE, (17 + extra / 2, *deaf), (10, *healed)) for extra in range(10))
    assert_caught(monkeypatch, mutations.unguarded_end, scenarios)


def test_an_expired_epoch_that_revives(monkeypatch):
    """The node comes back while the manager, which has seen its epoch end, has not yet acted on that."""

    def scenarios():
        started = ((1, "hactl stop db"), (1, "hactl start db"))  # an order to adopt would start nothing
        recovery = run_scenario(scenario("", *started, (20, "network node1 off"))).outcome.events[-1].time
        managers = [f"node{number} hacrm" for number in (2, 3)]
        for turns in range(1, 40):
            yield scenario(
                "",
                *started,
                (recovery - SETTLE - 2.05, "network node1 off"),
                (0.05, *(f"pause {manager} after={turns}" for manager in managers)),
                (3.2, "network node1 on"),
                (5, *(f"resume {manager}" for manager in managers)),
            )

    assert_caught(monkeypatch, mutations.epoch_revives, scenarios())


def test_a_start_without_a_confirmed_stop(monkeypatch):
    scenarios = [scenario(UNSTOPPABLE, (5, "hactl move db node2"))]
    assert_caught(monkeypatch, mutations.start_without_a_confirmed_stop, scenarios)


def test_a_grant_from_only_some_managers(monkeypatch):
    assert_caught(monkeypatch, mutations.any_grant_will_do, [scenario("", (25, "network node1 off"))])


def test_a_grant_beyond_the_limit(monkeypatch):
    assert_caught(monkeypatch, mutations.grants_know_no_limit, [stored("last-manager-is-cut-off")])


@pytest.mark.parametrize(
    "name", ["renamed-process", "renamed-and-back", "renamed-ocf", "renamed-member", "renamed-while-ignored", "forget"]
)
def test_a_start_under_a_new_name(monkeypatch, name):
    assert_caught(monkeypatch, mutations.names_are_strangers, [stored(name)])


@pytest.mark.parametrize("name", ["wipe-forgets-two-nodes", "newcomer-keeps-its-terms"])
def test_more_time_for_a_node_that_may_be_forgotten(monkeypatch, name):
    assert_caught(monkeypatch, mutations.everybody_is_written_down, [stored(name)])


def test_a_bundle_that_names_no_nodes(monkeypatch):
    assert_caught(monkeypatch, mutations.hosts_remember_nothing, [stored("wipe-with-only-a-fresh-host")])


def test_old_hosts_that_let_a_host_without_a_bundle_found_a_cluster(monkeypatch):
    def copy_the_config(world, host):
        host.disk.write(CLUSTER_FILE, world.hosts["node1"].disk.files[CLUSTER_FILE], durable=True)

    monkeypatch.setattr(identity, "join", copy_the_config)
    assert_caught(monkeypatch, mutations.silent_while_stopping, [stored("wipe-with-a-fresh-host")])


def test_a_cluster_without_a_config_gives_way_to_the_old_one_at_any_time(monkeypatch):
    monkeypatch.setattr(identity, "join", lambda world, host: None)
    assert faults_in(stored("wipe-with-a-late-old-host")) == set()


@pytest.mark.parametrize("name", ["migration-outlives-its-target", "migration-lands-unseen"])
def test_a_guest_that_is_freed_by_its_targets_silence(monkeypatch, name):
    assert_caught(monkeypatch, mutations.promise_covers_the_target, [stored(name)])


def test_a_guest_that_is_freed_by_a_fence_before_it_landed(monkeypatch):
    assert_caught(monkeypatch, mutations.early_fence_counts, [stored("migration-lands-after-a-fence")])


@pytest.mark.parametrize(
    ("mutation", "name"),
    [
        (mutations.replica_may_start_promoted, "crashed-primary-comes-back-unpromoted"),
        (mutations.failed_demotion_counts, "failed-demotion-stops-the-replica"),
        (mutations.start_without_a_confirmed_stop, "unstoppable-primary-blocks"),
        (mutations.shorter_wait, "hung-primary-is-reset-first"),
        (mutations.positions_are_cached, "positions-are-asked-afresh"),
        (mutations.positions_are_ignored, "furthest-replica-is-promoted"),
        (mutations.every_replica_is_eligible, "stale-replica-is-not-promoted"),
        (mutations.final_position_is_not_awaited, "target-falls-behind-in-a-move"),
    ],
)
def test_a_promotion_against_the_rules(monkeypatch, mutation, name):
    assert_caught(monkeypatch, mutation, [stored(name)])


@pytest.mark.parametrize(
    ("mutation", "name"),
    [
        (mutations.set_shrinks_without_proof, "set-shrinks-only-with-proof"),
        (mutations.proof_needs_no_barrier, "set-shrinks-only-with-proof"),
        (mutations.set_outlives_the_list, "last-standby-is-lost"),
        (mutations.list_is_in_force_at_once, "list-takes-effect-late"),
        (mutations.one_member_will_do, "every-member-is-heard"),
        (mutations.any_standby_will_do, "clone-is-cut-short"),
        (mutations.any_data_is_adopted, "recreated-database-is-not-adopted"),
    ],
)
def test_an_acknowledged_write_that_is_put_at_risk(monkeypatch, mutation, name):
    assert_caught(monkeypatch, mutation, [stored(name)])


def test_standbys_that_never_count(monkeypatch):
    assert_caught(monkeypatch, mutations.nothing_is_proved, [stored("first-start-clones-the-standbys")], Fault.STUCK)


def test_a_reset_for_what_is_not_exclusive(monkeypatch):
    scenarios = [stored("no-fence-for-what-is-not-exclusive")]
    assert_caught(monkeypatch, mutations.replicas_need_a_promise, scenarios, Fault.NEEDLESS_RESET)


def test_a_needless_reset(monkeypatch):
    scenarios = [scenario("", (25, "network node1 off"))]
    assert_caught(monkeypatch, mutations.watchdog_never_released, scenarios, Fault.NEEDLESS_RESET)


def test_a_recovery_that_never_comes(monkeypatch):
    scenarios = [scenario("", (40, "power node1 off"), last="settled = true")]
    assert_caught(monkeypatch, mutations.nothing_expires, scenarios, Fault.STUCK)


@pytest.mark.parametrize(
    ("mutation", "fault"),
    [
        (mutations.any_grant_will_do, Fault.INVARIANT),
        (mutations.watchdog_never_released, Fault.NEEDLESS_RESET),
        (mutations.nothing_expires, Fault.STUCK),
    ],
)
def test_random_histories_find_a_break_and_print_a_file_that_repeats_it(monkeypatch, mutation, fault):
    mutation(monkeypatch)
    first = 40 if mutation is mutations.any_grant_will_do else 0  # This only saves time: no earlier seed tells.
    findings = filter(None, map(try_seed, range(first, 500)))
    finding = next(each for each in findings if any(problem.kind is fault for problem in each.problems))
    assert run_scenario(parse_scenario("again.toml", finding.scenario)).outcome.problems == finding.problems
