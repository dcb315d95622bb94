"""One lab host: its own network, processes, /run, clocks and boot id."""

import os
import signal
import subprocess
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.lab.network import ip

PATIENCE = 90  # for anything that should happen; a loaded machine is slow, not wrong
DAEMONS = ("halrm-watchdog", "hacrm", "halrm")
PRELOAD = "hactl-preload"
READY = "The watchdog is ready"

# Its init ignores SIGCHLD, and so reaps every orphan.
INIT = """
set -e
mount -t tmpfs tmpfs /run
mount -t sysfs -o ro sysfs /sys
mkdir /run/lab
echo "$2" > /run/lab/boot_id
mount --bind /run/lab/boot_id /proc/sys/kernel/random/boot_id
echo "$1" > /proc/sys/kernel/hostname
echo up
exec env --ignore-signal=CHLD sleep infinity
"""
# As systemd would with Restart=always.
SUPERVISE = """
unit=/run/lab/$1; shift
while [ -e "$unit.wanted" ]; do
    sh -c 'echo $$ > "$0.pid"; exec "$@"' "$unit" "$@"
    status=$?
    echo "$(date '+%F %T.%3N') ${unit##*/} exited with status $status"
    echo $status > "$unit.status"
    rm "$unit.pid"
    [ $status = 2 ] && break
    sleep 0.05
done
rm "$unit.active"
"""
# The watchdog's reset_command. The first line keeps it from ever acting outside a lab host.
RESET = """
[ -e /run/lab/boot_id ] || exit 1
ip link set eth0 down
kill -KILL -1
: > /run/lab/reset
date +%s.%N >> "$0"
"""


def wait_until(condition, what, timeout=PATIENCE, every=0.05):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s in vain for {what}"
        time.sleep(every)
    return value


class Host:
    def __init__(self, number, folder, network):
        self.name = f"node{number}"
        self.address = f"192.0.2.{number}"
        self.mac = f"02:00:00:00:00:{number:02x}"
        self.clock_offset = 1000 * number  # of its monotonic and boot clocks; takes effect at power-on
        self.folder = folder / self.name  # its disk
        self.etc = self.folder / "etc"
        self.services = {daemon: [daemon] for daemon in DAEMONS}  # name to command; started in this order
        self.environment = {}  # for everything that runs on it
        self.reset_command = ["sh", "-c", RESET, str(self.folder / "resets")]
        self._network = network
        self._unshare = self._init = self._port = None
        self.etc.mkdir(parents=True)
        (self.folder / "resets").touch()

    def __repr__(self):
        return self.name

    @property
    def on(self):
        """A host that its watchdog reset stays off until `power_on`."""
        return self._init is not None and not self.path("/run/lab/reset").exists()

    @property
    def init(self):
        """The pid of its first process, as the harness numbers it."""
        return self._init

    @property
    def resets(self):
        """When its watchdog reset it, in wall time."""
        return [float(line) for line in (self.folder / "resets").read_text().split()]

    def path(self, inside):
        return Path(f"/proc/{self._init}/root{inside}")

    def power_on(self, services=None):
        assert not self.on
        self.power_off()
        spaces = ["--net", "--pid", "--mount", "--uts", "--ipc", "--time", "--fork", "--mount-proc", "--kill-child"]
        clocks = [f"--monotonic={self.clock_offset}", f"--boottime={self.clock_offset}"]
        command = ["unshare", *spaces, *clocks, "sh", "-c", INIT, "init", self.name, str(uuid.uuid4())]
        self._unshare = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
        with self._unshare.stdout as out:
            assert out.readline() == b"up\n"
        self._init = int(Path(f"/proc/{self._unshare.pid}/task/{self._unshare.pid}/children").read_text())
        self._port = self._network.plug(self, self._init)
        setup = f"link set lo up\naddress add {self.address}/24 dev eth0\nlink set eth0 up\n"
        self.run("ip", "-batch", "-", input=setup, check=True)
        self.note("power on")
        for service in self.services if services is None else services:
            self.start(service)

    def power_off(self):
        """The link goes first, so that no peer hears a connection being closed. Returns the wall time."""
        if self._init is not None:
            ip(f"link set {self._port} down")
            self._unshare.kill()
            os.kill(self._init, signal.SIGKILL)
            self._unshare.wait()
            with suppress(ChildProcessError):  # unshare may have reaped it with its last breath
                os.waitpid(self._init, 0)  # an orphan now, and so ours; it is the last of its host to go
            self._init = None
            self.note("power off")
        return time.time()

    def freeze(self):
        """A hang. The watchdog daemon is spared, since it stands for a device that would still fire."""
        self.note("freeze")
        ip(f"link set {self._port} down")
        self._signal_all(signal.SIGSTOP, spare=self.pid("halrm-watchdog"))

    def thaw(self):
        self.note("thaw")
        self._signal_all(signal.SIGCONT)
        ip(f"link set {self._port} up")

    def start(self, service):
        assert not self.active(service), f"{service} already runs on {self}"
        self.path(f"/run/lab/{service}.wanted").touch()
        self.path(f"/run/lab/{service}.active").touch()
        command = ["setsid", "--fork", "sh", "-c", SUPERVISE, "supervise", service, *self.services[service]]
        with open(self.folder / ("daemons.log" if service in DAEMONS else f"{service}.log"), "ab") as log:
            subprocess.run(self.entered(*command), stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=True)
        wait_until(lambda: self.pid(service) or not self.active(service), f"{service} to start", every=0.002)

    @contextmanager
    def until_ready(self, service):
        """Around a start of the watchdog daemon: waits until it answers, as systemd does before it goes on."""
        before = self.log().count(READY)
        yield
        if service == "halrm-watchdog":
            wait_until(lambda: self.log().count(READY) > before, f"the watchdog of {self} to be ready")

    def stop(self, service, number=signal.SIGTERM, kill_after=None):
        """Signal it, keep it from being restarted, and return its exit status."""
        self.path(f"/run/lab/{service}.wanted").unlink()
        sent = self.signal(service, number)
        if kill_after is not None:
            wait_until(lambda: not self.active(service) or time.time() > sent + kill_after, "the time to kill it")
            if pid := self.pid(service):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not self.active(service), f"{service} to exit on {self}")
        return int(self.path(f"/run/lab/{service}.status").read_text())

    def signal(self, service, number):
        """If it dies of it, it is restarted 50 ms later. Returns the wall time."""
        pid = wait_until(lambda: self.pid(service), f"{service} to run on {self}")
        self.note(f"{signal.Signals(number).name} to {service}")
        os.kill(pid, number)
        return time.time()

    def active(self, service):
        return self.path(f"/run/lab/{service}.active").exists()

    def pid(self, service):
        """As the harness numbers it, or None."""
        with suppress(FileNotFoundError, ValueError):
            return self.processes().get(int(self.path(f"/run/lab/{service}.pid").read_text()))
        return None

    def processes(self):
        """Each one's pid on the host, to its pid in the harness."""
        ours, found = os.readlink(f"/proc/{self._init}/ns/pid"), {}
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/ns/pid") == ours:
                    numbers = Path(f"/proc/{pid}/status").read_text().partition("NSpid:")[2].partition("\n")[0]
                    found[int(numbers.split()[-1])] = int(pid)
        return found

    def entered(self, *command):
        """The command line that runs `command` on this host."""
        spaces = ["--net", "--pid", "--mount", "--uts", "--ipc", "--time"]
        variables = {"HACRM_CONFIG": self.etc / "node.toml", **self.environment}
        settings = [f"{name}={value}" for name, value in variables.items()]
        return ["nsenter", f"--target={self._init}", *spaces, "env", *settings, *map(str, command)]

    def run(self, *command, **options):
        return subprocess.run(self.entered(*command), capture_output=True, text=True, timeout=2 * PATIENCE, **options)

    def hactl(self, *arguments, status=0):
        """Returns what it printed. With `status=None`, any exit status will do."""
        self.note(f"hactl {' '.join(arguments)}")
        done = self.run("hactl", *arguments)
        assert status in (None, done.returncode), f"hactl {arguments}: {done.returncode}\n{done.stdout}{done.stderr}"
        return done.stdout if "--json" in arguments else done.stdout + done.stderr

    def log(self):
        path = self.folder / "daemons.log"
        return path.read_text(errors="replace") if path.exists() else ""

    def note(self, text):
        now = time.time()
        with open(self.folder / "daemons.log", "a") as log:
            log.write(f"{time.strftime('%F %T', time.localtime(now))}.{int(now % 1 * 1000):03} *** {text}\n")

    def _signal_all(self, number, spare=None):
        for pid in set(self.processes().values()) - {self._init, spare}:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
