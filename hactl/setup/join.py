"""`hactl join`."""

import socket
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import click
import msgspec

from hacore.certificates.authority import Pair, split, validity
from hacore.certificates.files import KeyFiles
from hacore.certificates.renewal import HOST_NOTICE
from hacore.config.node import NodeConfig
from hacore.config.node_reader import load_node
from hacore.local.membership import JOINED
from hacore.records.codec import encode
from hactl.cli.call import Call
from hactl.cli.command import Duration, command
from hactl.cli.failure import Exit, Failure
from hactl.setup import bundle as bundles
from hactl.setup import disk, etcd_join, preflight, units, watchdog
from hactl.setup.bundle import Bundle
from hactl.setup.init import warnings_about
from hactl.setup.layout import Layout, etcd_settings_for_keeper, node_toml, present_layout, secret_files
from hactl.setup.members import MemberChangeRefused, Members, NoMajority
from hactl.setup.roster import Role
from hactl.setup.two_hosts import joining as two_hosts


class Joined(msgspec.Struct):
    name: str
    cluster: str
    role: Role
    units: list[str]
    waiting_for: list[str]  # While the store has no majority, these etcd members have yet to join.
    warnings: list[str]


@command(output=Joined, simulated=False)
@click.argument("path", metavar="BUNDLE", type=click.Path(readable=False, path_type=Path))
@watchdog.options
@click.option("--timeout", type=Duration(), default="30s", show_default=True, help="How long to wait for the store.")
def join(
    call: Call, path: Path, device: str | None, softdog: bool, reset_command: str | None, timeout: float
) -> Joined:
    """Set this host up from its bundle, and start it.

    It writes /etc/hacrm/node.toml and the keys, and enables the units. It is safe to run again. On a host that has
    joined, it keeps node.toml, and takes a newer certificate if the bundle has one.
    """
    bundle = bundles.load(path)
    _check_host(call, bundle)
    layout = present_layout()
    present = preflight.present_setup(bundle, layout)
    if present is None:
        _check_nothing_runs(layout)
    _check_network(bundle, fresh=present is None)
    choice = None
    if present is None and bundle.entry.role is not Role.WITNESS and not bundle.two_hosts:
        choice = watchdog.choose(device, softdog, reset_command)
        call.out.line(f"The watchdog is {choice.description}.")

    renewed = _write_files(bundle, layout, present, choice, call.out.line)
    if bundle.entry.role is not Role.WITNESS:
        # It lets a host that was removed enrol again, and keeps one that finds the store empty from starting alone.
        marker = Path(load_node(str(layout.node_config)).state_dir, JOINED)
        disk.write(marker, encode(bundle.nodes_known).decode(), disk.PUBLIC)
    started = two_hosts.start(renewed=renewed) if bundle.two_hosts else _start(bundle, choice, renewed=renewed)
    if bundle.entry.role is not Role.WITNESS:
        with suppress(Failure):  # It only saves time, and may be masked, or missing among older units.
            units.systemctl("enable", "--now", units.PRELOAD)
            started.append(units.PRELOAD)
    call.out.line(f"Started {', '.join(started)}.")

    warnings = [*warnings_about(bundle), *([choice.warning] if choice and choice.warning else [])]
    if bundle.two_hosts:
        warnings += [two_hosts.NO_WATCHDOG] if device or softdog or reset_command else []
    elif present:
        warnings += _not_taken(bundle, present, asked_for_watchdog=bool(device or softdog))
    for warning in warnings:
        call.out.warn(warning)
    if bundle.two_hosts:
        waiting_for = two_hosts.await_store(bundle, load_node(str(layout.node_config)), timeout)
    else:
        waiting_for = _await_store(bundle, timeout)
    if waiting_for and bundle.two_hosts:
        call.out.line(two_hosts.waiting_text(bundle))
    elif waiting_for:
        call.out.line(
            f"{bundle.entry.name} is ready. The cluster starts when more have joined: {', '.join(waiting_for)}."
        )
    else:
        call.out.line(f"{bundle.entry.name} has joined, and the store is up. See `hactl status`.")
    return Joined(bundle.entry.name, bundle.cluster, bundle.entry.role, started, waiting_for, warnings)


def _check_host(call: Call, bundle: Bundle) -> None:
    preflight.check_machine(call, Layout(), "Joining")
    if bundle.votes and not units.etcd_installed():
        raise Failure("This host is to run an etcd member, but has no etcd. Run: apt install etcd-server")
    preflight.check_clock(bundle)


def _check_nothing_runs(layout: Layout) -> None:
    if running := [name for name in (*units.DAEMONS, units.ETCD) if units.show(name, "ActiveState") == "active"]:
        raise Failure(
            f"{layout.node_config} is gone, but daemons still run with what it said. "
            f"First run: systemctl stop {' '.join(running)}"
        )


def _check_network(bundle: Bundle, *, fresh: bool) -> None:
    preflight.check_address(bundle)
    # The manager of one of two hosts may start its member at any moment.
    if bundle.votes and (fresh or not bundle.two_hosts) and units.show(units.ETCD, "ActiveState") != "active":
        preflight.check_etcd_ports(bundle)
    if fresh:
        preflight.check_peers_port(bundle)
    if fresh and bundle.two_hosts:
        two_hosts.check_still_two(bundle)
    if fresh and not bundle.founders:
        # The store is said to exist, so a wrong address or certificate can be caught before anything is written.
        try:
            Members(bundle.endpoints, bundle.credentials).current()
        except (NoMajority, MemberChangeRefused) as error:
            raise Failure(f"The store cannot be reached: {error}. Nothing was changed.", Exit.UNREACHABLE) from None


def _write_files(
    bundle: Bundle,
    layout: Layout,
    present: NodeConfig | None,
    choice: watchdog.ChosenWatchdog | None,
    tell: Callable[..., None],
) -> bool:
    """Returns whether a host that had joined got other keys. node.toml comes last: it marks the host as set up."""
    files = {path: text for path, text in secret_files(bundle, layout).items() if disk.read(path) != text}
    if present and not bundle.etcd_port and layout.peers_key.exists() and layout.peers_key in files:
        raise Failure("This bundle's peers key is not the cluster's. Make one with `hactl invite`, not `hactl init`.")
    if present and bundle.etcd_port and (_has_later_certificate(bundle, layout) or _is_rotating(layout)):
        files = {path: text for path, text in files.items() if not path.exists()}
    layout.folder.mkdir(0o755, parents=True, exist_ok=True)
    _write_keys(files, bundle, layout)
    if bundle.two_hosts:
        if present is None or not layout.etcd_settings.exists():
            disk.write(layout.etcd_settings, etcd_settings_for_keeper(bundle, layout), disk.PUBLIC)
    elif bundle.votes and (settings := etcd_join.join_etcd(bundle, layout, tell)):
        disk.write(layout.etcd_settings, settings, disk.PUBLIC)
    if present is None:
        disk.write(layout.node_config, node_toml(bundle, layout, choice.config if choice else None), disk.PUBLIC)
        tell(f"Wrote {layout.node_config} and the keys.")
    elif files:
        tell("Took the bundle's keys. The daemons restart to use them, which disturbs no resource.")
    return bool(present and files)


def _write_keys(files: dict[Path, str], bundle: Bundle, layout: Layout) -> None:
    cert, key = bundle.credentials.cert, bundle.credentials.key
    paired = (layout.cert, layout.key) if cert and key else ()
    for path, text in files.items():
        if path not in paired:
            disk.write(path, text, disk.SECRET)
    if cert and key and any(path in files for path in paired):
        keys = KeyFiles(layout.ca, layout.cert, layout.key, layout.authority_key)
        layout.cert.parent.mkdir(0o700, exist_ok=True)
        with keys.locked():
            keys.install(Pair(cert, key))


def _is_rotating(layout: Layout) -> bool:
    """The bundle may be from an earlier step than this host has reached."""
    return len(split(disk.read(layout.ca) or "")) > 1


def _has_later_certificate(bundle: Bundle, layout: Layout) -> bool:
    """One that is near its end gives way to one that lasts longer, whenever it was issued."""
    with suppress(ValueError):
        ours, theirs = validity(disk.read(layout.cert) or ""), validity(bundle.credentials.cert or "")
        lasts = ours.last >= min(theirs.last, datetime.now(UTC) + HOST_NOTICE)
        return ours > theirs and lasts and layout.key.exists()
    return False


def _start(bundle: Bundle, choice: watchdog.ChosenWatchdog | None, *, renewed: bool) -> list[str]:
    names = [*([units.ETCD] if bundle.votes else []), *(units.DAEMONS if bundle.entry.role is not Role.WITNESS else [])]
    if any(units.show(name, "LoadState") == "not-found" for name in names):
        units.place()
    if choice:
        watchdog.load_at_boot(choice)
    units.systemctl("enable", *names)
    if renewed:
        units.systemctl("try-restart", *(name for name in names if name != units.WATCHDOG))
    units.systemctl("start", *names)
    return names


def _not_taken(bundle: Bundle, present: NodeConfig, *, asked_for_watchdog: bool) -> list[str]:
    warnings = []
    if {*bundle.endpoints} != {*present.store.endpoints}:
        endpoints = msgspec.json.encode(bundle.endpoints).decode()
        warnings.append(f"node.toml was kept. The bundle has other store endpoints: {endpoints}")
    if asked_for_watchdog:
        warnings.append("node.toml was kept. To change the watchdog, edit its [watchdog] table.")
    return warnings


def _await_store(bundle: Bundle, timeout: float) -> list[str]:
    """Wait until the store works. Returns at once, with their names, if too few founders have joined for that."""
    store = Members(bundle.endpoints, bundle.credentials)
    port = bundle.etcd_port or 0
    absent = [entry.name for entry in bundle.founders if entry != bundle.entry and not _listens(entry.address, port)]
    if len(absent) * 2 > len(bundle.founders):
        return absent
    own = Members([bundle.client_url], bundle.credentials) if bundle.votes else store
    give_up = time.monotonic() + timeout
    while True:
        try:
            own.current()
            return []
        except (NoMajority, MemberChangeRefused) as error:
            if time.monotonic() > give_up:
                raise Failure(
                    f"This host is set up, but the store does not work yet: {error}. Check that all bundles come from "
                    "one `hactl init` with no `hactl cert rotate` since, that no firewall is in the way, and "
                    "`journalctl -u hacrm-etcd`.",
                    Exit.UNDER_WAY,
                ) from None
        time.sleep(0.1)


def _listens(address: str, port: int) -> bool:
    try:
        socket.create_connection((address, port), timeout=2).close()
    except OSError:
        return False
    return True
