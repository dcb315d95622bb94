"""The simulated manager, when a crowded cluster loses a node."""

import json

from msgspec.structs import replace

from hacrm.placement.crowded import sketch
from hacrm.placement.crowded.sketch import Sketch
from tests.unit.hacrm.placement.build import GIB
from tests.unit.hacrm.placement.puzzles import LOST, full, simulated


def test_the_manager_orders_the_first_starts_before_the_long_search_and_does_what_plan_said(monkeypatch):
    whole = full(nodes=11)
    sizes = {"r000": 8 * GIB, "r011": 0}
    workloads = (replace(each, memory=sizes.get(each.name, each.memory)) for each in whole.workloads)
    ordered, polish = [], Sketch.polish

    def spy(self):
        orders = cluster.state().orders
        ordered.append({name for name in lost if orders.get(name, {}).keys() - {LOST}})
        return polish(self)

    lost = {each.name for each in whole.workloads if each.node == LOST}
    with simulated(replace(whole, workloads=tuple(workloads))) as cluster:
        cluster.boot()
        foreseen = json.loads(cluster.hactl(f"plan --fail {LOST} --json", wait=1))["placement"]
        monkeypatch.setattr(Sketch, "polish", spy)
        cluster.do(f"power {LOST} off", wait=20)
        assert ordered == [lost - {"r000"}]
        assert cluster.running() == {name: [node] for name, node in foreseen.items()}


def test_the_manager_does_not_say_that_no_node_fits_before_the_long_search(monkeypatch):
    whole, tries, make_room = full(nodes=12), [], sketch.make_room
    sizes = {"r000": 8 * GIB, "r012": 0}
    workloads = (replace(each, memory=sizes.get(each.name, each.memory)) for each in whole.workloads)

    def fails_at_first(board, held, steps):
        tries.append(steps)
        return len(tries) > 1 and make_room(board, held, steps)

    with simulated(replace(whole, workloads=tuple(workloads))) as cluster:
        cluster.boot()
        monkeypatch.setattr(sketch, "make_room", fails_at_first)
        cluster.do(f"power {LOST} off", wait=20)
        assert len(tries) == 2 and "r000" in cluster.running()
        assert "no node fits" not in cluster.hactl("events", wait=1)
