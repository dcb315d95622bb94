"""Finds this host's keys and its etcd member, or says why hacrm does not manage them."""

import re
import ssl
from pathlib import Path

from hacore.certificates.files import KeyFiles, is_ours
from hacore.config.node import NodeConfig
from hactl.cli.failure import Failure
from hactl.setup import disk
from hactl.setup.bundle import Credentials
from hactl.setup.layout import Layout
from hactl.setup.members import Members


def managed(config: NodeConfig) -> KeyFiles:
    """Returns the files of a node or a witness whose certificates come from `hactl init`."""
    if (files := KeyFiles.of(config)) is None:
        raise Failure("This host shows the store no certificate, so there is none to renew or replace.")
    if disk.read(files.authority_key) is None and not is_ours(config):  # The read fails unless this is root.
        raise Failure(
            f"This host uses an existing etcd, and has no {files.authority_key}, so hacrm cannot issue certificates. "
            f"Get new ones from whoever runs that etcd, and replace {files.cert} and {files.key}. Nothing needs a "
            "restart."
        )
    return files


def with_authority(config: NodeConfig) -> KeyFiles:
    files = managed(config)
    if not files.authority_key.exists() and config.peers is not None:
        raise Failure(f"{files.authority_key} is missing. Copy it from another node.")
    if not files.authority_key.exists():
        raise Failure(
            "A witness does not hold the authority's key, so run this on a node. To renew this host's certificate, "
            f"run `hactl invite {config.name}=ADDRESS --witness` there, and `hactl join` here."
        )
    return files


def member_url(config: NodeConfig) -> str | None:
    settings = disk.read(Layout(Path(config.directory)).etcd_settings) or ""
    urls: list[str] = re.findall(r"""(?m)^ETCD_ADVERTISE_CLIENT_URLS=["']?([^"',\s]+)""", settings)
    return urls[-1] if urls else None


def members(files: KeyFiles, *urls: str) -> Members:
    try:
        return Members(urls, Credentials(text(files.ca), text(files.cert), text(files.key)))
    except ssl.SSLError as error:
        raise Failure(f"{files.cert} and {files.key} cannot be used ({error}). Run: hactl cert renew") from None


def text(path: Path) -> str:
    if (found := disk.read(path)) is None:
        raise Failure(f"{path} is missing. Copy it from a backup, or use `hactl invite` and `hactl join`.")
    return found
