"""A group follows real traffic, and MQTT shows it."""

import json
import socket
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from hacore.records.groups import Phase
from tests.lab.broker import Broker
from tests.lab.host import wait_until
from tests.lab.network import HARNESS

GROUP = """
[groups.web]
max = 2
pools = { front = "192.0.2.100-192.0.2.101", back = "192.0.2.110-192.0.2.111" }
autoscale = { metric = "net_rx", above = "50KiB", below = "10KiB", window = "2s", cooldown = "1s" }
"""


def server(lab, side):
    script, address = Path(__file__).with_name("server.py"), "{{" + side + "}}"
    command = [sys.executable, "-IS", str(script), address, str(lab.folder / "gate"), str(lab.witness.path)]
    return f"""
[groups.web.members.{side}-ip]
type = "ip"
address = "{address}/24"

[groups.web.members.{side}]
type = "process"
command = {json.dumps(command)}
requires = ["{side}-ip"]
check = {{ tcp = "{address}:8000", interval = "2s", timeout = "5s" }}
"""


def ask(address, request=b""):
    with suppress(OSError), socket.create_connection((address, 8000), 2) as connection:
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        return connection.recv(100).decode()
    return None


@contextmanager
def traffic(address):
    over = threading.Event()

    def send():
        while not over.wait(0.1):
            ask(address, bytes(100_000))

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        over.set()
        sender.join()


def test_a_group_scales_with_its_traffic_and_survives_a_death_half_way(lab):
    lab = lab(node_toml=f'[mqtt]\nurl = "mqtt://{HARNESS}:1883"')
    with Broker(lab.folder, HARNESS, 1883) as broker:
        heard = broker.listen()
        lab.start(GROUP + server(lab, "front") + server(lab, "back"))
        first = [lab.started(f"web/0/{side}") for side in ("front", "back")]

        (lab.folder / "gate").touch()
        with traffic("192.0.2.100"):
            victim = lab[lab.witness.running("web/1/front").node]
            assert lab.until(lambda state: state.instances["web/1"].phase, "the store") is Phase.NEW
            assert victim.name != first[0].node
            victim.power_off()
            (lab.folder / "gate").unlink()
            heir = lab.started("web/1/front", on=lab.others(victim)).node
            lab.until(lambda state: state.groups["web"].settled, "the scale-out")
            for name, address in (("front", "192.0.2.101"), ("back", "192.0.2.111")):
                assert wait_until(lambda address=address: ask(address), address) == f"web/1/{name} {heir}"

        lab.until(lambda state: set(state.instances) == {"web/0"}, "the scale-in")
        assert not [host for host in lab.others(victim) if "192.0.2.101" in host.run("ip", "address").stdout]
        assert ask("192.0.2.110") == f"web/0/back {first[1].node}"
        for copy in first:
            lab.undisturbed(copy)

        wait_until(lambda: dict(heard())["resources/web/1/front"] is None, "its retained state to be cleared")
        wait_until(lambda: not dict(heard())[f"managers/{victim.name}"]["online"], "the last will")
        assert dict(heard())[f"nodes/{victim.name}"]["state"] == "offline"
        events = [each for topic, each in heard() if topic == "events"]
        story = [(each["kind"], each["node"], each["resource"]) for each in events]
        assert story.index(("fence", victim.name, None)) < story.index(("started", heir, "web/1/front"))
        assert "from 2 to 1 instances: net_rx has been" in [e["text"] for e in events if e["kind"] == "autoscale"][-1]
