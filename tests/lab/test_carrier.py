"""An address and the service that requires it, while the clients' network loses carrier. etcd has its own link."""

import json
import sys
import time

from hacore.records.resources import ResourceState
from tests.lab.client import fetch
from tests.lab.host import wait_until
from tests.lab.lab import DEFAULT
from tests.lab.network import ServiceNetwork

VIP = "198.51.100.10"
SERVER = f"""
import os, socket
listener = socket.create_server(('{VIP}', 80))
while True:
    try:
        with listener.accept()[0] as client:
            client.settimeout(0.25)
            client.recv(1000)
            client.sendall(b'HTTP/1.0 200 OK\\r\\n\\r\\n' + os.environ['HA_NODE'].encode())
    except OSError:
        pass
"""
CONFIG = f"""
[resources.vip]
type = "ip"
address = "{VIP}/24"

[resources.web]
type = "process"
command = {json.dumps([sys.executable, "-IS", "-c", SERVER])}

[rules.site]
type = "stack"
resources = ["vip", "web"]
"""


def settle(lab):
    def is_calm(state):
        steady = not any(each.unfit or each.wavering for each in state.probe_rounds.values())
        return steady and all(each.status.state is ResourceState.STARTED for each in state.resources.values())

    lab.until(is_calm, "every node to be fit, and everything to be started")


def failures(lab):
    return [line for host in lab.hosts for line in host.log().splitlines() if "failed on" in line]


def test_an_address_is_back_after_each_loss_of_carrier(lab):
    lab = lab(timings=DEFAULT)
    clients = ServiceNetwork()
    lab.start(CONFIG, before_daemons=clients.plug)
    wait_until(lambda: fetch(VIP), "the first answer")

    def holders():
        return [host for host in lab.hosts if f" {VIP}/" in host.run("ip", "address").stdout]

    for _ in range(3):
        clients.carrier(lab.hosts, on=False)
        time.sleep(5)
        assert fetch(VIP) is None
        clients.carrier(lab.hosts, on=True)
        began = time.monotonic()
        wait_until(lambda: fetch(VIP), "an answer")
        print(f"answered {time.monotonic() - began:.2f} s after the carrier was back on all hosts")

    settle(lab)
    owner = lab[wait_until(lambda: fetch(VIP), "an answer")]
    clients.carrier([owner], on=False)
    began = time.monotonic()
    successor = lab[wait_until(lambda: fetch(VIP), "an answer from another host")]
    print(f"answered {time.monotonic() - began:.2f} s after the owner alone lost its carrier")
    clients.carrier([owner], on=True)
    assert holders() == [successor] != [owner]

    settle(lab)
    assert failures(lab) == []
    assert lab.resets() == []


def test_a_link_that_goes_down_or_is_made_again_costs_no_budget(lab):
    lab = lab()
    clients = ServiceNetwork()
    gateway = '[resources.gateway]\ntype = "ip"\naddress = "fe80::1/64"\ninterface = "eth1"\n'
    lab.start(CONFIG + gateway, before_daemons=clients.plug)

    def is_back():
        return fetch(VIP) and sum(" fe80::1/" in host.run("ip", "address").stdout for host in lab.hosts) == 1

    def set_up(host):
        host.run("ip", "link", "set", "eth1", "up", check=True)

    wait_until(is_back, "both addresses")
    for fault, mend in [(("set", "eth1", "down"), set_up), (("delete", "eth1"), clients.plug)]:
        settle(lab)
        for host in lab.hosts:
            host.run("ip", "link", *fault, check=True)
        time.sleep(3)
        began = time.monotonic()
        for host in reversed(lab.hosts):
            mend(host)
        wait_until(is_back, "both addresses to be back")
        print(f"back {time.monotonic() - began:.2f} s after the end of: ip link {' '.join(fault)}")
    settle(lab)
    assert failures(lab) == []
