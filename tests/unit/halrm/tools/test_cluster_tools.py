import re
from xml.etree import ElementTree

import pytest

from hacore.records import keys
from hacore.records.locks import Ending
from hacore.records.nodes import NodeRecord, NodeState
from hacore.records.orders import Report, Status

# This is what the agents for Redis and Galera search for.
PRIMARY = re.compile(
    r'resource.*id="db".* role="(Promoted|Master)".* active="true".* orphaned="false".* failed="false"'
)


async def report(rig, node, name, status=Status.RUNNING, epoch="first"):
    await rig.put(f"{keys.REPORTS}{node}/{name}", Report(epoch, 1, status))


async def test_the_partition_has_the_nodes_that_are_heard(rig):
    assert await rig.alpha("crm_node --partition") == "Gamma alpha beta\n"
    await rig.put(keys.NODES + "beta", NodeRecord(NodeState.UNKNOWN, epoch="first"))
    await rig.lock("Gamma", ended=Ending.FENCED)
    assert await rig.alpha("crm_node -l -p") == "alpha\n"
    assert await rig.alpha("crm_node -q") == "1\n"
    listed = [line.split() for line in (await rig.alpha("crm_node -l")).splitlines()]
    assert [each[1:] for each in listed] == [["Gamma", "lost"], ["alpha", "member"], ["beta", "lost"]]
    assert await rig.alpha("crm_node -i") == f"{listed[1][0]}\n"
    nodes = ElementTree.fromstring(await rig.alpha("crm_mon -1X")).findall("nodes/node[@type='member']")
    found = [(each.get("online"), each.get("unclean")) for each in nodes]
    assert found == [("false", "false"), ("true", "false"), ("false", "true")]


async def test_the_replicas_and_the_role_are_shown_also_in_an_outage(rig):
    for node, name in (("alpha", "db@alpha"), ("beta", "db@beta"), ("beta", "db/primary"), ("Gamma", "db2@Gamma")):
        await report(rig, node, name)
    for rig.alpha.link.cut in (False, True):
        shown = await rig.alpha("crm_mon -1 --output-as=xml")
        assert len(PRIMARY.findall(shown)) == 1 and re.search('<node name="beta" .* online="true"', shown)
        assert await rig.alpha("crm_resource --resource db --locate") == (
            "resource db is running on: alpha\nresource db is running on: beta Promoted\n"
        )


@pytest.mark.parametrize("how", [Status.BUSY, Status.FAILED, Status.STOPPED, "old epoch", "fenced"])
async def test_only_a_working_role_on_a_live_node_is_a_primary(rig, how):
    await report(rig, "beta", "db@beta")
    status, epoch = how if isinstance(how, Status) else Status.RUNNING, "old" if how == "old epoch" else "first"
    await report(rig, "beta", "db/primary", status, epoch)
    await rig.lock("beta", ended=Ending.FENCED if how == "fenced" else None)
    assert not PRIMARY.search(await rig.alpha("crm_mon -1 --output-as=xml"))


async def test_an_agent_can_ban_its_resource_and_take_that_back(rig):
    await rig.alpha.store("crm_resource -B -r db -N alpha -Q")
    assert await rig.labels("alpha") == {"banned-db": "true"}
    await rig.alpha.store("crm_resource --clear -r db")
    assert await rig.labels("alpha") == {}


async def test_meta_attributes_are_the_agents_own_and_utilization_does_nothing(rig):
    line = "crm_resource --resource db --meta --get-parameter notify"
    assert await rig.alpha(line, OCF_RESKEY_CRM_meta_notify="true") == "true\n"
    await rig.alpha(line, status=105)
    for flags in ("-Q -z -g cpu", "-z -p cpu -v 2", "--utilization --delete-parameter=cpu"):
        assert await rig.alpha(f"crm_resource -r db {flags}") == ""
    assert rig.alpha.link.reads == 0


@pytest.mark.parametrize(
    "line",
    ["crm_resource -r other -B", "crm_resource -r db --fail", "crm_resource -r db -p k -v 1", "crm_mon -1", "crm_node"],
)
async def test_what_is_not_supported_fails_and_is_logged(rig, line):
    assert (await rig.alpha(line, status=64)).strip() in rig.alpha.log


async def test_a_name_with_a_colon_is_the_agents_own(rig):
    await rig.alpha("crm_resource -r db:2 -B", resource="db:2@alpha", OCF_RESOURCE_INSTANCE="db:2")
    await rig.alpha.flush()
    assert await rig.labels("alpha") == {"banned-db:2": "true"}
