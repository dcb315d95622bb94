"""The records of clusters that are worth looking at."""

import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

from msgspec.structs import replace

from hacore.config.distribution import stored
from hacore.records import keys
from hacore.records.cluster import ConfigHead
from hacore.records.codec import decode, encode
from hacore.records.locks import Leader, Lock
from hacore.records.nodes import NodeRecord, NodeState
from hacore.records.resources import ResourceRecord, ResourceState, ShownStatus
from hactl.commands.placement.scenario_state import state_of
from hactl.sim.scenario.reader import parse_scenario
from tests.unit.simulated import Cluster

SHOP = """
[resources]
db = { type = "postgres", cluster = "15/main" }
db-address = { type = "ip", address = "192.0.2.20/24", beside = ["db/primary"] }
proxy = { type = "systemd", unit = "haproxy.service", replicas = "all" }
web = { type = "systemd", unit = "nginx.service", requires = ["db/primary"] }
web-address = { type = "ip", address = "192.0.2.10/24" }
mail = { type = "systemd", unit = "postfix.service", memory = "2GiB", priority = 5, retry_delay = "5m" }
wiki = { type = "vm", domain = "wiki" }
reports = { type = "process", command = ["report"], state = "stopped" }

[groups.api]
instances = 3
max = 6
pools = { port = "8001-8009" }
members.app = { type = "process", command = ["serve", "{{port}}"] }

[rules]
site = { type = "stack", resources = ["web", "web-address"] }
mail-hosts = { type = "node-affinity", resources = ["mail"], nodes = ["node2", "node3"], strict = true }
wiki-at-home = { type = "node-affinity", resources = ["wiki"], nodes = ["node3"], strict = false }
"""
SHOP_RUNS = """
[sim.running]
"db@node1" = "node1"
"db@node2" = "node2"
"db@node3" = "node3"
"db/primary" = "node1"
web = "node2"
web-address = "node2"
"""
NODES = ("node1", "node2", "node3")


def simulated(config, sim, hosts, *steps):
    """Returns the records after the start, and after each step: a wait, and the simulator's lines before it."""

    def run():
        now = time.time() - sum(wait for wait, *_ in steps) - 30
        with patch("hactl.sim.engine.clock.WALL_AT_START", now), Cluster(config, sim, hosts) as cluster:
            cluster.boot()
            for wait, *lines in [(15,), *steps]:
                for line in lines:
                    if line.startswith("hactl "):
                        cluster.hactl(line.removeprefix("hactl "))
                    else:
                        cluster.do(line, wait=0)
                cluster.do(wait=wait)
                yield {key: entry.value for key, entry in cluster.core.entries.items()}

    # The simulator needs a thread with no event loop.
    with ThreadPoolExecutor() as pool:
        return pool.submit(list, run()).result()


def shop(*steps):
    return simulated(SHOP, SHOP_RUNS, NODES, *steps)


def with_status(records, name, **changes):
    record = decode(records[keys.RESOURCES + name], ResourceRecord)
    return records | {keys.RESOURCES + name: encode(replace(record, status=replace(record.status, **changes)))}


def with_promise(records, node, seconds):
    lock = decode(records[keys.LOCKS + node], Lock)
    return records | {keys.LOCKS + node: encode(replace(lock, terms=replace(lock.terms, lock_timeout=seconds)))}


def large(nodes=64, resources=10_000):
    """node40 is silent, and the last resource is in error."""
    hosts = [f"node{number + 1}" for number in range(nodes)]
    places = {f"app-{number + 1}": hosts[number % nodes] for number in range(resources)}
    config = "[resources]\n" + "".join(f'{name} = {{ type = "systemd", unit = "{name}.service" }}\n' for name in places)
    running = "".join(f'{name} = "{node}"\n' for name, node in places.items())
    scenario = parse_scenario("large", f"{config}[sim]\nhosts = {hosts}\n[sim.running]\n{running}")
    state, texts = state_of(scenario), {"cluster.toml": config}
    packed, blob = stored.pack(texts, scenario.config), stored.blob_name(1, "large")
    records = {
        keys.CONFIG: ConfigHead(1, stored.digest_of_files(texts), blob, len(packed.files), len(packed.config)),
        keys.LEADER: Leader("node1", "large"),
    }
    for node in hosts:
        records |= {keys.NODES + node: state.nodes[node], keys.LOCKS + node: state.locks[node]}
        records |= {keys.ENROLMENTS + node: state.enrolments[node], keys.PROBE_ROUNDS + node: state.probe_rounds[node]}
    records[keys.NODES + "node40"] = NodeRecord(NodeState.UNKNOWN, "waiting for its promise")
    for name, node in places.items():
        status = ShownStatus(ResourceState.STARTED, node)
        if node == "node40":
            status = ShownStatus(ResourceState.FENCE, node, "node40 is silent")
        elif name == f"app-{resources}":
            status = ShownStatus(ResourceState.ERROR, node, "it has failed to stop")
        records[keys.RESOURCES + name] = replace(state.resources[name], status=status)
        records[f"{keys.ORDERS}{node}/{name}"] = state.orders[name][node]
        records[f"{keys.REPORTS}{node}/{name}"] = state.reports[name][node]
    chunks = {
        f"{keys.BLOBS}{blob}/{part}/{number:06d}": chunk
        for part, each in packed._asdict().items()
        for number, chunk in enumerate(each)
    }
    return chunks | {key: encode(record) for key, record in records.items()}
