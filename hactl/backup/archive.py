"""A backup file is JSON that holds records as the store does, with a checksum."""

from hashlib import sha256

import msgspec

from hacore.frozen import Frozen
from hacore.records import keys
from hacore.records.codec import Damaged, TooNew, why_too_new

LAYOUT = 1
# A restore writes only these keys, and so never a lock or an order.
KEPT = (
    keys.IDENTITY,
    keys.CONFIG,
    keys.MANAGER_STATE,
    keys.HISTORY,
    keys.BLOBS,
    keys.ENROLMENTS,
    keys.MACS,
    keys.REMOVED,
    keys.NODES,
    keys.RESOURCES,
    keys.GROUPS,
    keys.INSTANCES,
    keys.NODE_ATTRIBUTES,
)


class Backup(Frozen, frozen=True):
    """The content of a backup file. Its field names are a stored format."""

    cluster: str  # This is the cluster's name.
    time: float
    version: str
    format: int
    records: dict[str, bytes]  # This maps each key to its stored value.


class _Envelope(msgspec.Struct):
    """The outer layer of a backup file. `sha256` must be the checksum of `content`."""

    hacrm_backup: int
    sha256: str
    content: msgspec.Raw


def pack(backup: Backup) -> bytes:
    content = msgspec.json.encode(backup)
    return msgspec.json.encode(_Envelope(LAYOUT, sha256(content).hexdigest(), msgspec.Raw(content))) + b"\n"


def is_backup(opening: bytes) -> bool:
    return opening.startswith(b'{"hacrm_backup":')


def unpack(data: bytes) -> Backup:
    """Returns the backup, or raises Damaged with a text that is worded to follow the file's name."""
    if not is_backup(data):
        raise Damaged("is not a backup. `hactl backup` writes one; for etcd's own snapshots, use etcdctl")
    try:
        envelope = msgspec.json.decode(data, type=_Envelope)
        if envelope.hacrm_backup > LAYOUT:
            raise TooNew("was written by a newer hacrm. Upgrade hacrm on this host")
        if sha256(bytes(envelope.content)).hexdigest() != envelope.sha256:
            raise Damaged("does not match its checksum. Use another copy")
        backup = msgspec.json.decode(envelope.content, type=Backup)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Damaged(f"is cut short or damaged ({error}). Use another copy") from error
    if why := why_too_new(backup.format):
        raise TooNew(f"is too new: {why}. Upgrade hacrm on this host")
    if keys.IDENTITY not in backup.records or not all(key.startswith(KEPT) for key in backup.records):
        raise Damaged("does not hold the records that a backup holds. Use another")
    return backup
