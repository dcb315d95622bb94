"""A replicated service with a role and an address, running on the simulated cluster."""

from contextlib import contextmanager

from tests.unit.simulated import HOSTS, VIP, Cluster

KV = """
[resources.kv]
type = "systemd"
unit = "kv.service"
replicas = "all"

[resources.kv.primary]
promote = ["kvctl", "promote"]
demote = ["kvctl", "demote"]
is_primary = ["kvctl", "is-primary"]
position = ["kvctl", "position"]
follow = ["kvctl", "follow"]
"""
SERVICE = f'{KV}{VIP}beside = ["kv/primary"]\n'
PROXY = '[resources.proxy]\ntype = "systemd"\nunit = "haproxy.service"\nreplicas = "all"\n'
FRONT = f'{PROXY}{VIP}beside = ["proxy"]\n'


@contextmanager
def running(config=SERVICE, sim="", hosts=HOSTS, replicas=HOSTS):
    """The role and the address begin on alpha."""
    name = "kv" if "[resources.kv]" in config else "proxy"
    where = {f"{name}@{host}": host for host in replicas} | {"vip": "alpha"}
    where |= {"kv/primary": "alpha"} if name == "kv" else {}
    table = ", ".join(f'"{each}" = "{host}"' for each, host in where.items())
    with Cluster(config, f"running = {{ {table} }}\n{sim}", hosts) as cluster:
        cluster.boot()
        yield cluster


def node_of(cluster, name):
    (node,) = cluster.running().get(name) or [None]
    return node


def shown(cluster, name):
    status = cluster.status().resources[name]
    return f"{status.state}: {status.reason}"


def events(cluster):
    """Returns the world's lines about starts and stops, in order."""
    return [
        f"{line.text} on {line.source}" for line in cluster.world.history.lines if line.source in cluster.world.hosts
    ]
