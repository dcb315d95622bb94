"""The lab's switch. The harness has an address on it, and reaches every host whatever is cut."""

import itertools
import subprocess

HARNESS = "192.0.2.254"


def run(*command, stdin=None):
    done = subprocess.run([str(word) for word in command], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout


class Network:
    def __init__(self):
        self._numbers = itertools.count()
        self._cut = set()
        ip(
            "link set lo up",
            "link add br0 address 02:00:00:00:00:fe type bridge",
            f"address add {HARNESS}/24 dev br0",
            "link set br0 up",
        )
        self._enforce()

    def plug(self, host, pid):
        """Returns the switch's port. A dead host's lingers for a moment, so each has a fresh name."""
        port = f"{host.name}-{next(self._numbers)}"
        ip(f"link add {port} type veth peer name eth0 address {host.mac} netns {pid}", f"link set {port} master br0 up")
        return port

    def cut(self, these, those, one_way=False):
        """Drop what any of these hosts sends to any of those, and unless `one_way`, the reverse."""
        pairs = {(this, that) for this in these for that in those if this is not that}
        self._cut |= pairs if one_way else pairs | {(that, this) for this, that in pairs}
        self._enforce()

    def cut_only(self, pairs):
        """Drop what the first host of each pair sends to the second, and nothing else."""
        self._cut = set(pairs)
        self._enforce()

    def heal(self):
        self._cut.clear()
        self._enforce()

    def close(self):
        ip("link delete br0")

    def _enforce(self):
        rules = "".join(f'ether saddr {this.mac} oifname "{that.name}-*" drop\n' for this, that in self._cut)
        table = f"table bridge lab {{ chain forward {{ type filter hook forward priority 0\n{rules}}}\n}}\n"
        run("nft", "-f", "-", stdin="flush ruleset\n" + table)


class ServiceNetwork:
    """A second switch, 198.51.100.0/24, between the harness and each host's eth1. The cluster does not talk over it."""

    def __init__(self):
        # The idle port keeps the harness's own carrier up while every host's cable is out.
        ip(
            "link add br1 address 02:00:00:00:01:fe type bridge",
            "address add 198.51.100.254/24 dev br1",
            "link add idle type veth peer name idle-end",
            "link set idle master br1 up",
            "link set idle-end up",
            "link set br1 up",
        )

    def plug(self, host):
        ip(f"link add s-{host} type veth peer name eth1 netns {host.init}", f"link set s-{host} master br1 up")
        setup = f"address add {host.address.replace('192.0.2', '198.51.100')}/24 dev eth1\nlink set eth1 up\n"
        host.run("ip", "-batch", "-", input=setup, check=True)

    def carrier(self, hosts, on):
        ip(*(f"link set s-{host} {'up' if on else 'down'}" for host in hosts))
        for host in hosts:
            host.note(f"eth1 {'has' if on else 'loses'} carrier")


def ip(*commands):
    run("ip", "-batch", "-", stdin="\n".join(commands) + "\n")
