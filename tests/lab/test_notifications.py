"""Pacemaker's own `Stateful` agent, as Debian ships it. It writes down each call, with its variables."""

import re
from itertools import groupby

from hacore.records.notices import Stage
from hacore.records.resources import ResourceState

NODES = ["node1", "node2", "node3"]
CALL = re.compile(r"^### (\S+) @ .*? ###\n(.*?)^###$", re.MULTILINE | re.DOTALL)
META = re.compile(r"^OCF_RESKEY_CRM_meta_(\w+)=(.*)$", re.MULTILINE)


def steps_in(path):
    """Returns each run of like calls as its name, the nodes that had it, and their variables. Empties the file."""
    calls = []
    for action, text in CALL.findall(path.read_text()):
        meta = dict(META.findall(text))
        if action not in ("monitor", "meta-data", "validate-all"):
            calls.append((f"{meta['notify_type']}-{meta['notify_operation']}" if action == "notify" else action, meta))
    path.write_text("")
    steps = [(name, [meta for _, meta in run]) for name, run in groupby(calls, lambda call: call[0])]
    return [(name, sorted(meta["on_node"] for meta in metas), metas) for name, metas in steps]


def lists_in(steps):
    kinds = ("active", "master", "slave", "demote", "stop", "start", "promote")
    return {tuple(meta[f"notify_{kind}_uname"] for kind in kinds) for _, _, metas in steps for meta in metas}


def at_rest(lab, running):
    """Waits until just these replicas run, one is the primary, and every notification is over. Returns its node."""

    def primary(state):
        role = state.resources.get("db/primary")
        orders = {node: order for node in NODES for order in state.orders.get(f"db@{node}", {}).values()}
        over = all(order.notice and order.notice.stage is Stage.OVER for order in orders.values())
        up = role is not None and role.status.state is ResourceState.STARTED
        return up and over and sorted(orders) == running and role.status.node

    return lab.until(primary, f"a primary among {running}")


def test_stateful_is_told_of_each_step_with_the_plan_of_the_whole(lab):
    lab = lab()
    calls = lab.folder / "calls"
    lab.start(f"""
        [resources.db]
        type = "ocf"
        agent = "pacemaker:Stateful"
        params = {{ envfile = "{calls}" }}
        replicas = "all"
        primary = true
    """)
    old = at_rest(lab, NODES)
    others = [node for node in NODES if node != old]
    assert {node for name, nodes, _ in steps_in(calls) if name == "post-start" for node in nodes} == set(NODES)

    lab[old].hactl("node", "maintenance", old, "on")
    new = at_rest(lab, others)
    steps = steps_in(calls)
    assert [step[:2] for step in steps] == [
        *[("pre-demote", NODES), ("demote", [old]), ("post-demote", NODES)],
        *[("pre-promote", NODES), ("promote", [new]), ("post-promote", NODES)],
        *[("pre-stop", NODES), ("stop", [old]), ("post-stop", others)],
    ]
    everyone, followers = " ".join(NODES), " ".join(node for node in NODES if node != new)
    assert lists_in(steps[:6]) == {(everyone, old, " ".join(others), old, " ", " ", new)}
    assert lists_in(steps[6:]) == {(everyone, new, followers, " ", old, " ", " ")}

    lab[old].hactl("node", "maintenance", old, "off")
    assert at_rest(lab, NODES) == new
    assert [step[:2] for step in steps_in(calls)] == [("pre-start", others), ("start", [old]), ("post-start", NODES)]
    assert lab.resets() == []
