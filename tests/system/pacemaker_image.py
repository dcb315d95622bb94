"""The nspawn hosts' image with Debian's Pacemaker added, and with guards that keep it from harming this machine."""

import fcntl
import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.system.image import CACHE, image

PACKAGES = ["pacemaker", "pacemaker-cli-utils", "corosync", "crmsh", "redis-server", "memcached", "iputils-ping"]
DISABLED = ["pacemaker.service", "corosync.service", "redis-server.service", "memcached.service"]
# Pacemaker's panic tries a reboot and SysRq. Neither daemon starts on a host where one of those could work.
GUARD = """#!/bin/sh -e
mount --bind /dev/null /proc/sysrq-trigger 2>/dev/null || [ ! -e /proc/sysrq-trigger ]
[ ! -w /proc/sys/kernel/panic ]
[ ! -e /dev/watchdog ]
[ ! -e /usr/sbin/sbd ]
[ $((0x$(sed -n 's/^CapBnd:\\s*//p' /proc/self/status) >> 22 & 1)) = 0 ]  # This is CAP_SYS_BOOT.
for setting in 'sched_rr: no' 'move_to_root_cgroup: no' 'watchdog_device: off'; do
    grep -q "$setting" /etc/corosync/corosync.conf
done
"""
DROP_IN = "[Service]\nExecStartPre=/usr/local/sbin/lab-guard\n"
FILES = {
    "usr/local/sbin/lab-guard": (GUARD, 0o755),
    "etc/systemd/system/corosync.service.d/lab.conf": (DROP_IN, 0o644),
    "etc/systemd/system/pacemaker.service.d/lab.conf": (DROP_IN, 0o644),
}
# The package scripts run in namespaces of their own, and are told to start nothing.
INSTALL = f"""
    mount -t proc proc "$0/proc"
    mount --bind /dev/null "$0/dev/null"
    mount --bind "$1" "$0/mnt"
    printf '#!/bin/sh\\nexit 101\\n' | install /dev/stdin "$0/usr/sbin/policy-rc.d"
    chroot "$0" sh -c 'DEBIAN_FRONTEND=noninteractive dpkg --force-unsafe-io --install /mnt/*.deb'
    rm "$0/usr/sbin/policy-rc.d"
    chroot "$0" systemctl --quiet disable {" ".join(DISABLED)}
"""


def pacemaker_image():
    """The image's folder. Never write to it: hosts get overlays."""
    base = image()
    recipe = hashlib.sha256(repr((base.name, PACKAGES, FILES, INSTALL)).encode()).hexdigest()[:12]
    folder = CACHE / f"pacemaker-{recipe}"
    with open(CACHE / "pacemaker.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            _build(base, folder)
    return folder


def _build(base, folder):
    partial = CACHE / "pacemaker-partial"
    shutil.rmtree(partial, ignore_errors=True)
    subprocess.run(["cp", "--archive", "--reflink=auto", base.resolve(), partial], check=True)
    for path, (text, mode) in FILES.items():
        (partial / path).parent.mkdir(parents=True, exist_ok=True)
        (partial / path).write_text(text)
        (partial / path).chmod(mode)
    with tempfile.TemporaryDirectory() as packages:
        _download(base, Path(packages))
        unshare = ["unshare", "--mount", "--net", "--uts", "--ipc", "--pid", "--fork", "--kill-child"]
        subprocess.run([*unshare, "sh", "-ec", INSTALL, partial, packages], check=True)
    partial.rename(folder)


def _download(base, folder):
    (folder / "partial").mkdir()
    places = [f"Dir::State::status={base}/var/lib/dpkg/status", f"Dir::Cache={folder}", "Dir::Cache::archives=."]
    options = [word for option in (*places, "APT::Sandbox::User=root") for word in ("-o", option)]
    subprocess.run(
        ["apt-get", "-qq", *options, "--download-only", "--no-install-recommends", "install", *PACKAGES], check=True
    )


if __name__ == "__main__":
    print(pacemaker_image())
