"""Real IPMI in front of a lab's BMC: `ipmi.py ADDRESS PORT BMC_PORT USER PASSWORD`. pyghmi needs its own process."""

import socket
import sys

from pyghmi.ipmi.bmc import Bmc


class Front(Bmc):
    def __init__(self, address, port, bmc_port, user, password):
        super().__init__({user: password}, port=int(port), address=f"::ffff:{address}")  # pyghmi needs an IPv6 socket
        self._behind, self._secret = (address, int(bmc_port)), password

    def get_power_state(self):
        return self._ask("status")

    def power_off(self):
        self._ask("off")

    def power_on(self):
        self._ask("on")

    def _ask(self, action):
        with socket.create_connection(self._behind) as connection, connection.makefile() as lines:
            connection.sendall(f"{action} {self._secret}\n".encode())
            return lines.readline().strip()


if __name__ == "__main__":
    front = Front(*sys.argv[1:])
    print("ready", flush=True)
    front.listen()
