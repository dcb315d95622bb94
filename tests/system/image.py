"""The root file system of the nspawn hosts: this machine's Debian release, built once and cached."""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "hacrm-tests"
PACKAGES = """
    systemd systemd-sysv dbus python3 iproute2 procps curl kmod e2fsprogs psmisc bash-completion
    openssh-client openssh-server etcd-server etcd-client nginx resource-agents fence-agents ipmitool
    libvirt-daemon-system libvirt-clients qemu-system-x86 netcat-openbsd postgresql
""".split()  # noqa: SIM905
# These would reach the kernel, which the hosts share with this machine, or only waste time.
MASKED = """
    systemd-udevd.service systemd-udev-trigger.service systemd-sysctl.service systemd-modules-load.service
    systemd-binfmt.service proc-sys-fs-binfmt_misc.automount systemd-timesyncd.service systemd-pstore.service
    console-getty.service getty@.service e2scrub_reap.service timers.target
""".split()  # noqa: SIM905
# A test starts these when it wants them. libvirt starts on demand, from its socket.
DISABLED = ["etcd.service", "nginx.service", "postgresql.service", "ssh.service"]


def debian_sources():
    """The machine's own apt sources, as one-line entries."""
    fields = "deb $(REPO_URI) $(RELEASE) $(COMPONENT)"
    query = ["apt-get", "indextargets", "--format", fields, "Origin: Debian", "Created-By: Packages"]
    sources = sorted(set(subprocess.check_output(query, text=True).splitlines()))
    assert sources, "apt knows no Debian source: run `apt-get update`"
    return sources


def unpack(package, folder):
    """Puts a Debian package's files in the folder. Nothing is installed, and what it depends on is left out."""
    with tempfile.TemporaryDirectory() as work:
        subprocess.run(["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", package], cwd=work, check=True)
        subprocess.run(["dpkg-deb", "-x", next(Path(work).glob("*.deb")), folder], check=True)


def image():
    """The image's folder. Never write to it: hosts get overlays."""
    recipe = hashlib.sha256(repr((PACKAGES, MASKED, DISABLED)).encode()).hexdigest()[:12]
    folder = CACHE / f"nspawn-{recipe}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "nspawn.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            _build(folder)
    return folder


def add_packages(hosts, *names):
    """Installs Debian packages on running hosts as an operator would, so their services are enabled and started."""
    lab = hosts[0].lab
    folder = Path(tempfile.mkdtemp(dir=lab.shared))
    (folder / "partial").mkdir()
    places = [f"Dir::State::status={lab.image}/var/lib/dpkg/status", f"Dir::Cache={folder}", "Dir::Cache::archives=."]
    options = [word for option in (*places, "APT::Sandbox::User=root") for word in ("-o", option)]
    subprocess.run(
        ["apt-get", "-qq", *options, "--download-only", "--no-install-recommends", "install", *names], check=True
    )
    for host in hosts:
        host.run(f"dpkg --install /shared/{folder.name}/*.deb")


def _build(folder):
    partial = CACHE / "nspawn-partial"
    shutil.rmtree(partial, ignore_errors=True)
    hooks = [
        f'systemctl --root="$1" --quiet mask {" ".join(MASKED)}',
        f'systemctl --root="$1" --quiet disable {" ".join(DISABLED)}',
        'rm -f "$1"/etc/systemd/system/multi-user.target.wants/libvirt* "$1"/etc/hostname "$1"/etc/resolv.conf',
        'rm -f "$1"/var/lib/dbus/machine-id && : > "$1"/etc/machine-id',
    ]
    command = [
        # Its own mount namespace, so that an interrupted build leaves no /dev or /proc mounted in the cache.
        *("unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"),
        *("mmdebstrap", "--quiet", "--variant=apt", "--dpkgopt=force-unsafe-io"),
        "--dpkgopt=path-exclude=/usr/share/locale/*",
        f"--include={','.join(PACKAGES)}",
        *(f"--customize-hook={hook}" for hook in hooks),
        *(platform.freedesktop_os_release()["VERSION_CODENAME"], str(partial), *debian_sources()),
    ]
    subprocess.run(command, check=True)
    partial.rename(folder)


if __name__ == "__main__":
    print(image())
