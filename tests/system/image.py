"""The root file systems of the nspawn hosts, built once and cached. Most tests use this machine's Debian release."""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "hacrm-tests"
OWN_RELEASE = platform.freedesktop_os_release()["VERSION_CODENAME"]
PACKAGES = """
    systemd systemd-sysv dbus python3 iproute2 procps curl kmod e2fsprogs psmisc bash-completion
    openssh-client openssh-server etcd-server etcd-client nginx resource-agents fence-agents ipmitool
    libvirt-daemon-system libvirt-clients qemu-system-x86 netcat-openbsd postgresql
""".split()  # noqa: SIM905
# This is enough for the README's walk-through, and quick to upgrade.
FEW_PACKAGES = "systemd systemd-sysv dbus python3 iproute2 procps openssh-server etcd-server nginx".split()  # noqa: SIM905
# These would reach the kernel, which the hosts share with this machine, or only waste time.
MASKED = """
    systemd-udevd.service systemd-udev-trigger.service systemd-sysctl.service systemd-modules-load.service
    systemd-binfmt.service proc-sys-fs-binfmt_misc.automount systemd-timesyncd.service systemd-pstore.service
    console-getty.service getty@.service e2scrub_reap.service timers.target
""".split()  # noqa: SIM905
# A test starts these when it wants them. libvirt starts on demand, from its socket.
DISABLED = {
    "etcd-server": "etcd.service",
    "nginx": "nginx.service",
    "postgresql": "postgresql.service",
    "openssh-server": "ssh.service",
}


def debian_sources(release=OWN_RELEASE):
    """The machine's own apt sources, as one-line entries for that release."""
    fields = "deb $(REPO_URI) $(RELEASE) $(COMPONENT)"
    query = ["apt-get", "indextargets", "--format", fields, "Origin: Debian", "Created-By: Packages"]
    sources = sorted(set(subprocess.check_output(query, text=True).splitlines()))
    assert sources, "apt knows no Debian source: run `apt-get update`"
    return [source.replace(f" {OWN_RELEASE}", f" {release}") for source in sources]


def download(package, folder):
    subprocess.run(["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", package], cwd=folder, check=True)


def unpack(package, folder):
    """Puts a Debian package's files in the folder. Nothing is installed, and what it depends on is left out."""
    with tempfile.TemporaryDirectory() as work:
        download(package, work)
        subprocess.run(["dpkg-deb", "-x", next(Path(work).glob("*.deb")), folder], check=True)


def image(release=OWN_RELEASE, packages=PACKAGES):
    """The image's folder. Never write to it: hosts get overlays."""
    recipe = hashlib.sha256(repr((release, packages, MASKED, DISABLED)).encode()).hexdigest()[:12]
    folder = CACHE / f"nspawn-{recipe}"
    with _making(folder) as partial:
        if partial:
            _build(partial, release, packages)
    return folder


def downloaded_upgrade(root, release):
    """A folder with all that apt needs to upgrade an image with no network: sources.list, lists/ and archives/."""
    folder = CACHE / f"{root.name}-to-{release}"
    with _making(folder) as partial:
        if partial:
            for name in ("lists", "archives"):
                (partial / name / "partial").mkdir(parents=True)
            (partial / "sources.list").write_text("".join(f"{source}\n" for source in debian_sources(release)))
            options = [
                f"Dir::Etc::sourcelist={partial}/sources.list",
                "Dir::Etc::sourceparts=-",
                f"Dir::State::lists={partial}/lists",
                f"Dir::State::status={root}/var/lib/dpkg/status",
                f"Dir::State::extended_states={root}/var/lib/apt/extended_states",
                f"Dir::Cache={partial}",
                "Dir::Cache::archives=archives",
                "APT::Install-Recommends=true",
                "APT::Sandbox::User=root",
                "Debug::NoLocking=true",
            ]
            apt = ["apt-get", "-qq", *(f"--option={option}" for option in options)]
            subprocess.run([*apt, "--error-on=any", "update"], check=True)
            subprocess.run([*apt, "--download-only", "full-upgrade"], check=True)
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


@contextmanager
def _making(folder):
    """Gives the path at which to make the folder, or None if it is there already."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.exists():
            yield None
        else:
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            yield partial
            partial.rename(folder)


def _build(folder, release, packages):
    disabled = [unit for package, unit in DISABLED.items() if package in packages]
    hooks = [
        f'systemctl --root="$1" --quiet mask {" ".join(MASKED)}',
        f'systemctl --root="$1" --quiet disable {" ".join(disabled)}',
        'rm -f "$1"/etc/systemd/system/multi-user.target.wants/libvirt* "$1"/etc/hostname "$1"/etc/resolv.conf',
        'rm -f "$1"/var/lib/dbus/machine-id && : > "$1"/etc/machine-id',
    ]
    command = [
        # Its own mount namespace, so that an interrupted build leaves no /dev or /proc mounted in the cache.
        *("unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"),
        *("mmdebstrap", "--quiet", "--variant=apt", "--dpkgopt=force-unsafe-io"),
        "--dpkgopt=path-exclude=/usr/share/locale/*",
        f"--include={','.join(packages)}",
        *(f"--customize-hook={hook}" for hook in hooks),
        *(release, str(folder), *debian_sources(release)),
    ]
    subprocess.run(command, check=True)


if __name__ == "__main__":
    print(image())
