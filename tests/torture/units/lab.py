"""Three nspawn hosts that run what users run, and whose power, CPU and cables a torturer can work."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.system import bmc, guests, units
from tests.system.cluster import Cluster, join, seat
from tests.system.image import add_packages
from tests.system.nspawn import CHECKOUT, CLIENT, Host, Lab
from tests.torture.units.stream import LOCK_TIMEOUT, NODES, STOP_GRACE

EXAMPLES = CHECKOUT / "etc/examples"
FENCED = NODES[:2]
PASSWORD = "correct-horse"
ADDRESSES = {"web-ip": "192.0.2.100", "proxy-ip": "192.0.2.101", "kv-vip": "192.0.2.11"}
PROXY_PORT = 8404
# The watch asks Redis and QEMU through sockets of its own, and the oneshot's work is a file.
REDIS_SOCKET, QEMU_SOCKET, FLAG = "/var/lib/redis/watch.sock", "/run/guest.qmp", "/run/flag"
# The pauses leave time for a blow to land inside a start or a stop.
UNITS = {
    "flag.service": f"[Service] | Type=oneshot | RemainAfterExit=yes | ExecStart=touch {FLAG} | ExecStart=sleep 0.6"
    f" | ExecStop=sleep 0.2 | ExecStop=rm -f {FLAG} | ExecStop=sleep 0.4",
    "forker.service": "[Service] | Type=forking | Restart=on-failure | ExecStartPost=sleep 0.8"
    " | ExecStart=start-stop-daemon --start --background --name forker --startas /bin/sleep -- infinity",
    "job.timer": "[Timer] | OnActiveSec=10ms | OnUnitInactiveSec=200ms | AccuracySec=10ms",
    "job.service": "[Unit] | StartLimitIntervalSec=0 | [Service] | Type=oneshot | ExecStart=sleep 4",
}
FRONTEND = f"""
frontend site
    bind :{PROXY_PORT}
    http-request return status 200 content-type text/plain lf-string %[hostname]
"""
REDIS = f"""
bind 0.0.0.0
requirepass {PASSWORD}
masterauth {PASSWORD}
repl-diskless-sync-delay 0
unixsocket {REDIS_SOCKET}
"""
MONITOR = f"""<commandline xmlns="http://libvirt.org/schemas/domain/qemu/1.0">
  <arg value="-qmp"/><arg value="unix:{QEMU_SOCKET},server=on,wait=off"/>
</commandline>"""
RETRIES = 'failure_window = "10s"\nretry_delay = "1s"'
RESOURCES = f"""
[cluster]
lock_timeout = {LOCK_TIMEOUT}
stop_grace = {STOP_GRACE}
shutdown_timeout = "20s"

[resources.web]
type = "systemd"
unit = "nginx.service"
check = {{ http = "http://127.0.0.1/" }}

[resources.web-ip]
type = "ip"
address = "{ADDRESSES["web-ip"]}/24"

[rules.site]
type = "stack"
resources = ["web", "web-ip"]

[resources.proxy]
type = "systemd"
unit = "haproxy.service"
replicas = "all"
check = {{ http = "http://127.0.0.1:{PROXY_PORT}/" }}

[resources.proxy-ip]
type = "ip"
address = "{ADDRESSES["proxy-ip"]}/24"
beside = ["proxy"]

[resources.flag]
type = "systemd"
unit = "flag.service"

[resources.forker]
type = "systemd"
unit = "forker.service"

[resources.job]
type = "systemd"
unit = "job.timer"

[resources.guest]
type = "vm"
domain = "guest"
destination_uri = "{guests.DESTINATION_URI}"
stop_timeout = "2s" # It has no system that could shut down.
migrate_timeout = "10s"
"""


def config():
    text = RESOURCES + (EXAMPLES / "redis.toml").read_text()
    text = text.replace('\ntype = "systemd"', f'\n{RETRIES}\ntype = "systemd"')
    for kind in ("ip", "vm", "process"):
        text = text.replace(f'\ntype = "{kind}"', f'\n{RETRIES}\ntype = "{kind}"')
    for number, node in enumerate(FENCED, 1):
        params = f'ip = "{CLIENT}", ipport = {6230 + number}, username = "{bmc.USER}", lanplus = 1, cipher = 3'
        text += f'[nodes.{node}.fence]\nagent = "fence_ipmilan"\nparams = {{ {params} }}\n'
        text += 'secrets = { password = "/etc/hacrm/bmc.password" }\n'
    return text


class RackHost(Host):
    """Its watchdog and its BMC only cut the power, from the lab's own thread. The torturer does all the booting."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.lock = threading.RLock()
        self.lit = False  # It is false from the very moment at which nothing runs here any more.
        self.boot_due = 0.0
        self.switched = []  # when its watchdog or its BMC cut the power, and which of them

    @property
    def cgroup(self):
        return self.lab.cgroup / self.port / "payload"

    def power_on(self, wait=True):
        self.boot_due = 0.0
        if not self._process:
            self.boot()

    def power_off(self):
        self._switch("fence", float("inf"))

    def reset(self):
        self._switch("reset", 0.0)

    def _switch(self, who, boot_due):
        with self.lock:
            if self.lit:
                self.switched.append((time.time(), who))
                # A fence may lose its manager before it has switched the host on again.
                self.cut_power(min(boot_due, time.time() + 10))

    def cut_power(self, boot_due):
        with self.lock:
            self.boot_due, self.lit = boot_due, False
            (self.lab.cgroup / self.port / "cgroup.freeze").write_text("1")
            super().power_off()

    def boot(self):
        with self.lock:
            super().power_on(wait=False)
            self._enter()
            self.lit = True

    def _find_init(self):
        with contextlib.suppress(OSError):
            for pid in self.pids("init.scope"):
                if "\t1\nNSpgid" in Path(f"/proc/{pid}/status").read_text():
                    return psutil.Process(pid)
        return None

    @property
    def has_init(self):
        return self._init.is_running()

    @property
    def proc(self):
        return f"/proc/{self._init.pid}"

    def pids(self, cgroup):
        try:
            return [int(pid) for pid in (self.cgroup / cgroup / "cgroup.procs").read_text().split()]
        except OSError:
            return []

    def processes(self, pattern, main=True):
        """Those in the cgroups that match: the ones whose parent is in another, or else their children."""
        found = []
        with contextlib.suppress(OSError, psutil.Error):
            for folder in self.cgroup.glob(pattern):
                pids = self.pids(folder)
                found += [each for each in map(psutil.Process, pids) if (each.ppid() not in pids) == main]
        return found

    def freeze(self, frozen):
        """The watchdog daemon stands in for a device, and so goes on."""
        slices = [self.cgroup / "system.slice"]
        with contextlib.suppress(OSError):
            for folder in [*self.cgroup.iterdir(), *slices[0].iterdir()]:
                if folder.is_dir() and folder not in slices and folder.name != "halrm-watchdog.service":
                    with contextlib.suppress(OSError):
                        (folder / "cgroup.freeze").write_text(str(int(frozen)))


class Rack(Lab):
    def __init__(self):
        super().__init__([])
        self.hosts = [RackHost(self, name, number) for number, name in enumerate(NODES, 1)]

    def cut_only(self, pairs):
        """Drops what the first host of each pair sends to the second, and nothing else."""
        rule = 'ether saddr 02:00:00:00:00:{:02x} oifname "h{}b*" drop\n'
        rules = "".join(rule.format(this.number, that.number) for this, that in pairs)
        table = f"table bridge lab {{ chain forward {{ type filter hook forward priority 0\n{rules}}}\n}}\n"
        self.run(["nft", "-f", "-"], input=f"flush ruleset\n{table}")

    def set_up(self):
        """Does what the manual says, up to the first `hactl apply`."""
        add_packages(self.hosts, "haproxy", "redis-server")
        self.hosts[0].run(["hactl", "init", "--output-dir=/shared", *map(seat, self.hosts)])
        with ThreadPoolExecutor() as pool:
            list(pool.map(_set_up, self.hosts))
        cluster = Cluster(self)
        cluster.wait_online()
        cluster.apply(config())


def _set_up(host):
    host.run("systemctl disable --now haproxy redis-server; hostname > /var/www/html/index.html")
    host.run("cat >> /etc/haproxy/haproxy.cfg", input=FRONTEND)
    host.run("cat >> /etc/redis/redis.conf", input=REDIS)
    host.run("install -o redis -m 600 /dev/stdin /etc/redis/password", input=PASSWORD)
    host.write("/usr/local/bin/redis-role", (EXAMPLES / "redis-role").read_text(), 0o755)
    units.install(host, UNITS)
    guests.enable_libvirt(host)
    host.run("virsh define /dev/stdin", input=guests.domain_xml("guest").replace("</domain>", f"{MONITOR}</domain>"))
    join(host)
    host.write("/etc/hacrm/bmc.password", f"{bmc.PASSWORD}\n", 0o600)


def named(processes, name):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.name().startswith(name):
                return process
    return None
