"""What the manager and the nodes tell each other about PostgreSQL's replication.

A position is four numbers: the lineage, the term, the timeline and the place in the write-ahead log (WAL). Copies that
were replicated from one another share a lineage. It is 0 for a standby that hacrm has not yet pointed at a primary.
"""

from hacore.frozen import Frozen

NO_DATA = (0, 0, 0, 0)  # This is the position of a replica that has yet to be cloned.
NOT_INSTALLED = "PostgreSQL is not set up"  # A node that is unfit for a reason that begins so has no data.


class Lead(Frozen, frozen=True):
    """The primary's part of a duty."""

    serial: int = 0  # This changes with `listed`. While it is 0, the server's list is left as it is.
    listed: tuple[str, ...] = ()  # A commit is to wait for any one of the standbys on these nodes.
    lapsed: bool = False  # Commits may have waited for no standby since the last proof.
    lineage: int = 0  # Its data must have this lineage, unless that is 0.
    replicas: tuple[str, ...] = ()  # It keeps WAL for the replicas on these nodes.


class Sending(Frozen, frozen=True):
    """The primary's report on its standbys."""

    term: int
    origin: tuple[int, ...] = ()  # These are the first three numbers of its position.
    fork: int = 0  # Its timeline began at this place in the WAL.
    proved: int = 0  # The list with this serial is in force, and one of its standbys has every earlier commit.
    # These standbys receive WAL, and have not stalled. It is None while they may still be connecting.
    streaming: tuple[str, ...] | None = None
    lags: dict[str, int] = {}  # Each standby that it has seen lacks about so many bytes.
    restart: str = ""  # The server has to be restarted, for this reason.
    problem: str = ""


class Fork(Frozen, frozen=True):
    """One promotion."""

    term: int
    node: str
    timeline: int
    at: int  # This is a place in the WAL.


class Quorum(Frozen, frozen=True):
    """Where the acknowledged commits are.

    Each is on the last primary and, unless `members` is empty, on at least one of the members.
    """

    members: tuple[str, ...] = ()
    listed: tuple[str, ...] = ()
    serial: int = 0
    lapsed: bool = True
    origin: tuple[int, ...] = ()  # A copy whose position is below this has not seen the last primary's term.
    near: tuple[str, ...] = ()  # These standbys were last seen within `max_lag`.
    forks: tuple[Fork, ...] = ()
    reinit: dict[str, int] = {}  # Each of these replicas moves its data aside at its first start after this serial.
