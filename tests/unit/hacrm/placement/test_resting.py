"""With ballast in place of what is at rest, every plan and every answer to a move is that of the whole problem."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from hacore.config.model import NodeAffinity
from hacrm.placement import solver
from hacrm.placement.crowded.sketch import Sketch
from hacrm.placement.model import Access, Mobility, Purpose, Readiness, Replica
from hacrm.placement.moves import check_move
from hacrm.placement.resting import ledger, verdict
from hacrm.placement.resting.ledger import Ledger
from hacrm.placement.solver import solve
from tests.unit.hacrm.placement.build import GIB, node_info, only, prefer, problem, random_problem, workload
from tests.unit.hacrm.placement.puzzles import full


def as_it_is(problem):
    return problem


class Cluster:
    def __init__(self, start):
        self.ledger = Ledger()
        self.readers = {"zone": {each.name for each in start.workloads}}
        self.ledger.use_rules(start.rules, {}, start.settings)
        self.ledger.use_nodes({each.name: each for each in start.node_infos}, self.readers)
        for each in start.workloads:
            self.ledger.put(each.name, each)

    def change(self, name, **fields):
        if (new := replace(self.ledger.workloads[name], **fields)) != self.ledger.workloads[name]:
            self.ledger.put(name, new)

    def change_node(self, name, **fields):
        nodes = self.ledger.node_infos
        self.ledger.use_nodes({**nodes, name: replace(nodes[name], **fields)}, self.readers)

    def put_on(self, name, node):
        mobility, purpose = (Mobility.RUNNING, Purpose.STAY) if node else (Mobility.NONE, Purpose.RECOVER)
        replica = self.ledger.workloads[name].replica
        readiness = Readiness.UP if node else Readiness.COMING
        replica = replica and replace(replica, readiness=readiness, seniority=int(bool(node)))
        self.change(name, node=node, mobility=mobility, purpose=purpose, replica=replica, home=None)

    def plan(self):
        """Checks the plan, and carries it out. A search that has run out of steps might have been luckier."""
        whole = self.ledger.whole()
        expected, plan = solve(whole), self.ledger.solve(as_it_is)
        placement = {each.name: each.node for each in whole.workloads} | plan.placement
        assert not expected.exact or replace(plan, placement=placement, exact=True) == expected
        for name, node in plan.placement.items():
            if self.ledger.workloads[name].mobility not in (Mobility.PINNED, Mobility.LINGERING):
                self.put_on(name, node)
        return plan

    def move(self, name, node):
        whole, answer = self.ledger.whole(), self.ledger.check_move(name, node, {}, as_it_is)
        assert answer == check_move(whole, name, node)
        for each in getattr(answer, "resources", ()):
            self.put_on(each, node)


def some_problem(rng):
    start = random_problem(rng, nodes=5, resources=12, wild=rng.random() < 0.3)
    names, room = [each.name for each in start.workloads], rng.choice([1, 1, 2, 4])
    node_infos = [replace(each, memory=each.memory * room, cpu=each.cpu * room) for each in start.node_infos]
    workloads = list(start.workloads)
    if rng.random() < 0.4:
        count = rng.choice([None, 1, 2])
        for node in (each.name for each in node_infos):
            replica = Replica("proxy", node, count)
            workloads.append(workload(f"proxy@{node}", None, rng.randint(0, 1), replica=replica, exclusive=False))
        workloads.append(workload("vip", None, rng.randint(0, 1), beside=(rng.choice(["proxy", names[0]]),)))
    size = rng.choice([3, 6, 9])
    workloads += [workload(f"twin{number}", None, size) for number in range(rng.choice([0, 0, 4]))]
    selecting = NodeAffinity(tuple(rng.sample(names, 2)), rng.random() < 0.6, selector=("zone!=a",))
    return replace(start, node_infos=node_infos, workloads=workloads, rules={**start.rules, "zoned": selecting})


def disturb(rng, cluster):
    workloads, nodes = cluster.ledger.workloads, cluster.ledger.node_infos
    name, node = rng.choice(sorted(workloads)), rng.choice(sorted(nodes))
    match rng.randrange(14):
        case 0:
            cluster.change_node(node, labels={"zone": rng.choice("abc")})
        case 1:
            cluster.change_node(node, access=rng.choice([Access.OPEN, Access.DRAINING]), unwatched=rng.random() < 0.2)
        case 2:
            cluster.change_node(node, access=Access.CLOSED, unwatched=False)
            for each in [each.name for each in workloads.values() if each.node == node]:
                cluster.put_on(each, None)
        case 3:
            cluster.change_node(node, access=Access.OPEN, unwatched=False, unfit={}, wavering=(), newly_fit=())
        case 4:
            cluster.change_node(node, memory=max(GIB, nodes[node].memory + rng.randint(-4, 4) * GIB))
        case 5:
            cluster.change_node(node, unfit={name: "it is sick"})
        case 6:
            cluster.change(name, memory=rng.randint(0, 9) * GIB, priority=rng.randint(0, 1))
        case 7 if len(workloads) > 2 and not workloads[name].replica:
            cluster.ledger.put(name, None)
        case 8:
            new = f"new{rng.randrange(1000)}"
            cluster.ledger.put(new, workload(new, None, rng.randint(0, 9), requires=(name,) * (rng.random() < 0.3)))
        case 9:
            cluster.put_on(name, None)
        case 10:
            cluster.ledger.tidy(as_it_is)
        case _:
            cluster.move(name, node)


def play(seed):
    rng = random.Random(seed)
    cluster = Cluster(some_problem(rng))
    cluster.plan()
    for _ in range(12):
        cluster.plan()
        disturb(rng, cluster)


@pytest.fixture
def solved(monkeypatch):
    """Counts the workloads that the ledger's solutions were given, by kind of solution."""
    counts, real = Counter(), verdict.Judged.__init__

    def counting(self, problem, *more, **options):
        counts[type(self).__name__] += len(problem.workloads)
        counts["with ballast"] += any(each.count for each in problem.ballast.values())
        real(self, problem, *more, **options)

    monkeypatch.setattr(verdict.Judged, "__init__", counting)
    return counts


def test_through_random_changes(solved):
    for seed in range(60):
        play(seed)
    assert solved["with ballast"] > 300


def test_a_ledger_that_overlooks_a_label_is_caught(monkeypatch):
    monkeypatch.setattr(ledger.Ledger, "_relabel", lambda *_: None)
    with pytest.raises(AssertionError):
        for seed in range(60):
            play(seed)


def full_cluster(**rules):
    small = [workload(f"small{number}", f"n{number % 2 + 2}", 1) for number in range(8)]
    nodes = [node_info(name, 8) for name in ("n1", "n2", "n3")]
    cluster = Cluster(problem(nodes, workload("one", "n1", 6), workload("two", None, 6), *small, **rules))
    cluster.plan()
    return cluster


def test_what_found_no_room_is_not_searched_for_again_after_a_move(solved):
    cluster = full_cluster(large=only("one two", "n1"))
    solved.clear()
    cluster.move("small0", "n3")
    assert "two" in cluster.plan().reasons and not solved["Judged"]


def test_one_stands_for_all_that_wait_and_are_alike(solved):
    cluster = full_cluster(large=only("one two", "n1"))
    for number in range(50):
        cluster.ledger.put(f"huge{number}", workload(f"huge{number}", None, 9, purpose=Purpose.RECOVER))
    cluster.plan()
    solved.clear()
    cluster.move("small0", "n3")
    assert len(cluster.plan().reasons) == 51 and solved["Partial"] < 10 and not solved["Judged"]


def test_but_it_is_once_something_has_shrunk_or_gone():
    cluster = full_cluster(large=only("one two", "n1"))
    cluster.move("small0", "n1")
    cluster.plan()
    cluster.change("one", memory=2 * GIB)
    assert cluster.plan().placement["two"] == "n1"


def test_an_operator_can_make_the_room_that_a_higher_priority_would_not():
    major, minor = workload("major", "n1", 3, priority=1), workload("minor", "n1", 3)
    nodes = [node_info("n1", 8), node_info("n2", 8)]
    cluster = Cluster(problem(nodes, major, minor, workload("new", None, 6), there=only("new", "n1")))
    assert cluster.plan().placement["new"] is None
    cluster.move("major", "n2")
    assert cluster.plan().placement["new"] == "n1"


def test_or_the_room_that_no_preference_would():
    sticky, free = workload("sticky", "n1", 3, failback=False), workload("free", "n1", 3)
    nodes = [node_info("n1", 8), node_info("n2", 16)]
    cluster = Cluster(problem(nodes, sticky, free, workload("keen", "n2", 6), near=prefer("keen", n1=1)))
    assert not cluster.plan().steps
    cluster.move("sticky", "n2")
    assert cluster.plan().placement["keen"] == "n1"


def test_a_crowded_part_is_not_sketched_with_ballast(monkeypatch):
    sketched, real = [], Sketch.__init__

    def noting(self, board, steps):
        sketched.append(dict(board.indexed.problem.ballast))
        real(self, board, steps)

    cluster = Cluster(full(nodes=14))
    cluster.plan()
    monkeypatch.setattr(Sketch, "__init__", noting)
    cluster.ledger.wake(sorted(cluster.ledger.workloads)[:50])
    cluster.ledger.put("large", workload("large", None, 8, priority=1))
    assert cluster.plan().placement["large"]
    assert sketched and not any(sketched)


def test_a_search_that_ran_out_of_steps_is_tried_again_after_its_own_steps(monkeypatch):
    residents = [workload("one", "n1", 3), workload("two", "n2", 3)]
    nodes = [node_info("n1", 8), node_info("n2", 8)]
    cluster = Cluster(problem(nodes, *residents, workload("large", None, 6), workload("small", None, 1)))
    with monkeypatch.context() as patch:
        patch.setattr(solver, "optimise", lambda *_: False)
        assert cluster.plan().reasons.keys() == {"large"}
    assert cluster.plan().placement["large"]
