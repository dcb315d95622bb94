"""The node lock, the manager's lock, and the records and messages that go with them."""

from enum import StrEnum

from hacore.frozen import Frozen

MARGIN = 0.25  # A promise includes this many spare seconds.
DRIFT = 1.01  # Clocks are assumed to run within 1% of each other.
# In a list of managers, this entry names no manager, and holds the list's limit in whole seconds. It is no field of its
# own because an older halrm would ignore that. This it takes for a manager that never answers, and so gets no grants.
LIMIT = "*"


class Terms(Frozen, frozen=True):
    """The timings that a node commits to in its lock. Managers work out its promise from them."""

    number: int  # This grows with every change, so that a lock never returns to bytes that it had before.
    lock_timeout: float
    stop_grace: float
    watchdog: float | None  # This is the watchdog's timeout, or None if the node is disarmed or has no working one.
    # The node asks these managers for grants while the store is unreachable. Each name maps to an address.
    managers: dict[str, str] = {}
    by_fence: bool = False  # The node is one of two, and not disarmed. It makes no promise, and is fenced instead.

    @property
    def armed(self) -> bool:
        """Tells whether the node's resources are recovered if it is lost."""
        return self.watchdog is not None or self.by_fence

    @property
    def grantors(self) -> dict[str, str]:
        """Returns the listed managers, with their addresses."""
        return {name: address for name, address in self.managers.items() if name != LIMIT}

    @property
    def limit(self) -> float | None:
        """Grants stand in for heartbeats until this long after the last real one. None means for ever.

        A limit lets the managers that are not listed end the epoch too, that much later than the listed ones.
        """
        seconds = self.managers.get(LIMIT, "")
        return float(seconds) if seconds.isdecimal() else None

    @property
    def promise(self) -> float | None:
        """This long after the node's last heartbeat, nothing of the cluster's runs there. None means no promise."""
        if self.watchdog is None:
            return None
        return (self.lock_timeout + self.stop_grace + 3 * self.watchdog + MARGIN) * DRIFT


class Leaving(StrEnum):
    """Why a node's `halrm` is stopping."""

    STOP = "stop"  # Only halrm is stopping, and the host stays up.
    SHUTDOWN = "shutdown"
    REBOOT = "reboot"


class Ending(StrEnum):
    """How an epoch ended."""

    RELEASED = "released"  # The node released its lock, with every stop confirmed.
    EXPIRED = "expired"  # The node was silent for as long as its promise.
    FENCED = "fenced"  # A fence device confirmed that the power was off.
    CONFIRMED = "confirmed"  # An operator confirmed that the host was off.
    REBOOTED = "rebooted"  # The host, which is one of two, has said that it is in a later boot.


class Lock(Frozen, frozen=True):
    """A node's right to run resources, for one epoch.

    The node takes, renews and releases it. A manager marks it for fencing, or ends it. Every change is a guarded
    commit, and an epoch that has ended never comes back. A heartbeat puts the same bytes again, so only the key's
    revision moves.
    """

    epoch: str
    generation: str
    terms: Terms
    holder: str = ""  # This tells one boot of one host from every other, and from a clone.
    leaving: Leaving | None = None
    # While a manager tries to fence the node, this is the revision that the mark replaced.
    fence_mark: int | None = None
    ended: Ending | None = None
    boot: str = ""  # If the host is one of two, this is the kernel's id of the boot.


class Return(Frozen, frozen=True):
    """Tells the manager that a host is up again, so that there is no point in fencing it.

    A node writes it when it finds its lock still held by an earlier boot. It frees no resource, because the writer
    might be a clone.
    """

    epoch: str  # The host is waiting for this epoch to end.


class Leader(Frozen, frozen=True):
    """The manager's lock. The elected manager writes it, and guards its decisions on this exact value."""

    node: str
    epoch: str  # Every election makes a new epoch.
    # This token is kept in `run_dir`. By it, a restarted manager knows its own lock, and takes it back at once.
    boot: str = ""


class Candidate(Frozen, frozen=True):
    """Says that a host runs a manager. Each manager writes its own, whether it is elected or not."""

    address: str | None = None  # The manager answers grant requests at this address.
    format: int = 1  # This is the newest stored format that the manager can read.
    no_failover: str = ""  # If the host is one of two, this says why the loss of one would not be recovered.
    keeper: bool = False  # The host is one of two, and this manager may make its etcd member the only one.


class Absences(Frozen, frozen=True):
    """Names the standbys that do not answer pings. The elected manager writes it when that changes."""

    silent: tuple[str, ...] = ()  # These have stopped answering.
    unreached: tuple[str, ...] = ()  # These have never answered. They may be well, behind a firewall.


class GrantRequest(Frozen, frozen=True):
    """A node's request to a manager for more time while its heartbeats fail. It is sent over UDP, and never stored."""

    node: str
    epoch: str


PING = GrantRequest("", "")  # This asks for no time, but only whether the manager answers.
