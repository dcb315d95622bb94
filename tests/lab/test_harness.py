"""The lab itself does what the other tests rely on."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import time

import pytest

from hacore.store.base import Put
from tests.lab.host import wait_until
from tests.lab.witness import Witness
from tests.unit.hacore.store.servers import changes_until, persist


def test_the_checker_sees_an_overlap(tmp_path):
    witness = Witness(tmp_path / "witness")
    witness.path.write_text("web node1 7 1 1.0 2.0 alive\ndb node2 7 1 1.0 9.0 alive\nweb node2 8 2 3.0 4.0 alive\n")
    assert witness.overlaps() == []
    with open(witness.path, "a") as file:
        file.write("web node1 7 1 1.0 3.5 alive\nweb node1 7")
    assert [(first.node, second.node) for first, second in witness.overlaps()] == [("node1", "node2")]


def test_a_witness_outlives_a_freeze(tmp_path):
    witness = Witness(tmp_path / "witness")
    names = {"HA_RESOURCE": "web", "HA_NODE": "node1", "HA_TOKEN": "1"}
    with subprocess.Popen(json.loads(witness.command()), env=names) as service:
        try:
            witness.running("web")
            service.send_signal(signal.SIGSTOP)
            time.sleep(0.1)
            service.send_signal(signal.SIGCONT)
            witness.running("web")
        finally:
            service.terminate()
    assert [copy.word for copy in witness.copies()] == ["stopped"]


def test_hosts_are_apart_and_the_lab_has_no_way_out(lab):
    lab = lab(2, 0)
    one, two = lab.hosts
    assert os.getpid() == 1
    assert {name for _, name in socket.if_nameindex()} == {"lo", "br0"}
    for host in lab.hosts:
        host.power_on(services=[])
    facts = [host.run("cat", "/proc/sys/kernel/random/boot_id", "/proc/uptime").stdout.split() for host in lab.hosts]
    assert facts[0][0] != facts[1][0]
    assert float(facts[1][1]) - float(facts[0][1]) >= two.clock_offset - one.clock_offset - 0.001


def test_a_cut_can_be_one_way(lab):
    lab = lab(2, 0)
    one, two = lab.hosts
    listen = "import socket; s = socket.socket(type=2); s.bind(('', 9)); print()\nwhile True: print(s.recv(99))"
    for host in lab.hosts:
        host.services = {"ear": ["python", "-uc", listen]}
        host.power_on()
        wait_until((host.folder / "ear.log").read_text, "the listener")

    def send(word, source, target):
        source.run("bash", "-c", f"printf {word} > /dev/udp/{target.address}/9", check=True)

    def hear(word, source, target):
        send(word, source, target)
        return wait_until(lambda: word in (heard := (target.folder / "ear.log").read_text()) and heard, word)

    hear("before", one, two), hear("before", two, one)
    lab.network.cut([one], [two], one_way=True)
    send("lost", one, two)
    hear("back", two, one)
    lab.network.heal()
    assert "lost" not in hear("healed", one, two)


def test_the_reset_command_ends_everything_on_its_host_and_nothing_else(lab):
    lab = lab(2, 0)
    for host in lab.hosts:
        names = [f"HA_RESOURCE=on-{host.name}", f"HA_NODE={host.name}", "HA_TOKEN=1"]
        host.services = {"witness": ["env", *names, *json.loads(lab.witness.command("stubborn"))]}
        host.power_on()
    one, two = lab.hosts
    lab.witness.running("on-node1")
    one.run(*one.reset_command, check=True)
    assert (lab.resets(), one.on, two.on) == ([one], False, True)
    wait_until(lambda: list(one.processes()) == [1], "the host's processes to go")
    lab.witness.running("on-node2")
    one.power_on()
    lab.witness.running("on-node1", started_after=one.resets[0])


@pytest.mark.parametrize("fault", ["power", "partition"])
def test_an_etcd_watch_outlives_the_member_that_it_was_on(lab, fault, monkeypatch):
    monkeypatch.setattr("hacore.store.etcd.watch.RESUME_TIMEOUT", 60)
    lab = lab(tls=True)
    for host in lab.hosts:
        host.power_on(services=["etcd"])

    async def watch_through_it(store):
        watch = store.watch("", await persist(store.commit, [], [Put("before", b"")]) - 1)
        await anext(watch)
        lost = lab.hosts[lab.store_config.endpoints.index(store.client.endpoints.current)]
        began = lost.power_off() if fault == "power" else lab.isolate(lost)
        waiting = asyncio.create_task(changes_until(watch, "after"))
        await asyncio.to_thread(lab.with_store, lambda other: persist(other.commit, [], [Put("after", b"")]))
        changes = await waiting
        print(f"The watch was silent for {time.time() - began:.2f} s")
        await watch.aclose()
        return {key for key, _ in changes}

    assert lab.with_store(watch_through_it) == {"after"}
