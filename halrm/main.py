"""The `halrm` command."""

import dataclasses
import signal
import sys

from hacore.host.seams import Host
from hacore.host.service import Service, run_service
from halrm import requirements

_DESCRIPTION = (
    "The node daemon. It holds this node's lock, and starts, stops and watches its resources. "
    "SIGTERM leaves the cluster by shutdown_policy; SIGUSR2 exits for a restart, and leaves resources running."
)


def main() -> None:
    if problem := requirements.unmet():
        print(f"halrm: {problem}", file=sys.stderr)
        sys.exit(2)  # systemd does not restart it after this status.
    run_service("halrm", _DESCRIPTION, _build)


def _build(host: Host) -> Service:
    from hacore.waiting import first
    from halrm.agents.host import HostAgent
    from halrm.daemon import NodeDaemon
    from halrm.run_dir.record_files import RecordFiles
    from halrm.tools.service import ToolService
    from halrm.watchdog_client import WatchdogClient

    records = RecordFiles(host.files, host.config.run_dir)
    agent = HostAgent(dataclasses.replace(host, files=records))
    daemon = NodeDaemon(host, agent, WatchdogClient(host.config.run_dir), records.restore)
    tools = ToolService(host, daemon.heartbeats_fail)
    daemon.before_reports = tools.outbox.flush

    async def run() -> int:
        return await first(tools.run(), daemon.run()) or 0

    on_signal = {signal.SIGTERM: daemon.leave, signal.SIGINT: daemon.leave, signal.SIGUSR2: daemon.hand_over}
    return Service(run, on_signal)


if __name__ == "__main__":
    main()
