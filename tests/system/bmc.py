"""An IPMI BMC that switches an nspawn host's power. It runs on the lab's bridge, as a program of its own."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

USER, PASSWORD = "ha", "not-for-the-log"


def port_of(host):
    return 6230 + host.number


@contextmanager
def running_bmcs(hosts):
    with ExitStack() as stack:
        for host in hosts:
            stack.enter_context(_running_bmc(host))
        yield


@contextmanager
def _running_bmc(host):
    lab, port = host.lab, port_of(host)
    command = [sys.executable, __file__, host.name, port, lab.switch, lab.folder / f"{host.name}.on"]
    with lab.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        yield


def _serve(name, port, switch, power_light):
    import threading

    from pyghmi.ipmi.bmc import Bmc

    class Switch(Bmc):
        def get_power_state(self):
            return "on" if Path(power_light).exists() else "off"

        def power_off(self):
            Path(switch).write_text(f"power_off {name}\n")

        def power_on(self):
            Path(switch).write_text(f"power_on {name}\n")

    bmc = Switch({USER: PASSWORD}, port=int(port))
    threading.Thread(target=bmc.listen, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
