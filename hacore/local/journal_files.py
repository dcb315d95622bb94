"""The names and contents of the files in `halrm`'s journal, for the daemon that writes them and those that read them.

The journal lies in `run_dir`. It has a file for its holder, one for the held lock, and one for each owned resource.
"""

from hashlib import sha256

from hacore.frozen import Frozen
from hacore.records.orders import Order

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


class JournalEntry(Frozen, frozen=True):
    """A resource that this node owns. It may be running here, so the node's promise must cover it."""

    order: Order
    job: bool = False  # An action may be under way.
    done: bool = False  # The order's start, migration or acknowledgement has happened.
    failure: str = ""  # This says why the resource is down, until it is started again.
    last_failure: str = ""
    failures: tuple[float, ...] = ()
    restarts: int = 0


def journal_folder(run_dir: str) -> str:
    return f"{run_dir}/halrm"


def entry_file(resource: str) -> str:
    """Returns the name of the resource's file in `ENTRIES_FOLDER`."""
    return f"{sha256(resource.encode()).hexdigest()[:32]}.json"
