"""Clusters of 16 to 32 nodes that are over 99% full once one is lost. The seed decides everything."""

import random
from math import ceil

from hacore.config.model import NodeAffinity, Overcommit, Settings
from hacrm.placement.model import Mobility, NodeInfo, Problem, Purpose, Workload
from hacrm.placement.whatif import with_lost
from hactl.sim.scenario.writer import to_toml
from tests.unit.hacrm.placement.build import apart, node_info, only, prefer, problem, together, workload
from tests.unit.simulated import Cluster

LOST = "n00"
MIB = 1 << 20
SPREADS = [  # Each draws a size in MiB.
    lambda rng: 1024 * rng.choice([1, 2, 2, 4, 4, 8, 8, 16, 32]),
    lambda rng: 1024 * rng.randint(1, 24),
    lambda rng: rng.randint(512, 16384),
    lambda rng: 512 * rng.randint(8, 20),
    lambda rng: 256 * min(160, ceil(rng.lognormvariate(2.7, 0.9))),
]


def puzzle(seed):
    return with_lost(before_the_loss(seed), [LOST])


def before_the_loss(seed):
    """Any twenty seeds in a row have each spread with and without a limit on cpu, and with and without rules."""
    rng = random.Random(seed)
    nodes = rng.choice([16, 24, 32])
    traits = {"spread": seed % 5, "cpu": seed % 2, "rules": seed // 2 % 2, "priorities": seed % 3 == 0}
    return packed(rng, nodes, nodes * rng.choice([8, 12, 16]), **traits)


def full(*more, nodes=20, **rules):
    """Each node has 44 GiB, and ten resources of 4 GiB."""
    residents = [workload(f"r{number:03}", f"n{number % nodes:02}", 4, priority=1) for number in range(nodes * 10)]
    return problem([node_info(f"n{number:02}", 44) for number in range(nodes)], *residents, *more, **rules)


def moved(problem, plan):
    return [each for each in problem.workloads if each.node not in (None, plan.placement[each.name])]


def packed(rng, nodes, resources, *, spread, cpu=False, rules=False, priorities=False, full=0.993):
    """Everything runs, evenly spread. Without one node, the memory is `full`, and the cpu 2% less so."""
    sizes = [(SPREADS[spread](rng), rng.choice([1, 1, 2, 2, 4, 8]) if cpu else 0) for _ in range(resources)]
    memory = ceil(sum(size for size, _ in sizes) / (nodes - 1) / full)
    cores = ceil(sum(size for _, size in sizes) / (nodes - 1) / (full - 0.02)) or 1
    homes = _spread_out(rng, sizes, nodes, memory, cores)
    names = [f"n{number:02}" for number in range(nodes)]
    workloads = [
        Workload(
            f"r{number:03}",
            Purpose.STAY,
            Mobility.RUNNING,
            names[home],
            memory=size[0] * MIB,
            cpu=size[1],
            priority=rng.choice([0, 0, 0, 1, 2]) if priorities else 0,
        )
        for number, (size, home) in enumerate(zip(sizes, homes, strict=True))
    ]
    return Problem(
        tuple(NodeInfo(name, cpu=cores, memory=memory * MIB) for name in names),
        tuple(workloads),
        _rules(rng, workloads, names) if rules else {},
        Settings(overcommit=Overcommit(1.0 if cpu else None)),
    )


def _spread_out(rng, sizes, nodes, memory, cores):
    """Deals them out, and then shifts and swaps at random until no node is overfull."""
    homes, loads = [], [[0, 0] for _ in range(nodes)]

    def add(number, node, sign):
        loads[node] = [load + sign * size for load, size in zip(loads[node], sizes[number], strict=True)]

    def excess(*some):
        return sum(max(0, loads[node][0] / memory - 1) + max(0, loads[node][1] / cores - 1) for node in some)

    def swap(one, other):
        for number, target in ((one, homes[other]), (other, homes[one])):
            add(number, homes[number], -1)
            add(number, target, 1)
            homes[number] = target

    for number in range(len(sizes)):
        homes.append(min(range(nodes), key=lambda node: loads[node][0] / memory + loads[node][1] / cores))
        add(number, homes[number], 1)
    for _ in range(200_000):
        one, other = rng.sample(range(len(sizes)), 2)
        if before := excess(homes[one], homes[other]):
            swap(one, other)
            if excess(homes[one], homes[other]) > before:
                swap(one, other)
            elif not excess(*range(nodes)):
                break
        elif not excess(*range(nodes)):
            break
    assert not excess(*range(nodes))
    return homes


def _rules(rng, workloads, nodes):
    """About 10% each are in pairs, in apart triples, kept to half of the nodes, and on a node that they prefer."""
    rules, left = {}, rng.sample(workloads, len(workloads))

    def take(suits):
        return left.pop(next(index for index, each in enumerate(left) if suits(each)))

    for number in range(len(workloads) // 20):
        first = left.pop()
        rules[f"pair{number}"] = together(f"{first.name} {take(lambda each, at=first.node: each.node == at).name}")
    for number in range(len(workloads) // 30):
        triple = {}
        for _ in range(3):
            member = take(lambda each, taken=triple: each.node not in taken)
            triple[member.node] = member.name
        rules[f"triple{number}"] = apart(" ".join(triple.values()))
    for number in range(len(workloads) // 10):
        kept, fond = left.pop(), left.pop()
        rules[f"half{number}"] = only(kept.name, " ".join([kept.node, *rng.sample(nodes, len(nodes) // 2)]))
        rules[f"near{number}"] = prefer(fond.name, **{fond.node: 1})
    return rules


def simulated(problem):
    """A simulated cluster in which all of it runs. Only the last two nodes may be the manager."""

    def table(rule):
        if isinstance(rule, NodeAffinity):
            return {"type": "node-affinity", "resources": rule.resources, "nodes": rule.nodes, "strict": rule.strict}
        return {"type": "resource-affinity", "resources": rule.resources, "affinity": rule.affinity.value}

    def sizes(each):
        return {"memory": f"{each.memory // MIB}MiB"} | ({"cpu": each.cpu} if each.cpu else {})

    nodes = {each.name: sizes(each) for each in problem.node_infos}
    for name in sorted(nodes)[-2:]:
        nodes[name]["labels"] = {"manager": ""}
    config = {
        "cluster": {"managers": "manager"} | ({"overcommit": {"cpu": 1.0}} if problem.settings.overcommit.cpu else {}),
        "nodes": nodes,
        "resources": {
            each.name: {"type": "process", "command": ["serve", each.name], "priority": each.priority, **sizes(each)}
            for each in problem.workloads
        },
        "rules": {name: table(rule) for name, rule in problem.rules.items()},
    }
    running = to_toml({"running": {each.name: each.node for each in problem.workloads}})
    return Cluster(to_toml(config), running.replace("[running]", "[sim.running]"), list(nodes))
