"""Every command line here is in the form that one of Debian's agents uses."""

import subprocess

import pytest

from hacore.cluster.attribute_edits import MAX_COUNT, MAX_VALUE
from hacore.cluster.attributes import INFINITY, promotion_score, values_in
from hacore.records.attributes import Attribute, Attributes, Scope, Table

BOOT, LASTING, CLUSTER = Table(Scope.BOOT, "alpha"), Table(Scope.NODE, "alpha"), Table(Scope.CLUSTER)


@pytest.mark.parametrize(
    ("line", "table", "name"),
    [
        ("crm_master -N alpha -l reboot", BOOT, "master-db"),
        ("crm_master -Q -l reboot", BOOT, "master-db"),
        ("crm_master --lifetime forever --node beta --quiet", Table(Scope.NODE, "beta"), "master-db"),
        ("crm_attribute -p", BOOT, "master-db"),
        ("crm_attribute --promotion -N beta", Table(Scope.BOOT, "beta"), "master-db"),
        ("crm_attribute --type crm_config --name db_REPL_INFO -s redis_replication", CLUSTER, "db_REPL_INFO"),
        ("crm_attribute -n k", CLUSTER, "k"),
        ("crm_attribute -l forever -n k", LASTING, "k"),
        ("crm_attribute -N alpha -n k", LASTING, "k"),
        ("crm_attribute --lifetime=reboot --name=k --node=gamma", Table(Scope.BOOT, "Gamma"), "k"),
        ("crm_attribute -t nodes --node alpha -z -n cpu", LASTING, "utilization/cpu"),
    ],
)
async def test_each_form_sets_reads_and_deletes_in_its_table(rig, line, table, name):
    await rig.alpha(f"{line} -G -q", status=105)
    await rig.alpha(f"{line} -v -5")
    assert await rig.alpha(f"{line} --query -q") == "-5\n"
    await rig.alpha.flush()
    assert values_in(await rig.state(), table) == {name: Attribute("-5", "db", "alpha")}
    assert await rig.alpha(f"{line} --quiet") == "-5\n"
    await rig.alpha(f"{line} -D")
    await rig.alpha(f"{line} --get-value", status=105)
    await rig.alpha.store(f"{line} --delete")
    assert values_in(await rig.state(), table) == {}
    assert rig.alpha.log == ""


@pytest.mark.parametrize(
    "flags", ["-v 1", "-U 1 -p", "-B 1 -d 5s", "-S status -v 1 -d 0s", "--private --lifetime reboot --update 1 -VV"]
)
async def test_attrd_updater_shares_the_table_that_lasts_until_reboot(rig, flags):
    await rig.alpha.store(f"attrd_updater -n k {flags}")
    assert await rig.beta("attrd_updater -n k -N alpha -Q") == 'name="k" host="alpha" value="1"\n'
    assert await rig.beta("crm_attribute -N alpha -l reboot -n k -G") == "scope=status  name=k value=1\n"
    await rig.alpha.store("attrd_updater -D -S state -n k")
    await rig.beta("attrd_updater -n k -N alpha -Q", status=105)


async def test_a_role_and_its_replica_have_one_score(rig):
    await rig.alpha("crm_attribute -p -v -INFINITY", resource="db/primary")
    await rig.alpha.flush()
    assert promotion_score(await rig.state(), "db", "alpha") == -INFINITY


async def test_a_value_stays_text_when_an_agent_evaluates_the_answer(rig):
    value = 'a "$(echo b)" `echo c` \\'
    await rig.alpha(f"attrd_updater -n k -U '{value}'")
    answer = await rig.alpha("attrd_updater -n k -Q")
    assert subprocess.check_output(["sh", "-c", 'eval $1; printf %s "$value"', "-", answer], text=True) == value


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("crm_attribute -n k -v secret --pattern x", 64, "--pattern is not supported"),
        ("crm_attribute -n k --password=secret", 64, "--password is not supported"),
        ("crm_attribute -n k -v a secret", 64, "belongs to no flag"),
        ("crm_attribute -n k -v", 64, "-v is used wrongly"),
        ("crm_attribute -v secret", 64, "--name"),
        ("crm_attribute -t tickets -n k -v secret", 64, "supports only these for --type"),
        ("attrd_updater -n k -v secret -d soon", 64, "--delay takes a time"),
        ("attrd_updater -n k", 64, "give one of"),
        ("attrd_updater -n 'a b' -v secret", 1, "no space"),
        (f"attrd_updater -n k -v {'secret' * MAX_VALUE}", 1, "the limit is 4,096"),
    ],
    ids=lambda each: str(each)[:50],
)
async def test_a_bad_call_fails_and_is_logged_once_without_its_value(rig, line, status, words):
    for _ in range(2):
        assert words in await rig.alpha(line, status=status)
    assert len(rig.alpha.events) == 1 and words in rig.alpha.log and "secret" not in rig.alpha.log


async def test_an_unknown_node_is_refused(rig):
    assert "there is no node 'delta'" in await rig.alpha("crm_master -N delta -v 1", status=105)


async def test_a_full_table_takes_no_more_but_can_be_changed_and_emptied(rig):
    await rig.put(BOOT.key, Attributes({f"k{each}": Attribute("1") for each in range(MAX_COUNT)}, "first"))
    assert "is full" in await rig.alpha("attrd_updater -n more -v 1", status=1)
    await rig.alpha("attrd_updater -n k0 -v 2")
    await rig.alpha("attrd_updater -n k1 -D")
    await rig.alpha.store("attrd_updater -n more -v 1")
    assert (await rig.labels("alpha")).items() >= {"k0": "2", "more": "1"}.items()


@pytest.mark.parametrize("name", ["db:main", "db:2"])
@pytest.mark.parametrize("line", ["crm_master -v 5", "crm_attribute -p -v 5", "crm_master -r {}:0 -v 5"])
async def test_a_name_with_a_colon_has_a_score_of_its_own(rig, name, line):
    await rig.alpha(line.format(name), resource=f"{name}@alpha", OCF_RESOURCE_INSTANCE=name)
    await rig.alpha.flush()
    assert await rig.labels("alpha") == {f"master-{name}": "5"}
