import subprocess

import pytest

from tests.lab import isolation
from tests.lab.agent import make_agent


def shell(script):
    assert isolation.inside()
    return subprocess.run(["sh", "-ec", script], stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.fixture
def wired(lab, tmp_path):
    """Inside the lab's walls: gives an agent and a shell, on a host whose eth0 is cabled to the namespace `peer`."""

    def build():
        shell("""
            mount -t tmpfs tmpfs /run
            ip link set lo up
            ip netns add peer
            ip link add eth0 address 02:00:00:00:00:01 type veth peer name eth0 netns peer
            ip address add 192.0.2.1/24 dev eth0
            ip address add 2001:db8::1/64 dev eth0 nodad
            ip -n peer address add 192.0.2.2/24 dev eth0
            ip -n peer address add 2001:db8::2/64 dev eth0 nodad
            ip link set eth0 up
            ip -n peer link set eth0 up
        """)
        return make_agent(tmp_path / "run"), shell

    return build
