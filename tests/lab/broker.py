"""Debian's mosquitto, and its own clients."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess

from tests.lab.host import wait_until

PROGRAM = shutil.which("mosquitto") or "/usr/sbin/mosquitto"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Broker:
    """Use it in a `with`. It keeps nothing across a restart."""

    def __init__(self, folder, address, port, settings="allow_anonymous true", client_flags=()):
        self.folder = folder
        self.url = f"mqtt://{address}:{port}"
        self._place = (address, port)
        self._flags = ["-h", address, "-p", str(port), *map(str, client_flags)]
        self._process = None
        self._listeners = []
        (folder / "mosquitto.conf").write_text(f"user {getpass.getuser()}\nlistener {port} {address}\n{settings}\n")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        for process in (*self._listeners, self._process):
            process.kill()
            process.wait()

    def start(self):
        with open(self.folder / "mosquitto.log", "a") as log:
            self._process = subprocess.Popen([PROGRAM, "-c", self.folder / "mosquitto.conf"], stderr=log)
        wait_until(self._listens, "mosquitto")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def freeze(self):
        os.kill(self._process.pid, signal.SIGSTOP)

    def thaw(self):
        os.kill(self._process.pid, signal.SIGCONT)

    def publish(self, topic, payload, retain=False):
        command = ["mosquitto_pub", *self._flags, "-q", "1", "-t", f"hacrm/default/{topic}", *["-r"] * retain]
        subprocess.run([*command, "-s" if payload else "-n"], input=payload.encode(), check=True)

    def listen(self):
        """Returns a function that gives every (topic, document) that mosquitto_sub has seen. None clears a topic."""
        path = self.folder / f"heard-{len(self._listeners)}"
        with open(path, "w") as out:
            command = ["mosquitto_sub", *self._flags, "-t", "hacrm/default/#", "-T", "+/+/metrics/#", "-F", "%t %p"]
            self._listeners.append(subprocess.Popen(command, stdout=out))

        def heard():
            lines = (line.partition(" ") for line in path.read_text().split("\n")[:-1])
            return [(topic.removeprefix("hacrm/default/"), json.loads(text or "null")) for topic, _, text in lines]

        wait_until(lambda: self.publish("ready", "1") or ("ready", 1) in heard(), "mosquitto_sub")
        return heard

    def retained(self):
        """What a client that comes now is given."""
        heard = self.listen()()
        self._listeners[-1].kill()
        return {topic: each for topic, each in dict(heard).items() if each and topic not in ("ready", "events")}

    def _listens(self):
        assert self._process.poll() is None, (self.folder / "mosquitto.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(self._place) == 0
