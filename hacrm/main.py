"""The `hacrm` command."""

import signal

from hacore.host.seams import Host
from hacore.host.service import Service, run_service

_DESCRIPTION = "The cluster's manager. One is elected, and decides where resources run; the others stand by."


def main() -> None:
    run_service("hacrm", _DESCRIPTION, _build)


def _build(host: Host) -> Service:
    from hacrm.daemon import Daemon
    from hacrm.fence_agent import AgentFencer

    daemon = Daemon(host, AgentFencer(host.files, host.machine))
    return Service(daemon.run, dict.fromkeys((signal.SIGTERM, signal.SIGINT, signal.SIGUSR2), daemon.stop))


if __name__ == "__main__":
    main()
