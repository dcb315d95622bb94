"""Hosts with a real systemd, as containers on one bridge.

Everything lives under a pid 1 of the lab's own, in its own network and mount namespaces and without the capability
to reboot. So no packet leaves the lab, and nothing outlives the test run, even one that is killed.
"""

import compileall
import contextlib
import itertools
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
import tomllib
from pathlib import Path

import psutil

from tests.system.image import image

CHECKOUT = Path(__file__).parents[2]
CLIENT = "192.0.2.254"
RESET_COMMAND = "/lab/reset"  # in every host: stands in for a watchdog's reset line
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
HARMLESS = ["setpriv", "--bounding-set=-sys_boot,-sys_module,-sys_time,-sys_rawio,-syslog"]


def wait_for(condition, what="", timeout=120.0):
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.05
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)
    return found


class Shell:
    """Somewhere to run commands. A command is a list of words, or a string for bash."""

    def _enter(self):
        raise NotImplementedError

    def _argv(self, command):
        words = ["bash", "-euo", "pipefail", "-c", command] if isinstance(command, str) else map(str, command)
        return [*self._enter(), *words]

    def run(self, command, *, check=True, input="", timeout=180):
        done = subprocess.run(self._argv(command), input=input, capture_output=True, text=True, timeout=timeout)
        if check:
            assert done.returncode == 0, f"{self}: {command} exited {done.returncode}\n{done.stdout}{done.stderr}"
        return done

    def out(self, command, **options):
        return self.run(command, **options).stdout.strip()

    def ok(self, command):
        return self.run(command, check=False).returncode == 0

    def spawn(self, command, **options):
        return subprocess.Popen(self._argv(command), text=True, **{"stdin": subprocess.DEVNULL, **options})

    def write(self, path, text, mode=0o644):
        self.run(["install", "-D", f"--mode={mode:o}", "/dev/stdin", path], input=text)


class Lab(Shell):
    """`with Lab(["node1", "node2"]) as lab`: booted hosts at 192.0.2.1, .2, ... and 2001:db8::1, ::2, ...

    The lab's own `run` is the client: this machine's programs, at CLIENT on the bridge. `lab.shared` is a folder
    that every host sees as /shared. With `checkout`, the hosts' python3 imports this checkout and the test run's
    libraries, and the project's commands are in /usr/local/bin. `root` is another image than the usual one.
    """

    def __init__(self, names, *, checkout=True, root=None):
        self.checkout = checkout
        self.image = root
        self.hosts = [Host(self, name, number) for number, name in enumerate(names, 1)]

    def __repr__(self):
        return "client"

    def __getitem__(self, name):
        return {host.name: host for host in self.hosts}[name]

    def __enter__(self):
        assert os.geteuid() == 0, "the system tests need root"
        self.image = self.image or image()
        with contextlib.ExitStack() as undo:
            self.folder = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="hacrm-system-")))
            self.shared = self.folder / "shared"
            self.shared.mkdir()
            self.cgroup = _own_cgroup() / self.folder.name
            self.cgroup.mkdir()
            undo.callback(_remove_cgroup, self.cgroup)
            self._isolate(undo)
            self._wire_switch(undo)
            for host in self.hosts:
                host.install()
                host.power_on(wait=False)
            for host in self.hosts:
                host.wait_booted()
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def _isolate(self, undo):
        script = f"""
            mount -t tmpfs tmpfs /run
            ip link set lo up
            ip link add br0 address 02:00:00:00:00:fe type bridge mcast_snooping 0
            ip address add {CLIENT}/24 dev br0
            ip address add 2001:db8::fe/64 dev br0 nodad
            ip link set br0 up
            echo ready
            read -r until_the_test_run_ends
        """
        unshare = ["unshare", "--net", "--pid", "--mount", "--uts", "--ipc", "--fork", "--mount-proc", "--kill-child"]
        holder = subprocess.Popen(
            [*unshare, *HARMLESS, "bash", "-ec", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        undo.callback(holder.communicate, timeout=60)
        assert holder.stdout.readline() == "ready\n"
        self._init = psutil.Process(holder.pid).children()[0]

    def _enter(self):
        assert self._init.is_running(), "the lab is gone"
        return ["nsenter", f"--target={self._init.pid}", "--net", "--pid", "--mount", "--uts", "--ipc", *HARMLESS]

    def _wire_switch(self, undo):
        """`self.switch` is a pipe that takes lines such as `power_off node1`, for programs inside the lab."""
        self.switch = self.folder / "switch"
        os.mkfifo(self.switch)
        descriptor = os.open(self.switch, os.O_RDWR)

        def obey():
            with open(descriptor) as lines:
                while words := lines.readline().split():
                    getattr(self[words[1]], words[0])()

        thread = threading.Thread(target=obey, daemon=True)
        thread.start()
        undo.callback(thread.join)
        undo.callback(os.write, descriptor, b"\n")


class Host(Shell):
    def __init__(self, lab, name, number):
        self.lab, self.name, self.number = lab, name, number
        self.address = f"192.0.2.{number}"
        self.root = f"/run/lab/{name}/root"  # its disk, as the lab's `run` sees it, also while it is off
        self.resets = 0
        self._boots = itertools.count(1)
        self._process = self._init = None

    def __repr__(self):
        return self.name

    @property
    def image(self):
        return self.lab.image

    @property
    def powered(self):
        return self._process is not None and self._process.poll() is None

    def install(self):
        self.lab.run(f"""
            mkdir -p /run/lab/{self.name} && cd /run/lab/{self.name} && mkdir upper work root
            mount -t overlay overlay -o lowerdir={shlex.quote(str(self.image))},upperdir=upper,workdir=work root
            echo {self.name} > root/etc/hostname
            tr -d - < /proc/sys/kernel/random/uuid > root/etc/machine-id
        """)
        names = "".join(f"{host.address} {host.name}\n" for host in self.lab.hosts)
        self.lab.write(f"{self.root}/etc/hosts", f"127.0.0.1 localhost\n{names}")
        self.lab.write(self.root + RESET_COMMAND, f"#!/bin/sh\necho reset {self.name} > /lab/switch\n", 0o755)
        if self.lab.checkout:
            self._install_checkout()

    def _install_checkout(self):
        project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
        for package in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
            compileall.compile_dir(CHECKOUT / package, quiet=2)  # the hosts cannot write there
        site = f"/usr/local/lib/python3.{sys.version_info.minor}/dist-packages"
        self.lab.write(f"{self.root}{site}/checkout.pth", "import sys; sys.path[:0] = '/lab/checkout', '/lab/site'\n")
        for command, entry in project["project"]["scripts"].items():
            module, function = entry.split(":")
            script = f"#!/usr/bin/python3\nfrom {module} import {function}\nraise SystemExit({function}())\n"
            self.lab.write(f"{self.root}/usr/local/bin/{command}", script, 0o755)

    def power_on(self, wait=True):
        if self.powered:
            return
        if self._process:
            self.lab.run(f"ip link delete {self.port}; ip netns delete {self.port}")
        self.port = f"h{self.number}b{next(self._boots)}"  # its end of the cable, on the bridge
        self._plug_in()
        cgroup = self.lab.cgroup / self.port
        cgroup.mkdir()
        binds = [f"--bind={self.lab.shared}:/shared", f"--bind={self.lab.switch}:/lab/switch"]
        if self.lab.checkout:
            binds += [f"--bind-ro={CHECKOUT}:/lab/checkout", f"--bind-ro={sysconfig.get_path('purelib')}:/lab/site"]
        # A fresh /sys with nothing but this host's own cgroup, whatever layout the machine has.
        inner = f"""
            mount -t sysfs sysfs /sys && mount -t cgroup2 cgroup2 /sys/fs/cgroup
            export SYSTEMD_NSPAWN_API_VFS_WRITABLE=network
            exec systemd-nspawn --boot --directory={self.root} --machine={self.name} --register=no --keep-unit \\
                --network-namespace-path=/run/netns/{self.port} --link-journal=no --resolv-conf=off --timezone=off \\
                --console=read-only --drop-capability=CAP_SYS_BOOT --capability=CAP_IPC_LOCK,CAP_NET_ADMIN \\
                {shlex.join(binds)}
        """
        unshare = "unshare --cgroup --mount --net --pid --fork --mount-proc"  # nspawn looks at pid 1's cgroup
        outer = f"echo 0 > {cgroup}/cgroup.procs; exec {unshare} sh -ec {shlex.quote(inner)}"
        self._init = None
        with open(self.lab.folder / f"{self.name}.console", "a") as console:
            self._process = self.lab.spawn(outer, stdout=console, stderr=console)
        (self.lab.folder / f"{self.name}.on").touch()
        if wait:
            self.wait_booted()

    def _plug_in(self):
        self.lab.run(f"""
            ip netns add {self.port}
            ip link add {self.port} type veth peer name eth0 address 02:00:00:00:00:{self.number:02x} netns {self.port}
            ip link set {self.port} master br0 up
            ip -n {self.port} address add {self.address}/24 dev eth0
            ip -n {self.port} address add 2001:db8::{self.number}/64 dev eth0 nodad
            ip -n {self.port} link set eth0 up
            ip -n {self.port} link set lo up
        """)

    def _find_init(self):
        assert self.powered, f"{self} is off:\n{(self.lab.folder / f'{self.name}.console').read_text()[-3000:]}"
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in psutil.Process(self._process.pid).children(recursive=True):
                if process.name() == "systemd" and process.parent().name() == "systemd-nspawn":
                    return process
        return None

    def _enter(self):
        if not (self._init and self._init.is_running()):
            self._init = wait_for(self._find_init, f"{self}'s systemd")
        join = 'echo 0 2>/dev/null > /sys/fs/cgroup/init.scope/cgroup.procs; cd /root; exec "$@"'
        spaces = ["--net", "--pid", "--mount", "--uts", "--ipc", "--cgroup"]
        environment = ["env", "-i", f"PATH={PATH}", "HOME=/root", "LANG=C.UTF-8"]
        return ["nsenter", f"--target={self._init.pid}", *spaces, *HARMLESS, *environment, "sh", "-c", join, "sh"]

    def wait_booted(self):
        def state():
            return self.out(["systemctl", "is-system-running", "--wait"], check=False)

        wait_for(lambda: state() in ("running", "degraded"), f"{self} to boot")

    def cable(self, plugged):
        self.lab.run(["ip", "link", "set", self.port, "up" if plugged else "down"])

    def power_off(self):
        """Pull the plug: nothing gets to say goodbye."""
        if self.powered:
            self.cable(False)
            (self.lab.cgroup / self.port / "cgroup.kill").write_text("1")
            events = self.lab.cgroup / self.port / "cgroup.events"
            wait_for(lambda: "populated 0" in events.read_text(), f"{self} to die")
        self.wait_off()

    def wait_off(self):
        self._process.wait(timeout=180)
        (self.lab.folder / f"{self.name}.on").unlink(missing_ok=True)

    def reset(self):
        self.power_off()
        self.power_on(wait=False)
        self.resets += 1

    def shut_down(self, verb="poweroff"):
        self.run(["systemctl", verb], check=False)  # the command itself may be killed
        self.wait_off()

    def reboot(self):
        self.shut_down("reboot")
        self.power_on()

    def journal(self, *matches):
        """The journal as text; also that of a host that is off."""
        return self.lab.out(
            ["journalctl", f"--directory={self.root}/var/log/journal", "--output=short-precise", "--quiet", *matches]
        )


def _own_cgroup():
    mount = next(part.mountpoint for part in psutil.disk_partitions(all=True) if part.fstype == "cgroup2")
    return Path(mount + Path("/proc/self/cgroup").read_text().split("0::")[1].strip())


def _remove_cgroup(cgroup):
    wait_for(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "the lab's processes to end")
    for folder, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(folder)
