"""The names and contents of the files in `halrm`'s journal, for the daemon that writes them and those that read them.

The journal lies in `run_dir`. It has a file for its holder, one for the held lock, and one for each owned resource.
"""

from functools import lru_cache
from hashlib import sha256
from typing import TypeVar

from hacore.frozen import Frozen
from hacore.host.seams import Host
from hacore.local.held_lock import HeldLock
from hacore.records.codec import Damaged, decode
from hacore.records.orders import Order

T = TypeVar("T")

# These names are released, so they stay although the code has other words for them.
HOLDER_FILE, LOCK_FILE, ENTRIES_FOLDER = "holder.json", "permit.json", "charges"


class Holder(Frozen, frozen=True):
    """The identity under which `halrm` holds the node's lock. It lasts across restarts, but only within one boot.

    A daemon may release a lock only if that bears its `token`, so one that cannot tell what runs here takes a new one.
    """

    boot: str
    token: str
    cluster_uid: str = ""
    tally: int | None = None  # This is a checksum of the entries' file names. The first version kept none.
    # The daemon inherited no whole journal, and the watchdog has yet to say that no deadline is set.
    unchecked: bool = False
    # This is the checksum of only the exclusive entries. It is None if all are, and an older daemon leaves it out.
    exclusive_tally: int | None = None


class JournalEntry(Frozen, frozen=True):
    """A resource that this node owns. It may be running here, so a promise must cover it if it is exclusive."""

    order: Order
    job: bool = False  # An action may be under way.
    done: bool = False  # The order's start, migration or acknowledgement has happened.
    failure: str = ""  # This says why the resource is down, until it is started again.
    last_failure: str = ""
    failures: tuple[float, ...] = ()
    restarts: int = 0
    fresh: bool = False  # The replica has been started, and is not yet known to be unpromoted.
    births: tuple[str, ...] = ()  # These told the replica's run from any other when it came up.
    followed: int = 0  # The replica has been told to follow the primary of this term.
    unsettled: bool = False  # A promotion has begun, and nobody has seen how it ended.

    @property
    def exclusive(self) -> bool:
        return self.order.resource.exclusive


def journal_folder(run_dir: str) -> str:
    return f"{run_dir}/halrm"


@lru_cache(maxsize=4096)  # halrm asks for every entry's name once a second.
def entry_file(resource: str) -> str:
    """Returns the name of the resource's file in `ENTRIES_FOLDER`."""
    return f"{sha256(resource.encode()).hexdigest()[:32]}.json"


def read_file(host: Host, name: str, kind: type[T]) -> T | None:
    """Reads one file of the journal for a program other than halrm. One that cannot be read counts as absent."""
    try:
        return decode(host.files.read(f"{journal_folder(host.config.run_dir)}/{name}") or b"", kind)
    except (OSError, Damaged):
        return None


def read_held_lock(host: Host) -> HeldLock | None:
    """Returns the lock that halrm has held in this boot."""
    holder, held_lock = read_file(host, HOLDER_FILE, Holder), read_file(host, LOCK_FILE, HeldLock)
    return held_lock if holder is not None and holder.boot == host.machine.boot_id() else None
