"""A lab of two hosts with no witness. Each has a BMC, and its `hacrm` runs its etcd member through `systemctl`."""

import os
import shlex
import sys
import threading
from contextlib import suppress
from pathlib import Path

import tomli_w

from hacore.config.node import StoreConfig
from hacore.local.two_hosts import FILE, MemberRecord, Session
from hacore.records.codec import decode
from hacore.records.two_hosts import Stage
from hacore.store.etcd import EtcdStore, wire
from hacore.store.etcd.gateway import Failed
from hacore.store.etcd.members import call
from tests.lab import etcd_unit
from tests.lab.bmc import PASSWORD, Bmc
from tests.lab.host import PATIENCE, Host, wait_until
from tests.lab.lab import SHORT, Lab

STAND_IN = [sys.executable, "-I", "-S", etcd_unit.__file__]


class FencedHost(Host):
    """Its BMC switches it from another thread than the test's."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.power = threading.RLock()
        self.bmc = None
        self.etcd_data = self.folder / "etcd"

    def power_on(self, services=None):
        with self.power:
            super().power_on(services)

    def power_off(self):
        with self.power:
            return super().power_off()

    def record(self):
        """What its disk says of its member."""
        with suppress(FileNotFoundError):
            return decode((self.folder / "state" / FILE).read_bytes(), MemberRecord)
        return MemberRecord()

    def session(self):
        """What its hacrm has learnt in this boot, or None."""
        with self.power, suppress(FileNotFoundError):
            return decode(self.path(f"/run/hacrm/{FILE}").read_bytes(), Session) if self.on else None
        return None

    def systemctl(self, *arguments):
        """Acts on its etcd member, and returns the exit status. `pid("etcd")` and `signal("etcd", ...)` work too."""
        return self.run("systemctl", *arguments, etcd_unit.UNIT).returncode

    def shut_down(self, target="poweroff"):
        """Stops everything in systemd's order, with the daemons knowing why, and leaves the host off."""
        self.path(etcd_unit.JOBS).write_text(f"1 {target}.target start waiting\n")
        for daemon in ("halrm", "hacrm"):
            self.stop(daemon)
        self.systemctl("stop")
        return self.power_off()


class TwoHostLab(Lab):
    """The harness reads through whichever member answers a linearizable read, which one that was dropped cannot."""

    host_class = FencedHost

    def __init__(self, *, ipmi=False, boot_time=0.5, etcd_settings=None, timings=SHORT, **options):
        """`ipmi` picks Debian's fence_ipmilan over the instant agent. `etcd_settings` go into each host's etcd.env."""
        self._etcd_settings = etcd_settings or {}
        super().__init__(2, 2, timings=timings, peers=True, **options)
        self.password_file = self.folder / "bmc.password"
        self.password_file.write_text(PASSWORD)
        self.password_file.chmod(0o600)
        systemctl = self.folder / "bin/systemctl"
        systemctl.parent.mkdir()
        systemctl.write_text(f'#!/bin/sh\nexec {shlex.join(STAND_IN)} systemctl "$@"\n')
        systemctl.chmod(0o755)
        for number, host in enumerate(self.hosts, 1):
            host.environment["PATH"] = f"{systemctl.parent}:{os.environ['PATH']}"
            daemons = {daemon: ["env", "INVOCATION_ID=lab", daemon] for daemon in ("hacrm", "halrm")}
            host.services = {"systemd": host.services["etcd"], **daemons}
            host.bmc = Bmc(host, number, boot_time, ipmi)

    def __exit__(self, *failure):
        for host in self.hosts:
            host.bmc.close()
        super().__exit__(*failure)
        assert [error for host in self.hosts for error in host.bmc.errors] == []

    def other(self, host):
        return self.others(host)[0]

    def devices(self, hosts=None, **keys):
        """Their fence devices, for cluster.toml. `keys` are further keys of `fence`, such as action="off"."""
        fences = {host.name: host.bmc.device(self.password_file) | keys for host in hosts or self.hosts}
        return tomli_w.dumps({"nodes": {name: {"fence": fence} for name, fence in fences.items()}})

    def start(self, text="", settings="", before_daemons=lambda host: None, devices=True):
        """Boot both hosts with this cluster.toml and their fence devices, and wait until the cluster is whole."""
        self.write_config(f"{self.devices() if devices else ''}\n{text}", f"join_wait = 2\n{settings}")
        for host in self.hosts:
            host.power_on(services=[name for name in host.services if name not in ("hacrm", "halrm")])
            before_daemons(host)
        for host in self.hosts:
            host.start("hacrm")
        # If a node came before the config, the manager would wait for the default `join_wait`.
        self.until(lambda state: state.head, "the config")
        for host in self.hosts:
            host.start("halrm")
        self.whole()

    def whole(self, timeout=PATIENCE):
        """Wait until etcd has two voters that both serve, and both hosts are armed and online in their present boot."""

        def is_back(state, host):
            record, session, lock = host.record(), host.session(), state.locks.get(host.name)
            armed = session and record.stage is Stage.PAIRED and session.armed == record.pairing
            return armed and lock and lock.boot == session.boot and self.voters(host) == 2

        self.until(lambda state: all(is_back(state, host) for host in self.hosts), "a whole pair", timeout)
        self.online(*self.hosts)

    def voters(self, host):
        """How many voters this host's member knows of, or 0 if it does not serve."""

        async def count(store):
            url = self.endpoint(host)
            try:
                await store.client.endpoints.probe(url, 2)
                reply = await call(store.client, url, "cluster/member/list", {}, wire.MembersReply, 2)
            except Failed:
                return 0
            return sum(not member.learner for member in reply.members)

        return self.with_store(count) if host.on else 0

    def serving(self):
        """Wait for a host whose member serves, and return it."""
        return wait_until(lambda: next(filter(self.voters, self.hosts), None), "a member that serves", every=0.2)

    def status(self, host=None):
        return super().status(host or self.serving())

    def endpoint(self, host):
        return f"{self._scheme}://{host.address}:2379"

    def store_of(self, host):
        """A client of that host's member alone, like its daemons'. Close it."""
        config = self.store_config
        return EtcdStore(StoreConfig((self.endpoint(host),), config.ca, config.cert, config.key), own_member=True)

    def story(self):
        logs = [(host, host.folder / "systemd.log") for host in self.hosts]
        ends = [(host, _last_lines(log)) for host, log in logs if log.exists()]
        return "\n".join([*(f"{host} etcd: {line[:400]}" for host, lines in ends for line in lines), super().story()])

    def _node_toml(self, host, store, peers, more):
        """It keeps [watchdog], though no daemon reads that here, so that nothing could ever open a real one."""
        other = self.other(host)
        own = StoreConfig((self.endpoint(host),), store.ca, store.cert, store.key)
        table = {"other": other.name, "address": f"{other.address}:7946", "etcd_data": str(host.etcd_data)}
        return super()._node_toml(host, own, peers, more) + tomli_w.dumps({"two_hosts": table})

    def _etcd_command(self, host, store):
        """Writes the host's etcd.env with the flags of other labs, and returns the command of the unit's stand-in."""
        flags = dict([*flag[2:].split("=", 1), "true"][:2] for flag in super()._etcd_command(host, store)[1:])
        settings = {f"ETCD_{name.upper().replace('-', '_')}": value for name, value in flags.items()}
        del settings["ETCD_DATA_DIR"], settings["ETCD_INITIAL_CLUSTER"]
        settings |= {"ETCD_SNAPSHOT_COUNT": 10000, "ETCD_LOGGER": "zap", "ETCD_LOG_LEVEL": "error"}
        lines = [f"{name}={value}\n" for name, value in (settings | self._etcd_settings).items()]
        (host.etc / "etcd.env").write_text("".join(lines))
        return [*STAND_IN, "serve", host.etc / "etcd.env", Path("/run/hacrm/etcd.env")]


def _last_lines(log):
    return [line for line in log.read_text(errors="replace").splitlines() if "pkg/flags" not in line][-15:]
