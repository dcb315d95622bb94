"""Where a joined host keeps its files, and what is in them."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import tomli_w

from hacore.config.node import WatchdogConfig
from hacore.host.peer_keys import ACCEPTED, FIRST
from hactl.setup import disk
from hactl.setup.bundle import Bundle
from hactl.setup.roster import Role


@dataclass(frozen=True)
class Layout:
    """The paths of a joined host's files."""

    folder: Path = Path("/etc/hacrm")
    etcd_data: Path = Path("/var/lib/hacrm-etcd")
    state: Path = Path("/var/lib/hacrm")

    @property
    def node_config(self) -> Path:
        return self.folder / "node.toml"

    @property
    def etcd_settings(self) -> Path:
        return self.folder / "etcd.env"

    @property
    def peers_key(self) -> Path:
        return self.folder / "peers.key"

    @property
    def authority_key(self) -> Path:
        return self.folder / "tls/ca.key"

    @property
    def ca(self) -> Path:
        return self.folder / "tls/ca.crt"

    @property
    def cert(self) -> Path:
        return self.folder / "tls/node.crt"

    @property
    def key(self) -> Path:
        return self.folder / "tls/node.key"


def present_layout() -> Layout:
    """A host that was one of two keeps its member's data in a folder of its own."""
    usual = Layout()
    return Layout(etcd_data=data_folder(usual.etcd_settings) or usual.etcd_data)


def data_folder(etcd_settings: Path) -> Path | None:
    folders = re.findall(r"""(?m)^ETCD_DATA_DIR=["']?(/[^"'\n]*)""", disk.read(etcd_settings) or "")
    return Path(folders[-1].rstrip()) if folders else None


def secret_files(bundle: Bundle, layout: Layout) -> dict[Path, str]:
    files = {
        layout.ca: bundle.credentials.ca,
        layout.cert: bundle.credentials.cert,
        layout.key: bundle.credentials.key,
        layout.authority_key: bundle.authority_key,
        layout.peers_key: bundle.peers_key,
        Path(f"{layout.peers_key}{ACCEPTED}"): bundle.peers_accepted,
        Path(f"{layout.peers_key}{FIRST}"): bundle.peers_first,
    }
    return {path: text for path, text in files.items() if text is not None}


def node_toml(bundle: Bundle, layout: Layout, watchdog: WatchdogConfig | None) -> str:
    files = secret_files(bundle, layout)
    tls = {"ca": layout.ca, "cert": layout.cert, "key": layout.key}
    document: dict[str, object] = {
        "name": bundle.entry.name,
        "cluster": bundle.cluster,
        "store": {"endpoints": bundle.endpoints} | {key: str(path) for key, path in tls.items() if path in files},
    }
    if watchdog:
        document["watchdog"] = watchdog_table(watchdog)
    if bundle.peers_port:
        document["peers"] = {"listen": bundle.entry.at(bundle.peers_port), "key_file": str(layout.peers_key)}
        if bundle.two_hosts:
            document["two_hosts"] = {"other": bundle.other.name, "address": bundle.other.at(bundle.peers_port)}
    witness = bundle.entry.role is Role.WITNESS
    note = "It is a witness: hacrm and halrm stay off." if witness else "Resources go in cluster.toml."
    return f"# This host's own settings. {note}\n\n{tomli_w.dumps(document)}"


def watchdog_table(watchdog: WatchdogConfig) -> dict[str, object]:
    return {"reset_command": watchdog.reset_command} if watchdog.reset_command else {"device": watchdog.device}


def etcd_settings(bundle: Bundle, layout: Layout, members: Mapping[str, str], *, founding: bool) -> str:
    """`members` maps names to peer URLs. etcd looks at it only while it has no data."""
    authority = bundle.credentials.ca or ""
    first_start = f"""
# These count only at the first start.
ETCD_INITIAL_CLUSTER={",".join(f"{name}={url}" for name, url in members.items())}
ETCD_INITIAL_CLUSTER_STATE={"new" if founding else "existing"}
ETCD_INITIAL_CLUSTER_TOKEN=hacrm-{hashlib.sha256(authority.encode()).hexdigest()[:16]}
"""
    return _etcd_settings(bundle, layout, f"ETCD_DATA_DIR={layout.etcd_data}\n", first_start)


def etcd_settings_for_keeper(bundle: Bundle, layout: Layout) -> str:
    """On one of two hosts, the manager supplies the data and the members. The unit does not start without those."""
    return _etcd_settings(bundle, layout, "", "")


def _etcd_settings(bundle: Bundle, layout: Layout, data: str, first_start: str) -> str:
    own = bundle.peer_url(bundle.entry)
    return f"""\
# This host's etcd member. After a change: systemctl restart hacrm-etcd, on one host at a time.
ETCD_NAME={bundle.entry.name}
{data}
# Not on localhost, which is left to the distribution's own etcd.service.
ETCD_LISTEN_CLIENT_URLS={bundle.client_url}
ETCD_ADVERTISE_CLIENT_URLS={bundle.client_url}
ETCD_LISTEN_PEER_URLS={own}
ETCD_INITIAL_ADVERTISE_PEER_URLS={own}
{first_start}
ETCD_CLIENT_CERT_AUTH=true
ETCD_TRUSTED_CA_FILE={layout.ca}
ETCD_CERT_FILE={layout.cert}
ETCD_KEY_FILE={layout.key}
ETCD_PEER_CLIENT_CERT_AUTH=true
ETCD_PEER_TRUSTED_CA_FILE={layout.ca}
ETCD_PEER_CERT_FILE={layout.cert}
ETCD_PEER_KEY_FILE={layout.key}
# The kernel may give a member's connections a floating address as their source.
ETCD_EXPERIMENTAL_PEER_SKIP_CLIENT_SAN_VERIFICATION=true

# In milliseconds, for a local network. Keep them the same on all members.
ETCD_HEARTBEAT_INTERVAL=50
ETCD_ELECTION_TIMEOUT=500
# A member that comes back does not force an election.
ETCD_PRE_VOTE=true

# Without compaction, the nodes' heartbeats would fill the store.
ETCD_AUTO_COMPACTION_MODE=periodic
ETCD_AUTO_COMPACTION_RETENTION=15m
ETCD_SNAPSHOT_COUNT=10000

ETCD_ENABLE_GRPC_GATEWAY=true
ETCD_LOGGER=zap
# At `warn`, etcd logs a line for every call through its gateway.
ETCD_LOG_LEVEL=error
"""
