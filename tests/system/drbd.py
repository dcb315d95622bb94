"""Two QEMU guests that mirror a disk with DRBD. Each runs `halrm` under a real watchdog.

Emulation is slow, so etcd, `hacrm` and `hactl` run on this machine. A guest reaches the other guest and that etcd, both
through loopback, and nothing else.
"""

import json
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.system.image import unpack
from tests.system.nspawn import wait_for
from tests.system.qemu import PATIENCE, SHARE, Guest
from tests.unit.hacore.store.servers import Etcd

BIN = Path(sys.executable).parent
STORE = "198.51.100.100"  # QEMU hands connections to this address to etcd.
DRBD_RESOURCE = """
resource r0 {
    device /dev/drbd0;
    disk /dev/vda;
    meta-disk internal;
    on node1 { address 192.0.2.1:7789; }
    on node2 { address 192.0.2.2:7789; }
}
"""
NODE = f"""
state_dir = "{SHARE}/state"
sync_files = false
store.endpoints = ["http://{STORE}:2379"]
watchdog.timeout = "10s"
"""
# Overlays make this machine's files writable, in the guest's memory. Then drbd-utils and the modules go in place.
BOOT = """
set -e
insmod /run/modules/*/overlay.ko
for folder in etc usr var tmp srv; do
    mkdir -p /run/upper/$folder /run/scratch/$folder
    mount -t overlay -o lowerdir=/$folder,upperdir=/run/upper/$folder,workdir=/run/scratch/$folder overlay /$folder
done
export PATH=/usr/sbin:/usr/bin
tar -C drbd-utils -c etc lib sbin usr | tar -C / -x --keep-directory-symlink
cp -r /run/modules /usr/lib
cp r0.res /etc/drbd.d
mkdir -p /srv/data /run/lock /run/resource-agents /var/lib/drbd
ln -s /proc/self/fd /dev/fd
modprobe -a crc32c_generic virtio_net virtio_blk ext4 i6300esb
hostname node$1
ip address add 192.0.2.$1/24 dev eth0
ip address add 198.51.100.1$1/24 dev eth1
for link in lo eth0 eth1; do ip link set $link up; done
"""


class Host(Guest):
    def __init__(self, folder, number, ports, etcd):
        self.name, self.number = f"node{number}", number
        folder = folder / self.name
        folder.mkdir()
        with open(folder / "disk", "wb") as disk:
            disk.truncate(32 << 20)
        to_etcd = "busybox nc " + etcd.removeprefix("http://").replace(":", " ")
        hardware = [
            *("-drive", f"file={folder / 'disk'},format=raw,if=virtio"),
            *("-netdev", f"socket,id=peer,localaddr=127.0.0.1:{ports[0]},udp=127.0.0.1:{ports[1]}"),
            *("-device", f"virtio-net,netdev=peer,mac=02:00:00:00:00:0{number}"),
            *("-netdev", f"user,id=store,restrict=on,net=198.51.100.0/24,guestfwd=tcp:{STORE}:2379-cmd:{to_etcd}"),
            *("-device", f"virtio-net,netdev=store,mac=02:00:00:00:01:0{number}"),
        ]
        super().__init__(folder, hardware)
        shutil.copytree(folder.parent / "drbd-utils", self.share / "drbd-utils", symlinks=True)
        for name, text in {"boot": BOOT, "r0.res": DRBD_RESOURCE, "node.toml": NODE}.items():
            (self.share / name).write_text(text)

    def __repr__(self):
        return self.name

    def set_up(self):
        self.wait_for_boot()
        self.run(f"/bin/bash boot {self.number}")

    def bash(self, script):
        """With Debian's programs, where `run` has busybox's."""
        (self.share / "script").write_text(script)
        return self.run("PATH=/usr/sbin:/usr/bin /bin/bash -e script")

    def start_daemons(self):
        for program in ("halrm-watchdog", "halrm"):
            self.bash(f"{BIN}/{program} --config {SHARE}/node.toml >>daemons.log 2>&1 &")

    def drbd(self):
        """Such as `Connected Primary/Secondary UpToDate/UpToDate`. It is empty until the module is loaded."""
        found = re.search(r" 0: cs:(\S+) ro:(\S+) ds:(\S+)", self.run("cat /proc/drbd || :"))
        return " ".join(found.groups()) if found else ""


class Pair:
    def __init__(self, folder, hosts):
        self.folder, self.hosts = folder, hosts

    def other(self, host):
        return next(each for each in self.hosts if each is not host)

    def hactl(self, *arguments, check=True):
        command = [BIN / "hactl", "--config", self.folder / "node.toml", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 0 or not check, f"hactl {arguments}\n{done.stdout}{done.stderr}"
        return done.stdout

    def apply(self, text):
        (self.folder / "cluster.toml").write_text(text)
        self.hactl("apply", "--timeout=5m")

    def status(self):
        return {"nodes": {}, "resources": {}} | json.loads(self.hactl("status", "--json", check=False) or "{}")

    def story(self):
        logs = [self.folder / "hacrm.log", *(host.share / "daemons.log" for host in self.hosts)]
        return "\n".join(f"--- {log}\n{log.read_text()}" for log in logs if log.exists())


@contextmanager
def drbd_pair(folder):
    """The disks are equal and hold an empty ext4. DRBD is down, and no `halrm` runs yet."""
    unpack("drbd-utils", folder / "drbd-utils")
    ports = _free_ports()
    with ExitStack() as undo:
        etcd = undo.enter_context(Etcd()).urls[0]
        pair = Pair(folder, [])
        for number, ends in enumerate([ports, ports[::-1]], 1):
            pair.hosts.append(Host(folder, number, ends, etcd))
            undo.callback(pair.hosts[-1].close)
        (folder / "node.toml").write_text(
            f'name = "manager"\nstate_dir = "state"\nrun_dir = "run"\nstore.endpoints = ["{etcd}"]\n'
        )
        with open(folder / "hacrm.log", "w") as log:
            command = ["setpriv", "--pdeathsig", "KILL", BIN / "hacrm", "--config", folder / "node.toml"]
            manager = subprocess.Popen(command, stdout=log, stderr=log)
        undo.callback(manager.wait)
        undo.callback(manager.kill)
        for host in pair.hosts:
            host.set_up()
        _format(*pair.hosts)
        yield pair


def _format(first, second):
    for host in (first, second):
        host.bash("drbdadm create-md r0; drbdadm up r0")
    wait_for(lambda: first.drbd().startswith("Connected"), "DRBD to connect")
    first.bash("""
        drbdadm new-current-uuid --clear-bitmap r0/0
        drbdadm primary r0
        mkfs.ext4 -q /dev/drbd0
        drbdadm secondary r0
    """)
    for host in (first, second):
        host.bash("drbdadm down r0")


def _free_ports():
    with socket.socket(type=socket.SOCK_DGRAM) as one, socket.socket(type=socket.SOCK_DGRAM) as other:
        for each in (one, other):
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in (one, other)]
