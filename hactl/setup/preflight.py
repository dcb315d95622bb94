"""Checks what must hold before `join` changes anything."""

import errno
import os
import re
import socket
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from hacore.certificates.authority import identities, validity
from hacore.config.node import NodeConfig
from hacore.config.node_reader import load_node
from hacore.local import two_hosts
from hactl.cli.call import Call
from hactl.cli.failure import Exit, Failure
from hactl.setup import disk, units
from hactl.setup.bundle import Bundle
from hactl.setup.etcd_join import has_data
from hactl.setup.layout import Layout
from halrm import requirements

OLDEST_SYSTEMD = 248  # halrm needs $SYSTEMD_EXEC_PID to know that it is a unit's main process.
LEAVING = 'To start afresh, follow "Leaving a cluster" in the manual\'s install.md.'


def check_machine(call: Call, layout: Layout, subject: str) -> None:
    if Path(call.config_path or os.environ.get("HACRM_CONFIG") or layout.node_config) != layout.node_config:
        raise Failure(f"The units read {layout.node_config}. Leave out --config and unset HACRM_CONFIG.", Exit.USAGE)
    if os.geteuid() != 0:
        raise Failure(f"{subject} writes to {layout.folder} and starts services. Run it as root.")
    if not units.booted():
        raise Failure(f"{subject} needs systemd, and this host does not run it. For a trial, use `hactl demo`.")
    check_versions()


def check_versions() -> None:
    if problem := requirements.unmet():
        raise Failure(problem)
    version = re.search(r"\d+", units.systemctl("show", "--value", "--property=Version"))
    if version and int(version[0]) < OLDEST_SYSTEMD:
        raise Failure(
            f"This host has systemd {version[0]}, and hacrm needs {OLDEST_SYSTEMD} or newer. Upgrade its system."
        )


def present_setup(bundle: Bundle, layout: Layout) -> NodeConfig | None:
    """Returns this host's config, if it has already joined as the bundle's host. Any other set-up is refused."""
    same_authority = _same_authority(disk.read(layout.ca), bundle.credentials.ca)
    if not layout.node_config.exists():
        if bundle.votes and has_data(layout) and not same_authority:
            raise Failure(f"{layout.etcd_data} holds the data of an earlier etcd member. Move it away first.")
        if (record := layout.state / two_hosts.FILE).exists() and not same_authority:
            raise Failure(f"{record} names the data of an earlier etcd member. Move it away first.")
        return None
    config = load_node(str(layout.node_config))
    same_store = same_authority if bundle.etcd_port else bool({*config.store.endpoints} & {*bundle.endpoints})
    if config.cluster != bundle.cluster or not same_store:
        raise Failure(
            f"This host belongs to another cluster, by {layout.node_config}, or `hactl cert rotate` has replaced the "
            f"keys of this host or of the bundle. Nothing was changed. {LEAVING}"
        )
    if config.name != bundle.entry.name:
        raise Failure(f"This host has joined as {config.name}, but the bundle is for {bundle.entry.name}.")
    if (config.peers is None) != (bundle.peers_key is None) and bundle.etcd_port:
        was = "a node" if config.peers else "a witness"
        hint = "" if config.peers else " To renew its certificate, give `hactl invite` the option --witness."
        raise Failure(f"This host has joined as {was}, but the bundle makes it something else.{hint} {LEAVING}")
    if bundle.two_hosts and config.two_hosts is None:
        raise Failure("The bundle is for one of two hosts, which this one no longer is. Make one with `hactl invite`.")
    if config.two_hosts is not None and not bundle.two_hosts:
        raise Failure("This host is one of two, but the bundle is for a larger cluster. Run: hactl prepare-third")
    if (address := _member_address(layout)) and bundle.entry.at(0).removesuffix(":0") != address:
        raise Failure(f"This host has joined at {address}, but the bundle says {bundle.entry.address}. {LEAVING}")
    return config


def _same_authority(ours: str | None, theirs: str | None) -> bool:
    """Each node renews its own copy of the authority's certificate, so only the keys can be compared."""
    with suppress(ValueError):
        return identities(ours or "") == identities(theirs or "")
    return ours == theirs


def check_clock(bundle: Bundle) -> None:
    if bundle.etcd_port and bundle.credentials.cert:
        first, last = validity(bundle.credentials.cert)
        if not first <= (now := datetime.now(UTC)) <= last:
            raise Failure(
                f"The bundle's certificate is valid from {first:%F} to {last:%F}, but this host's clock says "
                f"{now:%F}. Set the clock, or make a new bundle with `hactl invite`."
            )


def check_address(bundle: Bundle) -> None:
    if _bind(bundle.entry.address, 0, socket.SOCK_STREAM):
        raise Failure(
            f"This bundle is for {bundle.entry.name} at {bundle.entry.address}, and this host does not have that "
            "address. Use this host's own bundle."
        )


def check_etcd_ports(bundle: Bundle) -> None:
    assert bundle.etcd_port
    for port in (bundle.etcd_port, bundle.etcd_port + 1):
        _check_port(bundle, port, socket.SOCK_STREAM, "--etcd-port")


def check_peers_port(bundle: Bundle) -> None:
    if bundle.peers_port:
        _check_port(bundle, bundle.peers_port, socket.SOCK_DGRAM, "--peers-port")


def _check_port(bundle: Bundle, port: int, kind: socket.SocketKind, option: str) -> None:
    if _bind(bundle.entry.address, port, kind) == errno.EADDRINUSE:
        raise Failure(
            f"Another program listens on {bundle.entry.at(port)}; `ss -tulpn` names it. Stop it, or make the "
            f"cluster's bundles again with `hactl init {option} PORT`."
        )


def _bind(address: str, port: int, kind: socket.SocketKind) -> int | None:
    """Tries to bind the address, and returns the error number if that fails."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
            probe.bind((address, port))
    except OSError as error:
        return error.errno
    return None


def _member_address(layout: Layout) -> str | None:
    for line in (disk.read(layout.etcd_settings) or "").splitlines():
        if line.startswith("ETCD_INITIAL_ADVERTISE_PEER_URLS=https://"):
            return line.partition("//")[2].rpartition(":")[0]
    return None
