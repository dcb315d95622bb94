"""`hactl node remove` and the members of a real etcd. None of them is a node here, as with a witness."""

import json

from hacore.config.node_reader import load_node
from hacore.host.real import open_host
from tests.unit.hacore.store.servers import Etcd
from tests.unit.hactl.commands.running import run, run_json


async def test_a_member_is_removed_unless_that_would_cost_the_majority(tmp_path):
    with Etcd(3) as etcd:
        await etcd.ready()
        etcd.kill(2)
        await etcd.ready(0, 1)
        node = tmp_path / "node.toml"
        node.write_text(f'state_dir = "state"\nrun_dir = "run"\n[store]\nendpoints = {json.dumps(etcd.urls)}\n')
        async with open_host(load_node(str(node)), "hactl") as host:
            status, text = await run(host, "node", "remove", "m1")
            assert status == 1
            assert "no majority" in text and "m2" in text
            assert (await run(host, "node", "remove", "m7"))[0] == 1

            status, outcome = await run_json(host, "node", "remove", "m2")
            assert (status, outcome["message"]) == (0, "The etcd member m2 is removed, which leaves 2.")
            assert "cannot outlive" in outcome["warnings"][0]
            assert [member.name for member in await host.store.members()] == ["m0", "m1"]
