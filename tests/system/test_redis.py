"""Real Redis under Debian's `redis` agent, on lab hosts. It needs root, since the agent changes to the user `redis`."""

import shutil
import signal
from pathlib import Path

import pytest

from hacore.records.resources import ResourceState
from tests.lab.host import DAEMONS, wait_until
from tests.lab.lab import SHORT
from tests.lab.network import run

CONFIG = """
[resources.kv]
type = "ocf"
agent = "heartbeat:redis"
params = {{ config = "{config}" }}
replicas = "all"
primary = true
check = {{ interval = "2s" }}
"""
# Debian's own settings, but for the two that keep other hosts out.
REDIS_CONF = "include /etc/redis/redis.conf\nbind 0.0.0.0\nprotected-mode no\n"


class Redis:
    def __init__(self, lab):
        self.lab, self.keys = lab, 0
        lab.folder.chmod(0o755)
        (lab.folder / "redis.conf").write_text(REDIS_CONF)
        (lab.folder / "hosts").write_text("".join(f"{host.address} {host.name}\n" for host in lab.hosts))
        run("mount", "--bind", lab.folder / "hosts", "/etc/hosts")
        lab.start(CONFIG.format(config=lab.folder / "redis.conf"), before_daemons=self._mount)

    def _mount(self, host):
        for inside in ("/var/lib/redis", "/var/log/redis"):
            own = host.folder / inside.replace("/", "-")
            own.mkdir(exist_ok=True)
            shutil.chown(own, "redis")
            host.run("mount", "--bind", own, inside, check=True)

    def boot(self, host):
        host.power_on(services=["etcd"])
        self._mount(host)
        for daemon in DAEMONS:
            host.start(daemon)

    def wipe(self, host):
        Path(host.folder / "-var-lib-redis/dump.rdb").unlink(missing_ok=True)

    def kill(self, host):
        pid = host.path("/run/redis/redis-server.pid").read_text().strip()
        host.note("kill redis")
        host.run("kill", "-KILL", pid, check=True)

    def ask(self, host, *command):
        return host.run("redis-cli", *command).stdout.strip()

    def info(self, host):
        return dict(line.partition(":")[::2] for line in self.ask(host, "info", "replication").splitlines())

    def settled(self, hosts=None):
        """Waits until one of these hosts is the primary, and the others follow it. No key may be lost by then."""
        hosts = hosts or self.lab.hosts

        def primary(state):
            names = ["kv/primary", *(f"kv@{host.name}" for host in hosts)]
            if any(
                name not in state.resources or state.resources[name].status.state is not ResourceState.STARTED
                for name in names
            ):
                return None
            node = state.resources["kv/primary"].status.node
            infos = {host.name: self.info(host) for host in hosts}
            leads = infos.pop(node, {}).get("role") == "master"
            links = {(info.get("master_host"), info.get("master_link_status")) for info in infos.values()}
            return leads and links == {(node, "up")} and self.lab[node]

        found = self.lab.until(primary, f"a primary that {hosts} follow")
        assert [self.ask(host, "dbsize") for host in hosts] == [str(self.keys)] * len(hosts)
        self.keys += 1
        assert self.ask(found, "set", f"key{self.keys}", "value") == "OK"
        wait_until(lambda: all(self.ask(host, "exists", f"key{self.keys}") == "1" for host in hosts), "the new key")
        return found


def test_it_fails_over_when_a_host_dies_and_can_be_moved_back(lab):
    lab = lab()
    redis = Redis(lab)
    old = redis.settled()
    old.power_off()
    new = redis.settled(lab.others(old))
    redis.boot(old)
    assert redis.settled() is new
    new.hactl("move", "kv/primary", old.name)
    assert redis.settled() is old
    assert lab.resets() == []


def test_maintenance_moves_the_role_and_does_not_bring_it_back(lab):
    lab = lab()
    redis = Redis(lab)
    old = redis.settled()
    old.hactl("node", "maintenance", old.name, "on")
    new = redis.settled(lab.others(old))
    assert redis.ask(old, "ping") == ""
    old.hactl("node", "maintenance", old.name, "off")
    assert redis.settled() is new
    assert lab.resets() == []


@pytest.mark.parametrize("fault", ["killed", "rebooted"])
def test_a_primary_that_restarts_empty_wipes_no_replica(lab, fault):
    lab = lab()
    redis = Redis(lab)
    for _ in range(2):
        old = redis.settled()
        redis.wipe(old)
        if fault == "killed":
            redis.kill(old)
        else:
            old.power_off()
            redis.boot(old)
        lab.until(
            lambda state, old=old: state.resources["kv/primary"].status.node not in (None, old.name), "a failover"
        )
    redis.settled()


def test_faults_that_come_and_go(lab):
    # The agent's demotion pauses Redis for two seconds, and three daemons that start at once take longer.
    lab = lab(timings=SHORT._replace(lock_timeout=10, stop_grace=8))
    redis = Redis(lab)
    first = redis.settled()
    replica = lab.others(first)[0]
    redis.kill(replica)
    for host in lab.hosts:
        host.signal("halrm", signal.SIGKILL)
    lab.manager().signal("hacrm", signal.SIGKILL)
    assert redis.settled() is first

    lab.isolate(first)
    second = redis.settled(lab.others(first))
    assert redis.info(first)["role"] == "slave"
    lab.network.heal()
    assert redis.settled() is second
    assert lab.resets() == []
