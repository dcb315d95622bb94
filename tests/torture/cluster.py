"""The tortured cluster's config: 50 resources under mixed rules, in versions that differ in every other way."""

import json
import random
import sys
import tomllib
from pathlib import Path

from tests.lab.lab import Timings

TIMINGS = Timings(lock_timeout=4, stop_grace=1, watchdog=2, election=0.5)
INTERVAL = 0.1  # between a witness's timestamps

ZONES = "aabbc"  # of the nodes
SERVICES = [f"s{number:02}" for number in range(46)]
INSTANCES = 4  # at the least, and under any indexes: a scale-in takes the unhealthy first
STUBBORN = SERVICES[43:]  # they ignore SIGTERM

# Strict in every version, so that the checker can hold the cluster to them.
APART = [SERVICES[0:3], SERVICES[3:5], SERVICES[5:7]]
CONFINED = {"s07": ["node1", "node2"], "s08": ["node3", "node4", "node5"], "s00": ["node1", "node3", "node5"]}

GUESTS = ["g0", "g1", "g2"]
REPLICATED, ROLE, ADDRESS = "kv", "kv/primary", "kv-address"
PROGRAMS = Path(__file__).with_name("services")


def text(witness, version):
    rng = random.Random(version)
    tables = [
        f"[cluster]\nlock_timeout = {TIMINGS.lock_timeout + rng.choice([0, 0, 1])}\nstop_grace = {TIMINGS.stop_grace}",
        f'join_wait = 2\nshutdown_timeout = 10\nshutdown_policy = "{rng.choice(["migrate", "failover"])}"',
        *(f'[nodes.node{number}]\nlabels = {{ zone = "{zone}" }}' for number, zone in enumerate(ZONES, 1)),
        *_resources(witness, rng),
        *_rules(rng),
        f"[groups.api]\ninstances = {INSTANCES}\nmin = {INSTANCES}\nmax = {INSTANCES + 2}",
        f'[groups.api.members.app]\ntype = "process"\ncommand = {witness.command(interval=INTERVAL)}',
        "max_restart = 1000",
    ]
    return "\n".join(tables) + "\n"


def guests():
    keys = 'type = "vm"\nmax_restart = 1000\nstop_timeout = 2'
    return "".join(
        f'[resources.{name}]\n{keys}\ndomain = "{name}"\nxml = "<domain><name>{name}</name></domain>"\n'
        for name in GUESTS
    )


def replicas(witness):
    """With a witness in place of an address, since an address writes no timestamps."""
    command = [sys.executable, "-IS", str(PROGRAMS / "replica.py"), str(witness.path.parent), str(INTERVAL)]
    verbs = ["promote", "demote", "is_primary", "position", "follow"]
    tables = [
        f'[resources.{REPLICATED}]\ntype = "process"\ncommand = {json.dumps(command)}\nreplicas = "all"',
        "max_restart = 1000\nstop_timeout = 2\n[resources.kv.primary]",
        *(f"{verb} = {json.dumps([str(PROGRAMS / 'role'), verb.replace('_', '-')])}" for verb in verbs),
        witness.resource(ADDRESS, interval=INTERVAL),
        f'beside = ["{ROLE}"]\nmax_restart = 1000\nstop_timeout = 2',
    ]
    return "\n".join(tables) + "\n"


def outline(config):
    """What the check of outages needs to know of one version: its rules, and how each resource runs."""
    tables = tomllib.loads(config)
    return {"rules": list(tables["rules"].values()), "env": {n: r.get("env") for n, r in tables["resources"].items()}}


def _resources(witness, rng):
    redefined = rng.sample(SERVICES, 2)
    for name in [*SERVICES, *rng.sample(["extra1", "extra2", "extra3"], rng.randrange(3))]:
        yield witness.resource(name, *["stubborn"] * (name in STUBBORN), interval=INTERVAL)
        yield f"max_restart = 1000\nstop_timeout = 2\npriority = {rng.randrange(3)}"
        if name in redefined:
            yield 'env = { REDEFINED = "yes" }'
        if name in ("s21", "s22"):
            yield f'{"requires" if name == "s21" else "after"} = ["s20"]'


def _rules(rng):
    rules = [
        *(_affinity("negative", names, strict=True) for names in APART),
        *(_nodes([name], nodes=nodes, strict=True) for name, nodes in CONFINED.items()),
        {"type": "stack", "resources": SERVICES[10:13]},
        {"type": "stack", "resources": SERVICES[13:15]},
        _affinity("positive", SERVICES[15:18], strict=True),
        _affinity("negative", SERVICES[18:20], strict=True, topology="zone"),
        _affinity("negative", SERVICES[23:27], strict=False),
        _affinity("positive", SERVICES[27:29], strict=False),
        _nodes(SERVICES[29:32], selector="zone in (a,b)", strict=True),
        _nodes(SERVICES[32:36], nodes=[f"node{rng.randint(1, 5)}"], strict=False),
    ]
    for number, rule in enumerate(rules):
        yield f"[rules.rule{number}]"
        yield from (f"{key} = {json.dumps(value)}" for key, value in rule.items())


def _affinity(affinity, resources, **more):
    return {"type": "resource-affinity", "affinity": affinity, "resources": resources, **more}


def _nodes(resources, **more):
    return {"type": "node-affinity", "resources": resources, **more}
