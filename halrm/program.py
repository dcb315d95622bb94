"""Builds the `halrm` daemon on the real host, and runs it."""

import dataclasses
import os
import signal
from typing import NoReturn

from hacore.host.seams import Host
from hacore.host.service import Service, run_service
from hacore.local.journal_files import LOCK_FILE, journal_folder
from hacore.records.events import Event, Level
from halrm import requirements

_DESCRIPTION = (
    "The node daemon. It holds this node's lock, and starts, stops and watches its resources. "
    "SIGTERM leaves the cluster by shutdown_policy; SIGUSR2 exits for a restart, and leaves resources running."
)


def run() -> NoReturn:
    run_service("halrm", _DESCRIPTION, _build)


def _build(host: Host) -> Service:
    if problem := requirements.unmet():
        host.log(Event("cannot-start", problem, node=host.config.name, level=Level.ERROR))
        # The first release ran addresses and units without these calls. To drop its lock would cost the host a reset.
        if not os.path.exists(f"{journal_folder(host.config.run_dir)}/{LOCK_FILE}"):
            return Service(_refuse, {})
    return _daemon(host)


async def _refuse() -> int:
    return 2  # systemd does not restart it after this status.


def _daemon(host: Host) -> Service:
    from hacore.waiting import first
    from halrm.agents.host import HostAgent
    from halrm.daemon import NodeDaemon
    from halrm.enrolment.certificates import tend_certificates
    from halrm.run_dir.record_files import RecordFiles
    from halrm.tools.service import ToolService
    from halrm.watchdog_client import WatchdogClient

    records = RecordFiles(host.files, host.config.run_dir)
    agent = HostAgent(dataclasses.replace(host, files=records))
    daemon = NodeDaemon(host, agent, WatchdogClient(host.config.run_dir), records.restore)
    tools = ToolService(host, daemon.heartbeats_fail)
    daemon.before_reports = tools.outbox.flush

    async def together() -> int:
        return await first(tools.run(), daemon.run(), tend_certificates(host, daemon.note_certificates)) or 0

    on_signal = {signal.SIGTERM: daemon.leave, signal.SIGINT: daemon.leave, signal.SIGUSR2: daemon.hand_over}
    return Service(together, on_signal)
