"""Every key in the store. A resource's name may hold slashes, so it always comes last."""

LIVE = "live/"  # what managers watch
SHARED = "live/all/"  # what every node watches, in one stream, so that it sees these in order

FORMAT = SHARED + "format"
IDENTITY = SHARED + "identity"
CONFIG = SHARED + "config"
DIRECTIVE = SHARED + "directive"
INSTANCES = SHARED + "instances/"  # GROUP/INDEX

LEADER = LIVE + "leader"
MANAGER_STATE = LIVE + "ledger"
CANDIDATES = LIVE + "candidates/"  # NODE
LOCKS = LIVE + "locks/"  # NODE
ENROLMENTS = LIVE + "enrolments/"  # NODE
PROBE_ROUNDS = LIVE + "surveys/"  # NODE
USAGE = LIVE + "usage/"  # NODE
SIZES = LIVE + "sizes/"  # NODE
RETURNS = LIVE + "returns/"  # NODE; put by a later boot, which waits for the earlier one's epoch to end
NODES = LIVE + "nodes/"  # NODE
CLONES = LIVE + "clones/"  # NODE
GROUPS = LIVE + "groups/"  # GROUP
RESOURCES = LIVE + "resources/"  # RESOURCE
ORDERS = LIVE + "orders/"  # NODE/RESOURCE
REPORTS = LIVE + "reports/"  # NODE/RESOURCE
REQUESTS = LIVE + "requests/"  # ID
ANSWERS = LIVE + "answers/"  # ID

EVENTS = "events/"  # the batch's number, padded
HISTORY = "history/"  # the config's revision, padded
BLOBS = "blobs/"  # the config's content, in chunks
MACS = "macs/"  # MAC
REMOVED = "removed/"  # NODE; for a host that may know only an earlier generation
CANARIES = "canaries/"  # NODE; put only to learn whether the store commits


def numbered(prefix: str, number: int) -> str:
    """A key that sorts by its number."""
    return f"{prefix}{number:012d}"
