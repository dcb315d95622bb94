import asyncio

import pytest

from hacore.records import keys
from hacore.records.locks import Ending
from hacore.records.orders import Report, Status
from hacore.store.base import Delete, StoreError
from halrm.executor.reporter import Reporter
from halrm.tools.outbox import TRIES
from tests.lab.agent import until


async def test_the_same_value_costs_no_commit_whoever_writes_it(rig):
    await rig.alpha.store("crm_master -v 5")
    await rig.alpha.store("crm_master -v 5")
    await rig.beta.store("crm_master -N alpha -v 5")
    await rig.beta.store("crm_master -D")
    assert (rig.alpha.link.commits, rig.beta.link.commits) == (1, 0)


async def test_a_value_is_written_again_after_another_node_has_changed_it(rig):
    await rig.alpha.store("crm_master -v 5")
    await rig.beta.store("crm_master -N alpha -v 6")
    await rig.alpha.store("crm_master -v 5")
    assert await rig.labels("alpha") == {"master-db": "5"}


async def test_writers_of_one_table_lose_nothing(rig):
    await rig.alpha("attrd_updater -n a -v 1")
    await rig.beta("attrd_updater -N alpha -n b -v 2")
    await asyncio.gather(rig.alpha.flush(), rig.beta.flush())
    assert await rig.labels("alpha") == {"a": "1", "b": "2"}


async def test_reads_and_writes_go_on_through_an_outage_and_a_restart(rig):
    await rig.beta.store("crm_attribute -n leader -v beta")
    await rig.alpha.store("attrd_updater -n gone -v 1")
    rig.alpha.link.cut = True
    await rig.alpha("crm_master -v 7")
    await rig.alpha("crm_master -N beta -v 8")
    await rig.alpha("attrd_updater -n gone -D")
    with pytest.raises(StoreError):
        await rig.alpha.flush()
    rig.alpha.restart()
    assert await rig.alpha("crm_master -G -q") == "7\n"
    assert await rig.alpha("crm_attribute -n leader -G -q") == "beta\n"
    await rig.alpha("attrd_updater -n gone -Q", status=105)
    rig.alpha.link.cut = False
    await rig.alpha.flush()
    assert (await rig.labels("alpha"), await rig.labels("beta")) == ({"master-db": "7"}, {"master-db": "8"})


async def test_what_was_never_read_is_not_called_unset(rig):
    rig.alpha.link.cut = True
    assert "not connected" in await rig.alpha("crm_master -G", status=102)
    await rig.alpha("crm_master -v 1")
    assert await rig.alpha("crm_master -G -q") == "1\n"


async def test_a_call_does_not_try_the_store_while_heartbeats_fail(rig):
    rig.alpha.cut_off = True
    await rig.alpha("crm_master -D")
    assert await rig.alpha("crm_node -q") == "0\n"
    assert rig.alpha.link.reads == 0


async def test_a_late_commit_cannot_undo_a_newer_value(rig):
    await rig.alpha.store("crm_master -v 1")
    late = rig.alpha.link.delayed = []
    await rig.alpha.store("crm_master -v 2")
    rig.alpha.link.delayed = None
    await rig.alpha.store("crm_master -v 1")
    assert late and not any([await rig.store.commit(*each) for each in late])
    assert await rig.labels("alpha") == {"master-db": "1"}


@pytest.mark.parametrize("since", [{"ended": Ending.EXPIRED}, {"epoch": "second"}])
async def test_a_node_that_was_cut_off_overwrites_nothing_that_the_cluster_has_said_since(rig, since):
    await rig.alpha.store("crm_master -v 1")
    rig.alpha.link.cut = True
    for line in ("crm_attribute -n leader -v alpha", "crm_master -N beta -v -1", "crm_master -v 1001"):
        await rig.alpha(line)
    await rig.alpha("attrd_updater -n own -v 1")
    await rig.lock("alpha", **since)
    await rig.beta("crm_attribute -n leader -v beta")
    await rig.beta.store("crm_master -N alpha -v -1000")
    rig.alpha.link.cut = False
    await rig.alpha.flush()
    await rig.lock("alpha", epoch="second")
    assert await rig.beta("crm_attribute -n leader -G -q") == "beta\n"
    assert (await rig.labels("alpha"), await rig.labels("beta")) == ({"master-db": "-1000", "own": "1"}, {})
    assert rig.alpha.log.count("is dropped: this node has lost its lock") == 3


async def test_a_change_for_one_boot_does_not_reach_the_next(rig):
    await rig.alpha("crm_master -N beta -v 1")
    await rig.lock("beta", epoch="second", boot="second")
    await rig.alpha.flush()
    assert await rig.labels("beta") == {} and "has rebooted" in rig.alpha.log


async def test_a_new_boot_begins_with_an_empty_table(rig):
    await rig.alpha.store("attrd_updater -n old -v 1")
    await rig.lock("alpha", epoch="second", boot="second")
    await rig.alpha("attrd_updater -n old -Q", status=105)
    await rig.alpha.store("attrd_updater -n new -v 1")
    assert await rig.labels("alpha") == {"new": "1"}


async def test_nothing_is_written_for_a_removed_node(rig):
    await rig.alpha("crm_master -l forever -N beta -v 1")
    await rig.store.commit([], [Delete(keys.ENROLMENTS + "beta")])
    await rig.alpha.flush()
    assert rig.alpha.link.commits == 0 and "no such node" in rig.alpha.log


async def test_a_dampened_change_counts_only_once_it_has_lasted(rig):
    async def ping(value, after):
        rig.clock.time += after
        await rig.alpha.store(f"attrd_updater -n pingd -v {value} -d 5s")
        assert f'value="{value}"' in await rig.alpha("attrd_updater -n pingd -Q")
        return (await rig.labels("alpha"))["pingd"]

    assert [await ping(2, 0), await ping(0, 1), await ping(2, 4), await ping(0, 4), await ping(1, 4)] == ["2"] * 5
    assert rig.alpha.link.commits == 1
    assert await ping(1, 1) == "1"


async def test_a_report_never_arrives_before_the_score_that_its_action_set(rig):
    reporter = Reporter(rig.alpha.host, "first")
    reporter.before_commit = rig.alpha.service.outbox.flush
    task = asyncio.create_task(reporter.run())
    await reporter.loaded.wait()
    rig.alpha.link.cut = True
    await rig.alpha("crm_master -v 5")
    reporter.put("db@alpha", Report("first", 1, Status.RUNNING))
    reads = rig.alpha.link.reads
    await until(lambda: rig.alpha.link.reads > reads)
    rig.alpha.link.cut = False
    await until(lambda: rig.alpha.link.commits == 2)
    task.cancel()
    revisions = (await rig.state()).revisions
    assert revisions[keys.BOOT_ATTRIBUTES + "alpha"] < revisions[keys.REPORTS + "alpha/db@alpha"]


async def test_an_attribute_that_a_working_store_never_takes_holds_up_no_report(rig):
    rig.alpha.link.delayed = []
    await rig.alpha.store("crm_master -v 5")
    assert rig.alpha.link.delayed and await rig.alpha("crm_master -G -q") == "5\n"


async def test_a_commit_that_arrives_after_its_node_has_lost_the_lock_changes_nothing(rig):
    await rig.beta.store("crm_attribute -n leader -v beta")
    late = rig.alpha.link.delayed = []
    await rig.alpha.store("crm_attribute -n leader -v alpha")
    await rig.lock("alpha", ended=Ending.EXPIRED)
    await rig.beta.store("crm_attribute -n leader -v beta")  # The same value costs no commit.
    assert late and not any([await rig.store.commit(*each) for each in late])
    assert await rig.beta("crm_attribute -n leader -G -q") == "beta\n"


async def test_a_node_without_a_lock_speaks_only_for_itself(rig):
    await rig.lock("alpha", ended=Ending.RELEASED)
    await rig.alpha.store("crm_master -N beta -v 1000")
    await rig.alpha.store("crm_master -v 1")
    assert (await rig.labels("alpha"), await rig.labels("beta")) == ({"master-db": "1"}, {})


@pytest.mark.parametrize(("edit", "left"), [("-v -INFINITY", {"master-db": "-INFINITY"}), ("-D", {})])
async def test_a_node_that_was_cut_off_may_withdraw_a_score_that_another_gave_it(rig, edit, left):
    """The `pgsql` agent gives a standby its score from the primary, and takes it away when that standby restarts."""
    await rig.beta.store("crm_master -N alpha -v 100")
    await rig.alpha("crm_master -G")
    rig.alpha.link.cut = True
    await rig.alpha(f"crm_master {edit}")
    await rig.lock("alpha", epoch="second")
    rig.alpha.link.cut = False
    await rig.alpha.flush()
    assert await rig.labels("alpha") == left


async def test_an_outage_does_not_shorten_the_delay_of_a_dampened_change(rig):
    await rig.alpha.store("attrd_updater -n pingd -v 1 -d 5s")
    rig.alpha.cut_off = True
    await rig.alpha("attrd_updater -n pingd -v 1 -d 5s")
    await rig.alpha("attrd_updater -n pingd -v 0 -d 5s")
    rig.alpha.cut_off = False
    await rig.alpha.flush()
    assert await rig.labels("alpha") == {"pingd": "1"}
    rig.clock.time += 5
    await rig.alpha.flush()
    assert await rig.labels("alpha") == {"pingd": "0"}


def write_during_each_commit(node, lines):
    commit, lines = node.link.commit, iter(lines)

    async def slow_commit(*arguments):
        if line := next(lines, None):
            await node(line)
        return await commit(*arguments)

    node.link.commit = slow_commit


async def test_a_report_waits_for_a_score_that_follows_many_other_writes(rig):
    await rig.alpha.store("crm_master -v 100")
    others = [f"attrd_updater -n other -v {number}" for number in range(1, TRIES)]
    write_during_each_commit(rig.alpha, [*others, "crm_master -D"])
    await rig.alpha.store("attrd_updater -n other -v 0")
    assert "master-db" not in await rig.labels("alpha")


@pytest.mark.parametrize("tool", ["crm_master", "attrd_updater -n other"])
async def test_an_agent_that_never_stops_writing_holds_up_no_report(rig, tool):
    write_during_each_commit(rig.alpha, (f"{tool} -v {number}" for number in range(1, 1000)))
    await rig.alpha.store(f"{tool} -v 0")
    assert rig.alpha.link.commits <= 2 * TRIES
