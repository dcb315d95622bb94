"""The `halrm` command."""

import signal

from hacore.host.seams import Host
from hacore.host.service import Service, run_service

_DESCRIPTION = (
    "The node daemon. It holds this node's lock, and starts, stops and watches its resources. "
    "SIGTERM leaves the cluster by shutdown_policy; SIGUSR2 exits for a restart, and leaves resources running."
)


def main() -> None:
    run_service("halrm", _DESCRIPTION, _build)


def _build(host: Host) -> Service:
    from halrm.agents.host import HostAgent
    from halrm.daemon import Daemon
    from halrm.watchdog_client import WatchdogClient

    daemon = Daemon(host, HostAgent(host), WatchdogClient(host.config.run_dir))
    on_signal = {signal.SIGTERM: daemon.leave, signal.SIGINT: daemon.leave, signal.SIGUSR2: daemon.hand_over}
    return Service(daemon.run, on_signal)


if __name__ == "__main__":
    main()
