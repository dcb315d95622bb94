"""Stands in for libvirt and QEMU on a lab host. Its transient guests are witnesses, and migrate over the lab's network.

Usage: libvirtd.py NODE COMMAND..., where the command is a guest's. As with QEMU, a migration goes on when its virsh
dies, and its last message may arrive late. One to this host fails while the file REFUSE exists.
"""

import re
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

FOLDER = Path("/run/libvirt")
SENDING, REFUSE = FOLDER / "sending", FOLDER / "refuse"  # The first holds the target of the latest migration.
PORT = 49152
STEPS, STEP = 15, 0.1  # of copying a guest's memory
TIMEOUT = 3.0
RUNNING, INCOMING = (1, 1), (3, 2)  # libvirt's numbers for a state and its reason


class Refusal(Exception):
    pass


class Libvirt:
    def __init__(self, node, command):
        self._node, self._command = node, command
        self._xml, self._guests = {}, {}  # An incoming guest has no process yet.
        self._jobs = {}  # Setting a job's event aborts it.
        self._lock = threading.Lock()

    def answer(self, verb, *words):
        options = dict(pairwise(words))
        domains = self._domains()
        if verb == "domstats":
            return "".join(f"Domain: '{n}'\n  state.state={s}\n  state.reason={r}\n" for n, (s, r) in domains.items())
        if verb == "list":
            return "".join(f"{name} {name}\n" for name in domains if "--autostart" not in words)
        if verb == "create":
            return self._run(self._define(Path(options["--file"]).read_text()))
        if (name := options["--domain"]) not in domains:
            raise Refusal(f"failed to get domain '{name}'")
        match verb:
            case "dumpxml":
                return self._xml[name]
            case "domcontrol" | "metadata":  # The stamp came with the definition.
                return "ok"
            case "domjobinfo":
                return f"Job type: {'Unbounded' if name in self._jobs else 'None'}"
            case "domjobabort":
                return self._jobs[name].set()
            case "shutdown":
                return self._guests[name].terminate()
            case "destroy":
                return self._end(name, signal.SIGKILL)
            case "migrate":
                return self._send(name, options["--desturi"])
        raise Refusal(f"unknown command: '{verb}'")

    def receive(self, connection):
        with connection, connection.makefile("rw", buffering=1) as peer:
            connection.settimeout(TIMEOUT)
            xml = peer.readline()
            name = self._define(xml)
            try:
                while (line := peer.readline()) == "memory\n" and not REFUSE.exists():
                    print("more", file=peer, flush=True)
                if line == "go\n" and self._xml.get(name) is xml:
                    self._run(name)
                    print("runs", file=peer, flush=True)
            finally:
                with self._lock:
                    if name not in self._guests and self._xml.get(name) is xml:
                        del self._xml[name]

    def _send(self, name, uri):
        target = uri.split("/")[2]
        self._jobs[name] = aborted = threading.Event()
        try:
            address = (f"192.0.2.{target.removeprefix('node')}", PORT)
            with socket.create_connection(address, TIMEOUT) as connection, connection.makefile("rw") as peer:
                SENDING.write_text(target)
                print(self._xml[name].replace("\n", " "), file=peer)
                for _ in range(STEPS):
                    print("memory", file=peer, flush=True)
                    if peer.readline() != "more\n" or aborted.wait(STEP) or name not in self._domains():
                        raise Refusal("operation aborted: migration out")
                SENDING.unlink(missing_ok=True)
                self._end(name, signal.SIGUSR1)
                print("go", file=peer, flush=True)
                if peer.readline() != "runs\n":
                    raise Refusal("the target did not resume the guest")
        finally:
            SENDING.unlink(missing_ok=True)
            del self._jobs[name]

    def _domains(self):
        with self._lock:
            for name in [name for name, guest in self._guests.items() if guest.poll() is not None]:
                del self._guests[name], self._xml[name]
            return {name: RUNNING if name in self._guests else INCOMING for name in self._xml}

    def _define(self, xml):
        name = re.findall("<name>(.*?)<", xml)[0]
        if name in self._domains():
            raise Refusal(f"domain '{name}' is already active")
        with self._lock:
            self._xml[name] = xml
        return name

    def _run(self, name):
        with self._lock:
            token = re.search(r":token [^>]*>(\d+)<", self._xml[name])  # The first release gives none.
            variables = {"HA_RESOURCE": name, "HA_NODE": self._node, "HA_TOKEN": token[1] if token else "0"}
            self._guests[name] = subprocess.Popen(self._command, env=variables)
            (FOLDER / f"qemu/{name}.pid").write_text(str(self._guests[name].pid))

    def _end(self, name, number):
        with self._lock:
            self._xml.pop(name)
            if guest := self._guests.pop(name, None):
                guest.send_signal(number)
                guest.wait()


def _serve(listener, talk):
    def quietly(connection):
        with suppress(OSError, IndexError, Refusal):
            talk(connection)

    while True:
        threading.Thread(target=quietly, args=listener.accept()[:1], daemon=True).start()


def main(node, *command):
    def talk(client):
        with client, client.makefile() as request:
            try:
                answer = libvirt.answer(*request.read().split("\0")) or "\n"
            except (OSError, KeyError, Refusal) as error:
                answer = f"error: {error}"
            client.sendall(answer.encode())

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    libvirt = Libvirt(node, command)
    (FOLDER / "qemu").mkdir(parents=True)
    threading.Thread(target=_serve, args=(socket.create_server(("", PORT)), libvirt.receive), daemon=True).start()
    _serve(socket.create_server(str(FOLDER / "socket"), family=socket.AF_UNIX), talk)


if __name__ == "__main__":
    main(*sys.argv[1:])
