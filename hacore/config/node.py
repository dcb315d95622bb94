"""One host's config once it has been read and checked. File names are absolute."""

from hacore.frozen import Frozen


class StoreConfig(Frozen, frozen=True):
    endpoints: tuple[str, ...] = ()
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    path: str | None = None  # If this is set, the store is this SQLite file, and there are no endpoints.


class WatchdogConfig(Frozen, frozen=True):
    device: str = "/dev/watchdog"
    timeout: float = 2.0
    reset_command: tuple[str, ...] | None = None  # If this is set, it is used instead of the device.


class PeersConfig(Frozen, frozen=True):
    listen: str
    key_file: str


class TwoHostsConfig(Frozen, frozen=True):
    other: str  # This is the other host's name.
    address: str  # This is the other host's `peers.listen`.
    etcd_data: str = "/var/lib/hacrm-etcd"


class MqttConfig(Frozen, frozen=True):
    url: str
    username: str | None = None
    password_file: str | None = None
    ca: str | None = None


class HttpConfig(Frozen, frozen=True):
    listen: str


class ApiConfig(Frozen, frozen=True):
    listen: str
    tls: bool = True
    cert: str | None = None  # Without these two, the store's are used.
    key: str | None = None


class NotifyConfig(Frozen, frozen=True):
    command: tuple[str, ...]
    timeout: float = 30.0
    events: tuple[str, ...] | None = None  # Only these kinds of event are sent. None means every warning and error.


class NodeConfig(Frozen, frozen=True):
    name: str
    store: StoreConfig
    directory: str = "/etc/hacrm"  # This folder holds node.toml and cluster.toml.
    cluster: str = "default"
    state_dir: str = "/var/lib/hacrm"
    run_dir: str = "/run/hacrm"
    mac: str | None = None
    max_workers: int = 8
    sync_files: bool = True
    watchdog: WatchdogConfig = WatchdogConfig()
    peers: PeersConfig | None = None
    mqtt: MqttConfig | None = None
    http: HttpConfig | None = None
    notify: NotifyConfig | None = None
    two_hosts: TwoHostsConfig | None = None  # This is set in a cluster of two hosts with no witness.
    api: ApiConfig | None = None
