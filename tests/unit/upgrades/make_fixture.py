"""Keeps what this version writes, for every later one to open: python -m tests.unit.upgrades.make_fixture

It runs the real daemons in the simulator until the store holds every kind of record. A released file is never redone.
"""

import json
from base64 import b64encode
from pathlib import Path

from hacore import __version__
from hacore.local.stamps import Stamp
from hacore.records import keys
from hacore.records.codec import encode, newest_format
from hacore.records.nodes import Sizes, Use
from hacore.store.base import Put
from hactl.sim.scenario.model import ScenarioStep
from halrm.agents.jobs import Job
from halrm.agents.ocf.agent import SinceStop
from halrm.agents.process.agent import Started
from tests.unit.simulated import HOSTS, Cluster

FOLDER = Path(__file__).parents[2] / "fixtures"
BACKUP = "/root/hacrm.backup"
CONFIG = """
[cluster]
scheduler = "dynamic"

[nodes.alpha]
labels = { zone = "a" }
fence = { agent = "fence_ipmilan", params = { ip = "192.0.2.101" }, secrets = { password = "/etc/hacrm/bmc.pw" } }

[resources]
db = { type = "process", command = ["serve", "db"], check = { tcp = "127.0.0.1:5432" }, max_restart = 0 }
web = { type = "systemd", unit = "nginx.service", after = ["db"] }
data = { type = "ocf", agent = "heartbeat:Filesystem", params = { device = "/dev/sdb" } }
vip = { type = "ip", address = "192.0.2.10/24" }
guest = { type = "vm", domain = "guest", memory = "1GiB" }
stuck = { type = "systemd", unit = "stuck.service" }

[rules]
site = { type = "stack", resources = ["data", "web"] }
near = { type = "node-affinity", resources = ["guest"], nodes = { alpha = 1 }, strict = false }
apart = { type = "resource-affinity", affinity = "negative", resources = ["db", "guest"], strict = false }

[groups.api]
instances = 1
max = 3
pools = { port = "8000-8009" }
members.app = { type = "process", command = ["serve", "{{port}}"] }
"""
SIM = 'faults.stuck.stop_fails = true\nrunning = { stuck = "beta" }'


def live_through_everything(cluster):
    cluster.boot()
    cluster.hactl("ignore stuck")
    cluster.do("store wipe", wait=20)
    for line in ("stop vip", "scale api 2", "node maintenance gamma on", "node maintenance delta on"):
        cluster.hactl(line)
    cluster.operator.edit(ScenarioStep(unset=("resources.stuck",)))
    cluster.do("crash db")
    cluster.hactl("forget stuck")
    cluster.hactl(f"backup {BACKUP}")
    cluster.do("clone gamma on", wait=8)
    cluster.do("power delta off", wait=1)
    cluster.hactl("node remove delta --force", wait=6)  # it may have been the manager
    # With the managers paused, what they would take away at once stays in the store.
    cluster.do(*(f"pause {host} hacrm" for host in HOSTS), wait=0)
    cluster.hactl("clear db", status=None, wait=5)
    cluster.do(*(f"resume {host} hacrm" for host in HOSTS), "store off", wait=6)


def add_what_only_real_agents_write(cluster):
    cluster.core.commit([], [Put(keys.SIZES + "alpha", encode(Sizes({"guest": Use(2.0, 2**30)})))])
    started = Started(Stamp("c" * 12, "d" * 12), "e" * 12, "boot", 100, 200, "/system.slice/db.scope")
    records = {"process/db": started, "job/data": Job("start", "boot", 101, 201, 7, True), "ocf/data": SinceStop.TRIED}
    cluster.files("alpha").update({f"/run/hacrm/agents/{name}": encode(each) for name, each in records.items()})


def as_text(values):
    def text(value):
        return value.decode() if value.isascii() else {"base64": b64encode(value).decode()}

    return {name: text(value) for name, value in sorted(values.items())}


def main():
    with Cluster(CONFIG, SIM, hosts=(*HOSTS, "delta")) as cluster:
        live_through_everything(cluster)
        add_what_only_real_agents_write(cluster)
        cluster.core.commit([], [Put(keys.CANARIES + "alpha", b"")])
        entries = cluster.core.entries
        kinds = {name: key for name, key in vars(keys).items() if name.isupper()}
        missing = [name for name, prefix in kinds.items() if not any(key.startswith(prefix) for key in entries)]
        assert not missing, f"nothing here makes the store hold {missing}"
        document = {
            "version": __version__,
            "format": newest_format(),
            "revision": cluster.core.revision,
            "revisions": {key: entry.revision for key, entry in sorted(entries.items())},
            "store": as_text({key: entry.value for key, entry in entries.items()}),
            "boots": {host: cluster.world.hosts[host].boot_id for host in HOSTS},
            "files": {host: as_text(cluster.files(host)) for host in HOSTS},
        }
    path = FOLDER / f"written-by-{__version__}.json"
    path.write_text(json.dumps(document, indent=1) + "\n")
    print(path)


if __name__ == "__main__":
    main()
