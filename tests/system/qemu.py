"""A small emulated guest with Debian's kernel, for tests that need a real watchdog or DRBD.

It runs this machine's own files, shared read-only, and has no network unless the test gives it one.
"""

import fcntl
import hashlib
import json
import re
import select
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from tests.system.image import CACHE, unpack
from tests.system.nspawn import wait_for

SHARE = "/run/share"  # the test's folder in the guest; it outlasts a reset
PATIENCE = 900  # seconds; a boot takes about 12 s of a core
BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p"]
MODULES = [
    *BOOT_MODULES,
    *("i6300esb", "softdog", "ipmi_si", "ipmi_watchdog", "qemu_fw_cfg"),
    *("overlay", "virtio_net", "virtio_blk", "drbd", "ext4", "crc32c_generic"),
]
# The clock counts instructions, so a busy machine does not show as a stall inside the guest.
ALONE = ["-icount", "shift=0,sleep=on", "-device", "ipmi-bmc-sim,id=bmc", "-device", "isa-ipmi-kcs,bmc=bmc"]
INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
modprobe -a {" ".join(BOOT_MODULES)} watchdog
options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o $options,ro,cache=loose root /new
mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t devtmpfs dev /new/dev
mount -t tmpfs run /new/run
mkdir /new{SHARE} /new/run/bin
mount -t 9p -o $options share /new{SHARE}
cp $(find /lib/modules -name softdog.ko -o -name i6300esb.ko -o -name 'ipmi_*.ko') /new/run
cp -r /lib/modules /new/run
cp /bin/busybox /new/run/bin
chroot /new /run/bin/busybox --install -s /run/bin
stty -echo
export PATH=/run/bin:/usr/bin:/usr/sbin
exec chroot /new sh -c 'cd {SHARE}; echo @booted; while read -r line; do eval "$line" </dev/null; echo "@done $?"; done'
"""


def kernel():
    """A folder with `vmlinuz` and the few modules that are needed. The package is unpacked, never installed."""
    folder = CACHE / f"kernel-{hashlib.sha256(repr(MODULES).encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "kernel.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as work:
                _unpack_kernel(Path(work)).rename(folder)
    return folder


def _unpack_kernel(work):
    depends = subprocess.check_output(["apt-cache", "depends", "linux-image-amd64"], text=True)
    package = re.search(r"Depends: (linux-image-\S+)", depends)[1]
    version = package.removeprefix("linux-image-")
    unpack(package, work / "all")
    if not (work / "all/lib").exists():
        (work / "all/lib").symlink_to("usr/lib")
    subprocess.run(["depmod", "-b", work / "all", version], check=True)
    needed = subprocess.check_output(["modprobe", "-d", work / "all", "-S", version, "-aD", *MODULES], text=True)
    modules = work / "kept/root/lib/modules" / version
    modules.mkdir(parents=True)
    for path in set(re.findall(r"insmod (\S+)", needed)):
        copy = shutil.copy(path, modules)
        if copy.endswith(".xz"):
            subprocess.run(["unxz", copy], check=True)
    subprocess.run(["depmod", "-w", "-b", work / "kept/root", version], check=True, stderr=subprocess.DEVNULL)
    shutil.copy(work / f"all/boot/vmlinuz-{version}", work / "kept/vmlinuz")
    return work / "kept"


def initrd(folder, init=INIT):
    root = shutil.copytree(kernel() / "root", folder / "initrd")
    for name in ("bin", "new"):
        (root / name).mkdir()
    shutil.copy("/bin/busybox", root / "bin")  # busybox-static
    (root / "init").write_text(init)
    (root / "init").chmod(0o755)
    subprocess.run("find . | busybox cpio -o -H newc > ../initrd.cpio 2>/dev/null", shell=True, cwd=root, check=True)
    return folder / "initrd.cpio"


class Guest:
    def __init__(self, folder, hardware=ALONE):
        self.share = folder / "share"
        self.share.mkdir()
        self.console = ""  # everything so far, for a failed test's report
        self._read_to = 0
        self._qmp, theirs = socket.socketpair()
        shared = "local,security_model=none,multidevs=remap"
        command = [
            *("qemu-system-x86_64", "-accel", "tcg", "-m", "512", "-nodefaults", *hardware),
            *("-nic", "none", "-display", "none", "-serial", "stdio"),
            *("-device", "i6300esb", "-action", "watchdog=reset"),
            *("-virtfs", f"{shared},mount_tag=root,path=/,readonly=on"),
            *("-virtfs", f"{shared},mount_tag=share,path={self.share}"),
            *("-chardev", f"socket,id=qmp,fd={theirs.fileno()}", "-mon", "chardev=qmp,mode=control"),
            *("-kernel", kernel() / "vmlinuz", "-initrd", initrd(folder)),
            # With random addresses, QEMU would translate each program anew every time that it runs.
            *("-append", "console=ttyS0 loglevel=1 cryptomgr.notests mitigations=off norandmaps"),
        ]
        with theirs:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [theirs.fileno()]}
            self._qemu = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *command], bufsize=0, **pipes)
        self._qmp.sendall(b'{"execute": "qmp_capabilities"}')
        self._qmp_text = b""

    def close(self):
        self._qemu.kill()
        self._qemu.communicate()
        self._qmp.close()

    def send(self, command):
        self._qemu.stdin.write(command.encode() + b"\n")

    def run(self, command):
        """Run one line in the guest's one shell, and return its output. It must succeed, and no reset may come."""
        self.send(command)
        found = self._expect(r"(?s)(.*?)@(done \d+|booted)\n")
        assert found[2] == "done 0", f"`{command}` ended with @{found[2]}: {found[1]}"
        return found[1].strip()

    def wait_for_boot(self):
        self._expect(r"@booted\n")

    def power_off(self):
        """What the guest has not yet written to its disk is lost."""
        before = self.events().count("STOP")
        self._qmp.sendall(b'{"execute": "stop"}')
        wait_for(lambda: self.events().count("STOP") > before, "the guest to halt")

    def power_on(self):
        self._qmp.sendall(b'{"execute": "system_reset"}{"execute": "cont"}')

    def events(self):
        """The names of QEMU's events so far."""
        while select.select([self._qmp], [], [], 0)[0] and (data := self._qmp.recv(65536)):
            self._qmp_text += data
        return [message["event"] for message in map(json.loads, self._qmp_text.splitlines()) if "event" in message]

    def _expect(self, pattern):
        give_up = time.monotonic() + PATIENCE
        while not (found := re.compile(pattern).search(self.console, self._read_to)):
            assert select.select([self._qemu.stdout], [], [], max(0, give_up - time.monotonic()))[0], "it is silent"
            data = self._qemu.stdout.read(65536)
            assert data, "QEMU has ended"
            self.console += data.decode(errors="replace").replace("\r", "")
        self._read_to = found.end()
        return found
