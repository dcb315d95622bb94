"""The cluster's config once it has been read and checked. Times are seconds, sizes are bytes."""

from enum import StrEnum
from typing import Literal

from hacore.frozen import Frozen


class Wanted(StrEnum):
    STARTED = "started"
    STOPPED = "stopped"
    IGNORED = "ignored"


class OnStopFailure(StrEnum):
    BLOCK = "block"
    FENCE = "fence"


class ShutdownPolicy(StrEnum):
    MIGRATE = "migrate"
    FAILOVER = "failover"
    FREEZE = "freeze"
    CONDITIONAL = "conditional"


class Scheduler(StrEnum):
    BASIC = "basic"
    STATIC = "static"
    DYNAMIC = "dynamic"


class Affinity(StrEnum):
    POSITIVE = "positive"
    NEGATIVE = "negative"


class FenceAction(StrEnum):
    REBOOT = "reboot"
    OFF = "off"


class Sync(StrEnum):
    """What a commit waits for."""

    ON = "on"  # One standby, or none while none is streaming.
    STRICT = "strict"
    OFF = "off"


class Process(Frozen, frozen=True, tag="process"):
    command: tuple[str, ...]
    user: str | None = None
    directory: str | None = None
    env: dict[str, str] = {}


class SystemdUnit(Frozen, frozen=True, tag="systemd"):
    unit: str


class Ip(Frozen, frozen=True, tag="ip"):
    address: str  # with its prefix length, in canonical form
    interface: str | None = None


CHECK_LEVEL = "OCF_CHECK_LEVEL"  # Among an OCF agent's `params`, this one is only for the recurring monitor.


class Ocf(Frozen, frozen=True, tag="ocf"):
    agent: str  # PROVIDER:TYPE
    params: dict[str, str] = {}


class Vm(Frozen, frozen=True, tag="vm"):
    domain: str
    uri: str = "qemu:///system"
    destination_uri: str = "qemu+ssh://{{node}}/system"
    xml: str | None = None  # the definition itself, not a file name


class Postgres(Frozen, frozen=True, tag="postgres"):
    """It has either `cluster`, or both `data_dir` and `bin_dir`."""

    cluster: str | None = None  # VERSION/NAME, in Debian's layout
    data_dir: str | None = None
    bin_dir: str | None = None
    user: str = "postgres"
    port: int = 5432
    clients: tuple[str, ...] = ()  # networks, in canonical form
    password_file: str | None = None


Service = Process | SystemdUnit | Ocf | Postgres  # These can have a primary role.


class Role(Frozen, frozen=True, tag="role"):
    """The primary role of a replicated resource. Its start is a promotion, and its stop a demotion."""

    service: Service


Run = Process | SystemdUnit | Ip | Ocf | Vm | Postgres | Role


class Primary(Frozen, frozen=True):
    """How a primary role works: by commands, by the actions of a promotable OCF agent, or as PostgreSQL's."""

    promote: tuple[str, ...] = ()
    demote: tuple[str, ...] = ()
    is_primary: tuple[str, ...] = ()
    position: tuple[str, ...] = ()
    follow: tuple[str, ...] = ()
    sync: Sync | None = None  # only PostgreSQL's has this
    max_lag: int = 2**20

    @property
    def by_agent(self) -> bool:
        return not self.promote and self.sync is None

    @property
    def has_position(self) -> bool:
        return bool(self.position) or self.sync is not None

    @property
    def has_follow(self) -> bool:
        return bool(self.follow) or self.sync is not None


class Check(Frozen, frozen=True):
    """With none of `http`, `tcp` and `command`, this only times the type's own monitor."""

    http: str | None = None
    tcp: str | None = None  # HOST:PORT
    command: tuple[str, ...] | None = None
    interval: float = 10.0
    timeout: float = 20.0
    failures: int = 3

    @property
    def tests_health(self) -> bool:
        return self.http is not None or self.tcp is not None or self.command is not None


# No config has this revision, so giving it to the members of a leaving instance ends every wish for them.
LEAVING_REVISION = -1


class Resource(Frozen, frozen=True):
    """`run` says how it runs, and changing it restarts the resource. The rest is policy."""

    name: str
    run: Run
    uid: str = ""  # given when the name is first committed
    state: Wanted = Wanted.STARTED
    state_revision: int = 0  # the config revision that last changed `state`
    priority: int = 0
    failback: bool = True
    max_restart: int = 1
    max_relocate: int = 1
    failure_window: float = 600.0
    on_stop_failure: OnStopFailure = OnStopFailure.BLOCK
    start_timeout: float = 60.0
    stop_timeout: float = 60.0
    migrate_timeout: float = 600.0
    unknown_timeout: float = 60.0
    cpu: float = 0.0
    memory: int = 0
    after: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    check: Check = Check()
    force: bool = True  # False for a wrapper: its work lives outside it, so killing it proves nothing
    node_check: Check | None = None  # always has a test
    retry_delay: float = 5.0
    failback_delay: float = 0.0
    rebalance: bool = True
    live_migration: bool = True
    return_after_maintenance: bool = True
    replicas: int | Literal["all"] | None = None
    beside: tuple[str, ...] = ()
    exclusive: bool = True  # False if a second copy does no harm, so that no promise has to cover it
    primary: Primary | None = None  # both the replicas and the role have it

    @property
    def is_leaving(self) -> bool:
        """Whether it is a member of an instance that is being removed."""
        return self.state_revision == LEAVING_REVISION


class NodeAffinity(Frozen, frozen=True, tag="node-affinity"):
    resources: tuple[str, ...]
    strict: bool
    nodes: dict[str, int] = {}  # higher is better, and any listed node beats one that is not listed
    selector: tuple[str, ...] = ()  # instead of nodes; any one of them may match
    enabled: bool = True


class ResourceAffinity(Frozen, frozen=True, tag="resource-affinity"):
    resources: tuple[str, ...]
    affinity: Affinity
    strict: bool = True
    topology: str | None = None
    enabled: bool = True


class Stack(Frozen, frozen=True, tag="stack"):
    resources: tuple[str, ...]
    enabled: bool = True


Rule = NodeAffinity | ResourceAffinity | Stack


class FenceDevice(Frozen, frozen=True):
    agent: str
    params: dict[str, str] = {}
    secrets: dict[str, str] = {}  # parameter to the name of the file that holds its value
    action: FenceAction = FenceAction.REBOOT
    delay: float = 0.0
    level: int = 1
    place: int | None = None  # its index, if `fence` is written as a list

    def key(self, node: str) -> str:
        """Returns where the device is in the config, for a message."""
        return f"nodes.{node}.fence" + ("" if self.place is None else f"[{self.place}]")


class NodeEntry(Frozen, frozen=True):
    labels: dict[str, str] = {}
    cpu: float | None = None
    memory: int | None = None
    fence: FenceDevice | tuple[FenceDevice, ...] | None = None  # as it was written; `devices` reads either form
    address: str | None = None  # where other replicas reach a primary on this node

    @property
    def devices(self) -> tuple[FenceDevice, ...]:
        return (self.fence,) if isinstance(self.fence, FenceDevice) else self.fence or ()


class Rebalance(Frozen, frozen=True):
    enabled: bool = False
    threshold: float = 0.3
    hold: float = 30.0
    margin: float = 0.1


class Overcommit(Frozen, frozen=True):
    """None is no limit: `inf` in the file."""

    cpu: float | None = None
    memory: float | None = 1.0


class Settings(Frozen, frozen=True):
    lock_timeout: float = 8.0
    stop_grace: float = 2.0
    join_wait: float = 10.0
    reboot_wait: float = 600.0
    shutdown_timeout: float = 600.0
    max_migrations: int = 2
    shutdown_policy: ShutdownPolicy = ShutdownPolicy.MIGRATE
    scheduler: Scheduler = Scheduler.BASIC
    rebalance_on_start: bool = False
    rebalance: Rebalance = Rebalance()
    overcommit: Overcommit = Overcommit()
    managers: tuple[str, ...] = ()  # selectors; none means every node
    race_delay: float = 5.0


class Autoscale(Frozen, frozen=True):
    metric: str
    above: float
    below: float
    member: str | None = None
    window: float = 30.0
    cooldown: float = 60.0
    step: int = 1


class Group(Frozen, frozen=True):
    members: dict[str, Resource]  # templates: their text still holds placeholders
    instances: int
    min: int
    max: int
    uid: str = ""
    instances_revision: int = 0  # the config revision that last changed `instances`
    spread: str = "node"
    pools: dict[str, tuple[str, ...]] = {}  # ranges are written out, as far as `max` needs
    together: tuple[tuple[str, ...], ...] | None = None  # None: all members
    autoscale: Autoscale | None = None


class Config(Frozen, frozen=True):
    cluster: Settings = Settings()
    nodes: dict[str, NodeEntry] = {}
    resources: dict[str, Resource] = {}
    rules: dict[str, Rule] = {}
    groups: dict[str, Group] = {}
