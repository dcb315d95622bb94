"""A simulated BMC that speaks real IPMI on loopback: `bmc.py PASSWORD FILE`.

Its user is `admin`, and FILE holds the power's state, `on` or `off`. It prints its port once it listens.
"""

import sys
from pathlib import Path

from pyghmi.ipmi.bmc import Bmc


class FileBmc(Bmc):
    def __init__(self, password, power):
        super().__init__({"admin": password}, port=0, address="::ffff:127.0.0.1")  # pyghmi needs an IPv6 socket
        self.port = self.serversocket.getsockname()[1]
        self.power = Path(power)

    def get_power_state(self):
        return self.power.read_text()

    def power_off(self):
        self.power.write_text("off")

    def power_on(self):
        self.power.write_text("on")


if __name__ == "__main__":
    bmc = FileBmc(*sys.argv[1:])
    print(bmc.port, flush=True)
    bmc.listen()
