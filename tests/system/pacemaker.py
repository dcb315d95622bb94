"""A Pacemaker cluster on nspawn hosts, from Debian's own units and tools."""

import os
from xml.etree import ElementTree

from tests.bench.pacemaker import COROSYNC, NODE
from tests.system import bmc
from tests.system.nspawn import CLIENT, wait_for

# It would throttle on the load average, which all hosts share. The deadtime only delays the first election.
PROPERTIES = "property load-threshold=0% dc-deadtime=5s\n"
FENCE = """
primitive fence-{host} stonith:fence_ipmilan params pcmk_host_list={host} \
    ip={address} ipport={port} username={user} password={password} lanplus=1 cipher=3
location fence-{host}-elsewhere fence-{host} -inf: {host}
"""


def start_pacemaker(hosts, config):
    """`config` is in the words of `crm configure`. Each host also gets a fence device, which is its BMC."""
    nodes = "".join(NODE.format(host=host, number=host.number) for host in hosts)
    # A busy machine must not cost a host its membership.
    corosync = COROSYNC.format(timing="token: 10000", nodes=nodes, two_node=len(hosts) == 2)
    key = os.urandom(128).hex()
    for host in hosts:
        host.write("/etc/corosync/corosync.conf", corosync)
        host.write("/etc/corosync/authkey", key, 0o400)
        host.run("systemctl enable --now corosync")
    for host in hosts:
        host.run("systemctl enable --now pacemaker")
    wait_for(lambda: len(_status(hosts[0]).findall("nodes/node[@online='true']")) == len(hosts), "Pacemaker's nodes")
    login = {"address": CLIENT, "user": bmc.USER, "password": bmc.PASSWORD}
    fences = "".join(FENCE.format(host=host, port=bmc.port_of(host), **login) for host in hosts)
    hosts[0].write("/root/cluster.crm", PROPERTIES + fences + config)
    hosts[0].run("crm --force configure load update cluster.crm")


def roles(host):
    """Returns where Pacemaker sees each resource, as a set of (name, role, node). Fence devices are left out."""
    return {
        (each.get("id"), each.get("role"), node.get("name"))
        for each in _status(host).iterfind("resources//resource")
        for node in each.iterfind("node")
        if not each.get("resource_agent").startswith("stonith")
    }


def failures(host):
    return [each.attrib for each in _status(host).iterfind("failures/failure")]


def _status(host):
    return ElementTree.fromstring(host.out(["crm_mon", "--output-as=xml"], check=False) or "<none/>")
