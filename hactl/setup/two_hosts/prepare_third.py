"""`hactl prepare-third`.

The new node.toml is the step that counts. Before it the host is one of two, as it was. After it the keeper's record
says that the work is unfinished, and is removed last.
"""

import asyncio
import stat
import time
from contextlib import closing, suppress
from pathlib import Path

import click
import msgspec

from hacore.cluster.two_hosts import hosts_of_two
from hacore.config.node import NodeConfig
from hacore.config.node_reader import load_node
from hacore.local.two_hosts import MemberRecord
from hacore.records.two_hosts import Stage
from hacore.store.base import StoreError
from hactl.cli.call import Call
from hactl.cli.command import Duration, command
from hactl.cli.failure import Exit, Failure
from hactl.setup import disk, preflight, units, watchdog
from hactl.setup.layout import Layout, data_folder, watchdog_table
from hactl.setup.two_hosts import keeper, node_text, readiness
from hactl.setup.two_hosts.looking import cluster_state
from halrm.seams import DeadlineStands, WatchdogError
from halrm.watchdog_client import WatchdogClient

EXPOSED = (
    "Until a third etcd member has joined, nothing fails over, and losing one host may stop the other's resources. "
    "`hactl disarm` keeps them running."
)


class Prepared(msgspec.Struct):
    name: str
    waiting_for: list[str]  # These hosts have yet to be prepared.
    warnings: list[str]


@command(output=Prepared, simulated=False)
@watchdog.options
@click.option("--timeout", type=Duration(), default="30s", show_default=True, help="How long to wait for the daemons.")
def prepare_third(call: Call, device: str | None, softdog: bool, reset_command: str | None, timeout: float) -> Prepared:
    """Make one of two hosts an ordinary node, so that a witness or a third host can be invited.

    Run it on each of the two while both are up, and then `hactl invite`. It sets up a watchdog, takes [two_hosts] out
    of node.toml, leaves the etcd member to systemd, and restarts the daemons. No resource is disturbed. It is safe to
    run again, which also finishes a run that was cut short.
    """
    layout = Layout()
    preflight.check_machine(call, layout, "This command")
    config, warnings = load_node(str(layout.node_config)), []
    if config.two_hosts is not None:
        readiness.check(config)
        warnings = _convert(call, config, layout, device, softdog, reset_command)
    elif keeper.record_file(config).exists():
        call.out.line("Finishing what an earlier run has begun.")
        units.systemctl("stop", units.MANAGER)
        _finish(config, layout)
    else:
        call.out.line(f"{config.name} is an ordinary node already.")
    waiting_for = _await_daemons(load_node(str(layout.node_config)), timeout)
    if waiting_for:
        call.out.line(f"{config.name} is prepared. Now run this on {waiting_for[0]}, and reboot neither host before.")
    else:
        call.out.line("A host can be added now: hactl invite NAME=ADDRESS [--witness]")
    for warning in warnings:
        call.out.warn(warning)
    return Prepared(config.name, waiting_for, warnings)


def _convert(
    call: Call, config: NodeConfig, layout: Layout, device: str | None, softdog: bool, reset_command: str | None
) -> list[str]:
    """Returns the warnings."""
    path, warnings = layout.node_config.resolve(), [EXPOSED]
    before, mode = disk.read(path) or "", stat.S_IMODE(path.stat().st_mode)
    choice = None
    if not node_text.has_watchdog(before):
        choice = watchdog.choose(device, softdog, reset_command)
        call.out.line(f"The watchdog is {choice.description}.")
        warnings += [choice.warning] if choice.warning else []
    elif device or softdog or reset_command:
        warnings.append("The table [watchdog] in node.toml was kept. To change the watchdog, edit that.")
    endpoint = readiness.other_endpoint(config)
    after = node_text.without_two_hosts(before, endpoint, watchdog_table(choice.config) if choice else None)
    if after is None:
        raise Failure(f"{path}: store.endpoints cannot be edited. Write its URL plainly, in one pair of quotes.")
    if choice:
        watchdog.load_at_boot(choice)
    record = keeper.record_of(config)
    # The other host's keeper still sees this one's heartbeats, so it has no cause to fence.
    units.systemctl("stop", units.MANAGER)
    try:
        if keeper.record_of(config) != record:
            raise Failure("Nothing was changed, because the two hosts have just parted. See `hactl status`.")
        readiness.check(config)
        keeper.note_data_root(config)
        disk.write(path, after, mode)
        if problem := _watchdog_problem(config):
            disk.write(path, before, mode)
            units.systemctl("restart", units.WATCHDOG)
            raise Failure(f"Nothing was changed, because the watchdog does not work: {problem}.")
    except BaseException:
        units.systemctl("start", units.MANAGER)
        raise
    _finish(config, layout)
    if record.stage is Stage.ALONE:
        assert config.two_hosts
        warnings.append(f"{config.two_hosts.other} has no etcd member now. Invite it, and let it join again.")
    return warnings


def _finish(config: NodeConfig, layout: Layout) -> None:
    """Hands the member to systemd, and restarts the daemons. `hacrm` must be stopped."""
    try:
        record = keeper.record_of(config)
        _name_data(config, layout, record)
        keeper.remove_run_files(config)
        units.systemctl("enable", units.ETCD)
        # A member that was forced to go alone still has an election timeout that is too short for two.
        units.systemctl("restart" if record.stage is Stage.ALONE else "start", units.ETCD)
    finally:
        units.systemctl("start", units.MANAGER)
    if problem := _watchdog_problem(config):  # With a halrm that knew of this, the node would be drained.
        raise Failure(f"The watchdog does not work: {problem}. Mend that, and run this again.")
    units.systemctl("restart", units.NODE)
    keeper.record_file(config).unlink()
    keeper.root_file(config).unlink(missing_ok=True)


def _name_data(config: NodeConfig, layout: Layout, record: MemberRecord) -> None:
    if data_folder(layout.etcd_settings) is not None:
        return
    folder = Path(disk.read(keeper.root_file(config)) or layout.etcd_data, record.data)
    if record.stage is Stage.JOINING or record.takeover is not None or not (folder / "member").exists():
        raise Failure(
            f"This host has no complete copy of the store. Put [two_hosts] back into {layout.node_config}, with only "
            "this host in store.endpoints, and restart hacrm."
        )
    settings = f"""
# `hactl prepare-third` has added these. Without its data, the member must not found a store.
ETCD_DATA_DIR={folder}
ETCD_INITIAL_CLUSTER_STATE=existing
"""
    disk.write(layout.etcd_settings, (disk.read(layout.etcd_settings) or "") + settings, disk.PUBLIC)


def _watchdog_problem(config: NodeConfig) -> str:
    """Restarts the watchdog's daemon, and asks it in a way that moves no deadline."""

    async def ask() -> None:
        with closing(WatchdogClient(config.run_dir)) as client, suppress(DeadlineStands):
            await client.expect_released()

    try:
        units.systemctl("daemon-reload")
        units.systemctl("restart", units.WATCHDOG)
        asyncio.run(ask())
    except (Failure, WatchdogError) as error:
        return str(error).rstrip(".")
    return ""


def _await_daemons(config: NodeConfig, timeout: float) -> list[str]:
    """Waits until the store shows this host as an ordinary node, and returns the hosts that are not."""
    give_up = time.monotonic() + timeout
    while True:
        problem = "the store still shows it as one of two"
        try:
            if config.name not in (names := hosts_of_two(cluster_state(config))):
                return names
        except StoreError as error:
            problem = f"the store does not work ({str(error).rstrip('.')})"
        if time.monotonic() > give_up:
            raise Failure(
                f"This host is prepared, but {problem}. See `systemctl status halrm hacrm hacrm-etcd`.", Exit.UNDER_WAY
            )
        time.sleep(0.1)
