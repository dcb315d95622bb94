"""Builds the `hacrm` daemon on the real host, and runs it."""

import signal
from typing import NoReturn

from hacore.host.seams import Host
from hacore.host.service import Service, run_service

_DESCRIPTION = "The cluster's manager. One is elected, and decides where resources run; the others stand by."
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR2)


def run() -> NoReturn:
    run_service("hacrm", _DESCRIPTION, _build)


def _build(host: Host) -> Service:
    from hacrm.daemon import ManagerDaemon
    from hacrm.fencing.agent import AgentFencer

    config, fencer = host.config, AgentFencer(host.files, host.machine)
    member = None
    if config.two_hosts:
        from hacrm.two_hosts.member import EtcdMember

        member = EtcdMember(host)
    if config.mqtt or config.http or config.notify:
        from hacrm.monitoring.service import WatchedDaemon

        watched = WatchedDaemon(host, fencer, member)
        return Service(watched.run, dict.fromkeys(_STOP_SIGNALS, watched.stop))
    daemon = ManagerDaemon(host, fencer, member=member)
    return Service(daemon.run, dict.fromkeys(_STOP_SIGNALS, daemon.stop))
