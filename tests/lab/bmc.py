"""A simulated BMC for a lab host. It is at the harness's address, so a host reaches it whatever is cut between hosts.

It has a tiny protocol of its own, which `agents/fence_lab` speaks. `ipmi.py` puts real IPMI in front of that.
"""

import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from tests.lab.network import HARNESS

USER, PASSWORD = "ha", "not-for-the-log"
HERE = Path(__file__).parent


class Bmc:
    def __init__(self, host, number, boot_time, ipmi):
        self.host = host
        self.boot_time = boot_time  # from `on` until the host runs anything
        self.switched = []  # "off" and "on", as a fence agent asked for them
        self.errors = []
        self.port, self.ipmi_port = 6240 + number, 6230 + number
        self._password, self._dead = PASSWORD, False
        self._wants_ipmi, self._ipmi = ipmi, None
        self._booting = None
        self._listener = socket.create_server((HARNESS, self.port))
        threading.Thread(target=self._serve, daemon=True).start()
        self._restart_ipmi()

    @property
    def powered(self):
        return self._booting is not None or self.host.on

    def device(self, password_file):
        """The keys of `fence` in cluster.toml."""
        if self._wants_ipmi:
            params = {"ipport": str(self.ipmi_port), "username": USER, "lanplus": "1", "cipher": "3", "power_wait": "0"}
        else:
            params = {"ipport": str(self.port)}
        agent = "fence_ipmilan" if self._wants_ipmi else str(HERE / "agents/fence_lab")
        return {"agent": agent, "params": {"ip": HARNESS, **params}, "secrets": {"password": str(password_file)}}

    def die(self):
        """From now on it answers nothing, as if it had lost power with its host."""
        self.host.note("its BMC dies")
        self._dead = True
        self._restart_ipmi()

    def revive(self):
        self.host.note("its BMC is back")
        self._dead = False
        self._restart_ipmi()

    def set_password(self, password=PASSWORD):
        self._password = password
        self._restart_ipmi()

    def close(self):
        with self.host.power:
            self._dead, self._booting = True, None
        self._restart_ipmi()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _restart_ipmi(self):
        if self._ipmi is not None:
            self._ipmi.kill()
            self._ipmi.communicate()
            self._ipmi = None
        if self._wants_ipmi and not self._dead:
            arguments = map(str, (HARNESS, self.ipmi_port, self.port, USER, self._password))
            self._ipmi = subprocess.Popen([sys.executable, "-P", HERE / "ipmi.py", *arguments], stdout=subprocess.PIPE)
            assert self._ipmi.stdout.readline() == b"ready\n"

    def _serve(self):
        with suppress(OSError):  # It has been closed.
            while True:
                threading.Thread(target=self._talk, args=self._listener.accept()[:1], daemon=True).start()

    def _talk(self, client):
        with suppress(OSError), client, client.makefile() as lines:
            action, _, password = lines.readline().rstrip("\n").partition(" ")
            if answer := self._guarded(self._answer, action, password):
                client.sendall(f"{answer}\n".encode())
            lines.read()  # A dead one leaves its caller waiting.

    def _answer(self, action, password):
        if self._dead:
            return None
        if password != self._password:
            return "wrong password"
        if action in ("off", "on"):
            self.host.note(f"its BMC is told: {action}")
            self.switched.append(action)
        if action == "off":
            self._booting = None
            self.host.power_off()
        elif action == "on" and not self.powered:
            self._booting = threading.Timer(self.boot_time, self._guarded, [self._boot])
            self._booting.daemon = True
            self._booting.start()
        return "on" if self.powered else "off"

    def _boot(self):
        if self._booting is threading.current_thread():
            try:
                if not self.host.on:
                    self.host.power_on()
            finally:
                self._booting = None

    def _guarded(self, work, *arguments):
        """An error in a thread would fail no test, so the lab looks for these at its end."""
        try:
            with self.host.power:
                return work(*arguments)
        except Exception as error:
            self.errors.append(error)
            return None
