"""Debian's Pacemaker and corosync, on the same lab hosts. Its fencing is the agent's alone: sbd is never run."""

import shutil
import time
from pathlib import Path

from tests.bench.cib import Cib
from tests.bench.cluster import PROGRAMS, Cluster
from tests.lab.host import wait_until
from tests.lab.lab import Lab
from tests.lab.network import run

DEFAULT_SILENCE = 3.65  # corosync's token timeout for three nodes
SERVICE = {"class": "ocf", "provider": "bench", "type": "service"}

# Pacemaker's panic asks the kernel for a reboot, which the lab's walls refuse. It also tries SysRq, which they do not.
MOUNTS = """
set -e
[ ! -e /proc/sysrq-trigger ] || mount --bind /dev/null /proc/sysrq-trigger
mount --rbind -o ro /proc/sys /proc/sys
mount -t tmpfs tmpfs /dev/shm
for folder in /etc/corosync /var/lib/corosync /var/lib/pacemaker /var/log/pacemaker; do
    mount --bind "$0$folder" $folder
done
"""
COROSYNC = """
totem {{
    version: 2
    cluster_name: bench
    crypto_cipher: aes256
    crypto_hash: sha256
    {timing}
}}
system {{
    sched_rr: no
    move_to_root_cgroup: no
}}
resources {{
    watchdog_device: off
}}
logging {{
    to_syslog: no
    to_stderr: yes
}}
quorum {{
    provider: corosync_votequorum
    two_node: {two_node:d}
}}
nodelist {{
{nodes}}}
"""
NODE = "node {{\nname: {host.name}\nnodeid: {number}\nring0_addr: {host.address}\n}}\n"


class Pacemaker(Cluster):
    def __init__(self, silence=DEFAULT_SILENCE, monitor=10, tuned=False, hosts=3, delay=0):
        """With a `delay`, the fencing of the host that has the resources waits so long."""
        super().__init__(Lab(hosts, members=0))
        is_default = (silence, hosts) == (DEFAULT_SILENCE, 3)
        self._timing = "" if is_default else f"token: {round(1000 * silence)}\ntoken_coefficient: 0"
        self._priority = 1 if delay else 0  # The delay favours only a host whose resources have a priority.
        self._monitor = monitor
        # It would throttle on the load average, which all lab hosts share. The deadtime only delays the first start.
        self._properties = {"load-threshold": "0%", "dc-deadtime": "3s"} | ({"node-action-limit": 32} if tuned else {})
        self._properties |= {"priority-fencing-delay": f"{delay}s"} if delay else {}
        self._install("fence_bench", "/usr/sbin", "fence_bench")
        self._install("ocf_service", "/usr/lib/ocf/resource.d", "bench/service")
        for host in self.hosts:
            host.services = {
                "corosync": ["corosync", "-f"],
                "pacemaker": ["env", "PCMK_logfacility=none", "pacemakerd"],
            }

    def start(self, names, prefer=None):
        cib = Cib([host.name for host in self.hosts], self._properties)
        fence = {"folder": self.power, "pcmk_host_list": " ".join(cib.nodes)}
        cib.resource("fence", {"class": "stonith", "type": "fence_bench"}, fence)
        for name in names:
            cib.resource(name, SERVICE, {"command": " ".join(self.service)}, self._monitor, self._priority)
            if prefer:
                cib.prefer(name, prefer.name)
        for host in self.hosts:
            self._prepare_disk(host, cib.text())
        for host in self.hosts[:-1]:
            self.boot(host)
        time.sleep(0.3)  # the oldest is elected
        self.boot(self.hosts[-1])
        self.running(names, on=prefer)
        self.settle()

    def boot(self, host):
        host.power_on(services=[])
        host.run("sh", "-c", MOUNTS, host.folder, check=True)
        host.start("corosync")
        wait_until(lambda: not host.run("corosync-cmapctl", "-g", "totem.version").returncode, "corosync", every=0.2)
        host.start("pacemaker")

    def settle(self):
        def at_rest():
            host = self.hosts[0]
            joined = host.run("cibadmin", "--query", "--xpath", "//node_state[@join='member']", "--node-path").stdout
            if len(joined.split()) < len(self.hosts) or not (deciding := self._elected()):
                return False
            state = host.run("crmadmin", "--quiet", "--timeout=2s", "--status", deciding)
            return "S_IDLE" in state.stdout + state.stderr

        wait_until(at_rest, "Pacemaker to come to rest", every=0.5)
        time.sleep(0.3)

    def coordinator(self):
        return self.lab[wait_until(self._elected, "a designated controller", every=0.5)]

    def move(self, name, host):
        self.hosts[0].run("crm_resource", "--move", "--resource", name, "--node", host.name, check=True)

    def daemons(self, host):
        main = host.pid("pacemaker")
        children = Path(f"/proc/{main}/task/{main}/children").read_text().split()
        return {"daemons": [host.pid("corosync"), main, *map(int, children)]}

    def _elected(self):
        asked = self.hosts[0].run("crmadmin", "--quiet", "--timeout=2s", "--dc_lookup")
        return None if asked.returncode else (asked.stdout + asked.stderr).strip()

    def _install(self, program, folder, name):
        """Pacemaker takes agents only from its own folders. The overlay exists only inside the lab's walls."""
        layer = self.lab.folder / program
        (layer / name).parent.mkdir(parents=True)
        shutil.copy(PROGRAMS / program, layer / name)
        run("mount", "-t", "overlay", "-o", f"lowerdir={layer}:{folder}", "overlay", folder)

    def _prepare_disk(self, host, cib):
        for folder in ("etc/corosync", "var/lib/corosync", "var/log/pacemaker"):
            (host.folder / folder).mkdir(parents=True)
        for folder in ("cib", "cores", "pengine", "blackbox"):
            (host.folder / "var/lib/pacemaker" / folder).mkdir(parents=True)
        nodes = "".join(NODE.format(host=each, number=number) for number, each in enumerate(self.hosts, 1))
        corosync = COROSYNC.format(timing=self._timing, nodes=nodes, two_node=len(self.hosts) == 2)
        (host.etc / "corosync/corosync.conf").write_text(corosync)
        (host.etc / "corosync/authkey").write_bytes(4 * (self.lab.folder / "peers.key").read_bytes())
        (host.folder / "var/lib/pacemaker/cib/cib.xml").write_text(cib)
        run("chown", "-R", "hacluster:haclient", host.folder / "var/lib/pacemaker", host.folder / "var/log/pacemaker")
