"""Lab hosts that are emulated machines, for what needs both systemd and a kernel of its own.

QEMU runs inside the lab, with one port on its bridge. Commands reach the host by SSH.
"""

import shlex

from tests.system.image import FEW_PACKAGES, image
from tests.system.nspawn import Host, Lab, wait_for

RELEASE = "trixie"  # Debian 12 has no `docker compose`.
PACKAGES = [
    *FEW_PACKAGES,
    *("linux-image-amd64", "udev", "kmod", "e2fsprogs"),
    *("docker.io", "docker-cli", "docker-compose", "podman", "busybox-static", "iptables", "nftables"),
    "resource-agents",
]
I6300ESB = ["-device", "i6300esb"]
BMC = ["-device", "ipmi-bmc-sim,id=bmc", "-device", "isa-ipmi-kcs,bmc=bmc"]
PATIENCE = 600  # seconds
# With random addresses, QEMU would translate each program anew every time that it runs.
BOOT = "root=/dev/vda rw console=ttyS0 net.ifnames=0 cryptomgr.notests mitigations=off norandmaps"
NETWORK = """
[Unit]
Before=network.target
Wants=network.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=ip address add {address}/24 dev eth0
ExecStart=ip link set eth0 up
[Install]
WantedBy=multi-user.target
"""


class VirtualHost(Host):
    """A reboot or a reset leaves it off, with the last words of its kernel in `console`."""

    hardware = I6300ESB  # It takes effect at the next power-on.

    @property
    def image(self):
        return image(RELEASE, PACKAGES)

    @property
    def console(self):
        return (self.lab.folder / f"{self.name}.console").read_text(errors="replace")

    def install(self):
        super().install()
        self.lab.write(f"{self.root}/etc/systemd/system/lab-network.service", NETWORK.format(address=self.address))
        self.lab.write(f"{self.root}/etc/fstab", "shared /shared 9p trans=virtio,msize=512000 0 0\n")
        self.lab.run(f"""
            cd {self.root}
            ssh-keygen -q -N '' -t ed25519 -f ../key
            install -D -m 600 ../key.pub root/.ssh/authorized_keys2
            systemctl --root=. --quiet unmask systemd-udevd systemd-udev-trigger systemd-sysctl systemd-modules-load
            systemctl --root=. --quiet enable ssh lab-network
            mkfs.ext4 -q -d . {self.lab.folder}/{self.name}.disk 6G
        """)

    def power_on(self, wait=True):
        if self.powered:
            return
        self.port = f"h{self.number}b{next(self._boots)}"
        cgroup = self.lab.cgroup / self.port
        cgroup.mkdir()
        qemu = [
            *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-m", "2048", "-nodefaults", *self.hardware),
            *("-display", "none", "-serial", "stdio", "-no-reboot", "-device", "virtio-rng-pci"),
            *("-drive", f"file={self.lab.folder}/{self.name}.disk,format=raw,if=virtio,cache=unsafe"),
            *("-nic", f"tap,ifname={self.port},script=no,model=virtio,mac=02:00:00:00:00:{self.number:02x}"),
            *("-virtfs", f"local,security_model=none,mount_tag=shared,path={self.lab.shared}"),
            *("-kernel", f"{self.root}/vmlinuz", "-initrd", f"{self.root}/initrd.img", "-append", BOOT),
        ]
        self.lab.run(f"ip tuntap add {self.port} mode tap; ip link set {self.port} master br0 up")
        with open(self.lab.folder / f"{self.name}.console", "w") as console:
            script = f"echo 0 > {cgroup}/cgroup.procs; exec {shlex.join(qemu)}"
            self._process = self.lab.spawn(script, stdout=console, stderr=console)
        if wait:
            self.wait_booted()

    def _argv(self, command):
        assert self.powered, f"{self} is off:\n{self.console[-3000:]}"
        options = [
            *("StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=error", "BatchMode=yes"),
            *("ControlMaster=auto", "ControlPersist=yes", f"ControlPath=/run/lab/{self.port}.ssh"),
            *("ConnectTimeout=20", "ServerAliveInterval=10"),
        ]
        ssh = ["ssh", "-F", "none", "-i", f"/run/lab/{self.name}/key", *(f"-o{option}" for option in options)]
        return self.lab._argv([*ssh, f"root@{self.address}", shlex.join(super()._argv(command))])

    def _enter(self):
        return ["env", "LANG=C.UTF-8"]

    def run(self, command, *, timeout=PATIENCE, **options):
        return super().run(command, timeout=timeout, **options)

    def wait_booted(self):
        wait_for(lambda: self.ok(["true"]), f"{self} to answer", PATIENCE)
        super().wait_booted()

    def journal(self, *matches):
        """The journal as text, or the console of a host that is off."""
        if not self.powered:
            return self.console[-3000:]
        return self.out(["journalctl", "--output=short-precise", "--quiet", *matches], check=False)


class VirtualLab(Lab):
    """Emulation is slow, so only the hosts named in `virtual` are machines. The rest are containers."""

    def __init__(self, names, virtual):
        super().__init__(names, checkout=False)
        self.hosts = [VirtualHost(self, h.name, h.number) if h.name in virtual else h for h in self.hosts]
