"""Short ways to write a placement problem, and random ones."""

from msgspec.structs import replace

from hacore.config.model import Affinity, NodeAffinity, Overcommit, ResourceAffinity, Scheduler, Settings
from hacrm.placement.model import Access, Mobility, NodeInfo, Problem, Purpose, Workload

GIB = 1 << 30


def node_info(name, memory=64, **more):
    return NodeInfo(name, **{"cpu": 32.0, "memory": memory * GIB, **more})


def draining(name, **more):
    return node_info(name, access=Access.DRAINING, why="is in maintenance", **more)


def closed(name, **more):
    return node_info(name, access=Access.CLOSED, why="is offline", **more)


def workload(name, node=None, memory=0, **more):
    usual = {"mobility": Mobility.RUNNING, "purpose": Purpose.STAY} if node else {}
    return Workload(name, **{"node": node, "memory": memory * GIB, **usual, **more})


def only(resources, nodes):
    return NodeAffinity(tuple(resources.split()), True, dict.fromkeys(nodes.split(), 0))


def prefer(resources, **nodes):
    return NodeAffinity(tuple(resources.split()), False, nodes)


def apart(resources, **more):
    return ResourceAffinity(tuple(resources.split()), Affinity.NEGATIVE, **more)


def together(resources, **more):
    return ResourceAffinity(tuple(resources.split()), Affinity.POSITIVE, **more)


def problem(node_infos, *workloads, settings=None, **rules):
    """`node_infos` is a list of nodes, or how many there are."""
    if isinstance(node_infos, int):
        node_infos = [node_info(f"n{number}") for number in range(1, node_infos + 1)]
    return Problem(tuple(node_infos), workloads, rules, settings or Settings())


def random_problem(rng, nodes=8, resources=20, wild=False):
    """Tight capacity and mixed rules. Only a `wild` one begins in breach, or has more than what runs and what waits."""
    names = [f"n{number}" for number in range(rng.randint(2, nodes))]
    workloads = [
        workload(f"r{number:02}", memory=rng.choice([0, 1, 2, 2, 3, 4, 4, 6, 8]), cpu=rng.choice([0, 1, 2, 4]))
        for number in range(rng.randint(2, resources))
    ]
    share = sum(each.memory for each in workloads) / GIB / len(names) * rng.choice([0.9, 1.1, 1.2, 1.4, 2])
    node_infos = [
        node_info(name, max(4, round(share * rng.uniform(0.8, 1.2))), cpu=8.0, labels={"zone": rng.choice("abc")})
        for name in names
    ]
    settings = Settings(scheduler=rng.choice(list(Scheduler)), overcommit=Overcommit(rng.choice([None, None, 1.0])))
    rules = {
        f"rule{number}": _random_rule(rng, workloads, names) for number in range(rng.randint(0, len(workloads) // 2))
    }
    if rng.random() < 0.5:
        workloads = [replace(each, priority=rng.randint(0, 2)) for each in workloads]
    workloads = [_random_traits(rng, each, workloads, names) if wild else each for each in workloads]
    node_infos = [_random_sickness(rng, each, workloads) if wild else each for each in node_infos]
    return Problem(tuple(node_infos), tuple(workloads), rules, settings)


def _random_sickness(rng, node, workloads):
    def some():
        return tuple(each.name for each in workloads if rng.random() < 0.06)

    return replace(node, unfit=dict.fromkeys(some(), "it is sick"), wavering=some(), newly_fit=some())


def _random_rule(rng, workloads, nodes):
    members = " ".join(each.name for each in rng.sample(workloads, min(len(workloads), rng.choice([2, 2, 3]))))
    some = rng.sample(nodes, rng.randint(1, len(nodes)))
    topology = rng.choice([None, None, None, "zone"])
    strict = rng.random() < 0.75
    return rng.choice(
        [
            only(members.split()[0], " ".join(some)),
            prefer(members.split()[0], **{name: rng.randint(0, 2) for name in some[:2]}),
            apart(members, strict=strict, topology=topology),
            apart(members, strict=strict),
            together(members, strict=strict, topology=topology),
        ]
    )


def _random_traits(rng, each, workloads, nodes):
    def sometimes(value, usual=None):
        return value if rng.random() < 0.12 else usual

    node = rng.choice(nodes) if rng.random() < 0.7 else None
    earlier = [other.name for other in workloads if other.name < each.name] or ["missing"]
    return replace(
        each,
        node=node,
        mobility=sometimes(rng.choice([Mobility.PINNED, Mobility.LINGERING]), Mobility.RUNNING)
        if node
        else Mobility.NONE,
        live=rng.random() < 0.5,
        failback=sometimes(False, True),
        requires=sometimes((rng.choice(earlier),), ()),
        last=sometimes(rng.choice(nodes)),
        home=sometimes(rng.choice(nodes)),
        avoid=sometimes((rng.choice(nodes),), ()),
    )


def running(problem, placement):
    """The problem once everything is where `placement` says."""

    def placed(each):
        if each.mobility in (Mobility.PINNED, Mobility.LINGERING):
            return each
        node = placement[each.name]
        return replace(each, node=node, mobility=Mobility.RUNNING if node else Mobility.NONE, leaving=())

    return replace(problem, workloads=tuple(map(placed, problem.workloads)))


def without(problem, node):
    """The problem once that node is lost."""
    return replace(
        problem,
        node_infos=tuple(
            replace(each, access=Access.CLOSED) if each.name == node else each for each in problem.node_infos
        ),
        workloads=tuple(
            replace(each, node=None, mobility=Mobility.NONE, purpose=Purpose.RECOVER) if each.node == node else each
            for each in problem.workloads
        ),
    )


def large_problem(nodes, resources, room=2.0, sizes=(1,)):
    """10% in pairs, 10% in apart triples, 20% with a preferred node. All of it runs where it should."""
    names = [f"n{number:03}" for number in range(nodes)]
    homes = [names[number % nodes] for number in range(resources)]
    tenth, rules = resources // 10, {}
    for first in range(0, tenth - 1, 2):
        homes[first] = homes[first + 1] = names[first // 2 % nodes]
        rules[f"pair{first}"] = together(f"r{first} r{first + 1}")
    for first in range(tenth, 2 * tenth - 2, 3):
        rules[f"triple{first}"] = apart(f"r{first} r{first + 1} r{first + 2}")
    for number in range(2 * tenth, 4 * tenth):
        rules[f"near{number}"] = prefer(f"r{number}", **{homes[number]: 1})
    workloads = [workload(f"r{number}", home, sizes[number // nodes % len(sizes)]) for number, home in enumerate(homes)]
    used = dict.fromkeys(names, 0)
    for each in workloads:
        used[each.node] += each.memory // GIB
    return problem([node_info(name, int(used[name] * room)) for name in names], *workloads, **rules)
