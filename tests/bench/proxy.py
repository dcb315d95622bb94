"""A client's outage when the HAProxy of the host that has the address is stopped for good.

These jobs need a real systemd, or a kernel of their own, and so put up their own walls.
"""

import random
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from tests.bench.cluster import PROGRAMS, RUNS
from tests.system import haproxy
from tests.system.cluster import lab_cluster
from tests.system.nspawn import wait_for
from tests.system.qemu import Guest

CLIENT = PROGRAMS / "client.py"
KEEPALIVED = f"""
vrrp_track_process proxy {{
    process haproxy
}}
vrrp_instance site {{
    interface eth0
    virtual_router_id 1
    virtual_ipaddress {{
        {haproxy.VIP}/24
    }}
    track_process {{
        proxy
    }}
}}
"""
START_HAPROXY = "haproxy -W -f haproxy.cfg -p /run/haproxy.pid"


def with_hacrm():
    outages = []
    with lab_cluster(["node1", "node2", "node3"]) as cluster:
        haproxy.install(cluster.nodes)
        cluster.found(cluster.nodes)
        cluster.apply(haproxy.CONFIG)
        for turn in range(RUNS):
            for host in cluster.nodes:
                cluster.wait_started(f"proxy@{host.name}", on=host)
            holder, ready = cluster.wait_started("vip"), cluster.lab.shared / f"ready{turn}"
            haproxy.break_config(holder)
            client = cluster.lab.spawn([sys.executable, CLIENT, haproxy.VIP, ready], stdout=subprocess.PIPE)
            wait_for(ready.exists, "the first answer")
            time.sleep(random.uniform(0.2, 1))
            holder.run("systemctl stop haproxy")
            outages.append(float(client.communicate()[0]))
            haproxy.mend_config(holder)
            cluster.hactl("clear", "proxy")
    return {"outage": outages}


def with_keepalived():
    """`track_process` needs the kernel's process events, which reach no container. The client runs on the backup."""
    outages = []
    with ExitStack() as stack:
        folder, ports = Path(stack.enter_context(tempfile.TemporaryDirectory())), _free_ports()
        guests = [stack.enter_context(closing(_guest(folder, number, ports))) for number in (1, 2)]
        for number, guest in enumerate(guests, 1):
            _set_up(guest, number)
        for turn in range(RUNS):
            holder = wait_for(lambda: next((g for g in guests if haproxy.VIP in g.run("ip address")), None), "the VIP")
            [backup] = [guest for guest in guests if guest is not holder]
            backup.run(f"(/usr/bin/python3 -IS {CLIENT} {haproxy.VIP} ready{turn} > outage{turn} &)")
            wait_for((backup.share / f"ready{turn}").exists, "the first answer")
            time.sleep(random.uniform(2, 3))  # The backup has then left its fault state, and heard from the holder.
            holder.run("kill $(cat /run/haproxy.pid)")
            outages.append(float(wait_for((backup.share / f"outage{turn}").read_text, "the other host's answer")))
            holder.run(START_HAPROXY)
    return {"outage": outages}


def _free_ports():
    with socket.socket(type=socket.SOCK_DGRAM) as one, socket.socket(type=socket.SOCK_DGRAM) as other:
        one.bind(("127.0.0.1", 0))
        other.bind(("127.0.0.1", 0))
        return one.getsockname()[1], other.getsockname()[1]


def _guest(folder, number, ports):
    own, other = ports if number == 1 else reversed(ports)
    cable = ["-netdev", f"socket,id=peer,localaddr=127.0.0.1:{own},udp=127.0.0.1:{other}"]
    (folder / str(number)).mkdir()
    return Guest(folder / str(number), [*cable, "-device", f"virtio-net,netdev=peer,mac=02:00:00:00:00:0{number}"])


def _set_up(guest, number):
    (guest.share / "haproxy.cfg").write_text(Path("/etc/haproxy/haproxy.cfg").read_text() + haproxy.FRONTEND)
    (guest.share / "keepalived.conf").write_text(KEEPALIVED)
    guest.wait_for_boot()
    guest.run(
        "mkdir -p /run/lib /run/haproxy; ln -s /run/modules /run/lib/modules; /usr/sbin/modprobe -d /run virtio_net"
    )
    guest.run(
        f"hostname node{number}; ip link set lo up; ip link set eth0 up; ip address add 192.0.2.{number}/24 dev eth0"
    )
    guest.run(f"{START_HAPROXY} && keepalived --use-file=$PWD/keepalived.conf")
