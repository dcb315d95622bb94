"""Patroni on lab hosts, with the lab's etcd and synchronous replication.

Its quorum mode is closer to what hacrm sets up, but slower: after a promotion, commits wait two seconds for a standby.
"""

import json
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from tests.bench.ours import ELECTION
from tests.lab.host import DAEMONS, wait_until
from tests.lab.lab import DEFAULT, Lab
from tests.lab.postgres import APPLICATION, AS_POSTGRES, BIN, VERSION, Postgres, Writer

VENV = Path(__file__).parents[2] / "build/patroni"
MOUNTED = "/run/patroni"  # The user postgres may have no way into the folder that holds the checkout.
LOG = "/var/log/postgresql/patroni.log"
DEFAULTS = {"ttl": 30, "loop_wait": 10, "retry_timeout": 10}
SMALLEST = {"ttl": 20, "loop_wait": 1, "retry_timeout": 3}


class Patroni:
    def __init__(self, timings):
        assert VENV.exists(), f"{VENV} is missing: `make bench ROWS=postgres` installs it"
        self.lab = Lab(timings=DEFAULT._replace(election=ELECTION))
        self.postgres = Postgres(self.lab, data_on=[])
        self._timings = timings
        for host in self.lab.hosts:
            for daemon in DAEMONS:
                del host.services[daemon]
            (host.etc / "patroni.yml").write_text(json.dumps(self._config(host)))
            host.services["patroni"] = [
                *AS_POSTGRES,
                f"{MOUNTED}/bin/python",
                "-m",
                "patroni",
                host.etc / "patroni.yml",
            ]

    def _config(self, host):
        cluster = self._timings | {"synchronous_mode": True, "postgresql": {"use_pg_rewind": True}}
        network = "192.0.2.0/24 scram-sha-256"
        return {
            "scope": "bench",
            "name": host.name,
            "log": {"dir": str(Path(LOG).parent)},
            "restapi": {"listen": f"{host.address}:8008", "connect_address": f"{host.address}:8008"},
            "etcd3": {"hosts": [f"{member.address}:2379" for member in self.lab.members]},
            "watchdog": {"mode": "off"},  # The lab's hosts must never open this machine's device.
            "bootstrap": {"dcs": cluster},
            "postgresql": {
                "listen": "0.0.0.0:5432",
                "connect_address": f"{host.address}:5432",
                "data_dir": f"/var/lib/postgresql/{VERSION}/main",
                "bin_dir": str(BIN),
                "pgpass": "/var/lib/postgresql/pgpass",
                "use_unix_socket": True,
                "use_unix_socket_repl": True,
                "parameters": {"unix_socket_directories": "/run/postgresql"},
                "basebackup": {"checkpoint": "fast"},
                "pg_hba": [
                    *(f"local {database} all trust" for database in ("all", "replication")),
                    *(f"host {database} all {network}" for database in ("all", "replication")),
                ],
                "authentication": {
                    "superuser": {"username": "postgres", "password": "postgres"},
                    "replication": {"username": "replicator", "password": "replicator"},
                },
            },
        }

    def start(self):
        first, *others = self.lab.hosts
        for host in self.lab.hosts:
            self._power_on(host)
        self.lab.until(lambda _: True, "etcd")
        first.start("patroni")
        wait_until(lambda: self._members(first).get(first.name, {}).get("role") == "leader", "Patroni to bootstrap")
        self.postgres.sql(self.postgres.primary(), APPLICATION.replace("\n", ";"))
        for host in others:
            host.start("patroni")

    def writer(self):
        """There is no floating address, so the client waits at every host, logged in, and asks each every 10 ms."""
        return Writer([host.address for host in self.lab.hosts])

    def settle(self):
        def primary():
            members = self._members(self.lab.hosts[0])
            leaders = [name for name, member in members.items() if member["role"] == "leader"]
            standbys = {host.name for host in self.lab.hosts} - set(leaders)
            if len(leaders) == 1 and self._synchronous(members):
                return self.postgres.streaming(self.lab[leaders[0]]) == standbys and self.lab[leaders[0]]
            return None

        return wait_until(primary, "Patroni to have a leader and a synchronous standby", every=0.3)

    def victim(self):
        """The primary, which does not lead etcd."""
        primary = self.settle()
        self.lab.lead_etcd(self.lab.others(primary)[0])
        return primary

    def pause(self, host, phase):
        """Wait until this part of its loop has passed. Each round ends with a line in the log."""
        period = self._timings["loop_wait"]
        time.sleep((self.postgres.disk(host, LOG).stat().st_mtime + phase * period - time.time()) % period)

    def cut_power(self, host):
        host.power_off()

    def revive(self, host):
        self._power_on(host)
        host.start("patroni")

    def switch(self, old):
        candidate = self._synchronous(self._members(old))
        answer = _call(old, "POST", "/switchover", {"leader": old.name, "candidate": candidate})
        assert "Successfully" in answer, answer

    def _power_on(self, host):
        host.power_on(services=["etcd"])
        self.postgres.prepare(host)
        host.run("mount", "--bind", "--mkdir", VENV, MOUNTED, check=True)

    def _synchronous(self, members):
        return next((name for name, member in members.items() if member["role"] == "sync_standby"), None)

    def _members(self, host):
        with suppress(OSError, HTTPException, ValueError, KeyError):
            return {member["name"]: member for member in json.loads(_call(host, "GET", "/cluster"))["members"]}
        return {}


def _call(host, method, path, body=None):
    with closing(HTTPConnection(host.address, 8008, timeout=60)) as connection:
        connection.request(method, path, body and json.dumps(body))
        return connection.getresponse().read().decode()
