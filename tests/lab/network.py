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


def ip(*commands):
    run("ip", "-batch", "-", stdin="\n".join(commands) + "\n")
