"""Short ways to write a placement problem, and random ones."""

from msgspec.structs import replace

from hacore.config.model import Affinity, NodeAffinity, Overcommit, ResourceAffinity, Scheduler, Settings
from hacrm.placement.problem import Access, Grip, Item, Problem, Purpose, Site

GIB = 1 << 30


def site(name, memory=64, **more):
    return Site(name, **{"cpu": 32.0, "memory": memory * GIB, **more})


def draining(name, **more):
    return site(name, access=Access.DRAINING, why="is in maintenance", **more)


def closed(name, **more):
    return site(name, access=Access.CLOSED, why="is offline", **more)


def item(name, node=None, memory=0, **more):
    usual = {"grip": Grip.RUNNING, "purpose": Purpose.STAY} if node else {}
    return Item(name, **{"node": node, "memory": memory * GIB, **usual, **more})


def only(resources, nodes):
    return NodeAffinity(tuple(resources.split()), True, dict.fromkeys(nodes.split(), 0))


def prefer(resources, **nodes):
    return NodeAffinity(tuple(resources.split()), False, nodes)


def apart(resources, **more):
    return ResourceAffinity(tuple(resources.split()), Affinity.NEGATIVE, **more)


def together(resources, **more):
    return ResourceAffinity(tuple(resources.split()), Affinity.POSITIVE, **more)


def problem(sites, *items, settings=None, **rules):
    """`sites` is a list, or how many there are."""
    if isinstance(sites, int):
        sites = [site(f"n{number}") for number in range(1, sites + 1)]
    return Problem(tuple(sites), items, rules, settings or Settings())


def random_problem(rng, nodes=8, resources=20, wild=False):
    """Tight capacity and mixed rules. Only a `wild` one begins in breach, or has more than what runs and what waits."""
    names = [f"n{number}" for number in range(rng.randint(2, nodes))]
    items = [
        item(f"r{number:02}", memory=rng.choice([0, 1, 2, 2, 3, 4, 4, 6, 8]), cpu=rng.choice([0, 1, 2, 4]))
        for number in range(rng.randint(2, resources))
    ]
    share = sum(each.memory for each in items) / GIB / len(names) * rng.choice([0.9, 1.1, 1.2, 1.4, 2])
    sites = [
        site(name, max(4, round(share * rng.uniform(0.8, 1.2))), cpu=8.0, labels={"zone": rng.choice("abc")})
        for name in names
    ]
    settings = Settings(scheduler=rng.choice(list(Scheduler)), overcommit=Overcommit(rng.choice([None, None, 1.0])))
    rules = {f"rule{number}": _random_rule(rng, items, names) for number in range(rng.randint(0, len(items) // 2))}
    if rng.random() < 0.5:
        items = [replace(each, priority=rng.randint(0, 2)) for each in items]
    items = [_random_traits(rng, each, items, names) if wild else each for each in items]
    return Problem(tuple(sites), tuple(items), rules, settings)


def _random_rule(rng, items, nodes):
    members = " ".join(each.name for each in rng.sample(items, min(len(items), rng.choice([2, 2, 3]))))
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


def _random_traits(rng, each, items, nodes):
    def sometimes(value, usual=None):
        return value if rng.random() < 0.12 else usual

    node = rng.choice(nodes) if rng.random() < 0.7 else None
    earlier = [other.name for other in items if other.name < each.name] or ["missing"]
    return replace(
        each,
        node=node,
        grip=sometimes(rng.choice([Grip.PINNED, Grip.LINGERING]), Grip.RUNNING) if node else Grip.NONE,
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
        if each.grip in (Grip.PINNED, Grip.LINGERING):
            return each
        node = placement[each.name]
        return replace(each, node=node, grip=Grip.RUNNING if node else Grip.NONE, leaving=())

    return replace(problem, items=tuple(map(placed, problem.items)))


def without(problem, node):
    """The problem once that node is lost."""
    return replace(
        problem,
        sites=tuple(replace(each, access=Access.CLOSED) if each.name == node else each for each in problem.sites),
        items=tuple(
            replace(each, node=None, grip=Grip.NONE, purpose=Purpose.RECOVER) if each.node == node else each
            for each in problem.items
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
    items = [item(f"r{number}", home, sizes[number // nodes % len(sizes)]) for number, home in enumerate(homes)]
    used = dict.fromkeys(names, 0)
    for each in items:
        used[each.node] += each.memory // GIB
    return problem([site(name, int(used[name] * room)) for name in names], *items, **rules)
