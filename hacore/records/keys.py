"""Every key in the store.

The comment beside a prefix shows what follows it. A resource's name may hold slashes, so it always comes last.
"""

LIVE = "live/"  # Managers watch everything under this prefix.
SHARED = "live/all/"  # Every node watches this prefix in one stream, so that it sees these records in order.

FORMAT = SHARED + "format"
IDENTITY = SHARED + "identity"
CONFIG = SHARED + "config"
DIRECTIVE = SHARED + "directive"
INSTANCES = SHARED + "instances/"  # GROUP/INDEX

LEADER = LIVE + "leader"
MANAGER_STATE = LIVE + "ledger"
ABSENCES = LIVE + "absences"
CANDIDATES = LIVE + "candidates/"  # NODE
LOCKS = LIVE + "locks/"  # NODE
ENROLMENTS = LIVE + "enrolments/"  # NODE
PROBE_ROUNDS = LIVE + "surveys/"  # NODE
USAGE = LIVE + "usage/"  # NODE
SIZES = LIVE + "sizes/"  # NODE
RETURNS = LIVE + "returns/"  # NODE
NODES = LIVE + "nodes/"  # NODE
CLONES = LIVE + "clones/"  # NODE
GROUPS = LIVE + "groups/"  # GROUP
RESOURCES = LIVE + "resources/"  # RESOURCE
ORDERS = LIVE + "orders/"  # NODE/RESOURCE
REPORTS = LIVE + "reports/"  # NODE/RESOURCE
REQUESTS = LIVE + "requests/"  # ID
ANSWERS = LIVE + "answers/"  # ID
ATTRIBUTES = LIVE + "attributes/"
BOOT_ATTRIBUTES = ATTRIBUTES + "boot/"  # NODE
NODE_ATTRIBUTES = ATTRIBUTES + "node/"  # NODE
CLUSTER_ATTRIBUTES = ATTRIBUTES + "cluster"

EVENTS = "events/"  # NUMBER of the batch, padded
HISTORY = "history/"  # REVISION of the config, padded
BLOBS = "blobs/"  # REVISION/ID/PART/CHUNK
MACS = "macs/"  # MAC
REMOVED = "removed/"  # NODE
CANARIES = "canaries/"  # NODE. A manager puts this only to learn whether the store commits.
API = "api/"  # Only hacrm-api watches this prefix. No backup holds it, so a restore brings no revoked token back.
TOKENS = API + "tokens/"  # NAME
CHANGES = API + "changes/"  # ID


def numbered(prefix: str, number: int) -> str:
    """Returns a key that sorts by its number."""
    return f"{prefix}{number:012d}"
