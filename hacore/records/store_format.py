"""The format in which a cluster's records are written: one number in the store, which only ever rises."""

from hacore.records import keys
from hacore.records.codec import encode, format_of, newest_format, why_too_new
from hacore.store.base import AtRevision, Entry, Guard, HasValue, Put


class StoreFormat:
    """The store's format as one process last saw it, and any records that are too new for that process.

    It is harmless if this lags behind the store, because whoever can read a format can read every older one.
    """

    def __init__(self) -> None:
        self.number = 1
        self._value: bytes | None = None
        self._opening = b'{"format":1,'  # Records that begin like this can be read.
        self._newer: dict[str, int] = {}  # This maps each key that this version cannot read to its format.

    def see(self, key: str, entry: Entry | None) -> bool:
        """Returns whether `number` or `too_new` has changed."""
        if not self._newer and key != keys.FORMAT and (entry is None or entry.value.startswith(self._opening)):
            return False  # Every process comes here with every heartbeat.
        before = self.number, self.too_new
        number = 0 if entry is None else format_of(entry.value)
        if 0 < number <= newest_format():
            self._opening = b'{"format":%d,' % number
        if key == keys.FORMAT:
            self.number, self._value = max(number, 1), None if entry is None else entry.value
        # A request that is too new is only refused as unreadable: one newer hactl must not stop the managers.
        if number > newest_format() and not key.startswith(keys.REQUESTS):
            self._newer[key] = number
        else:
            self._newer.pop(key, None)
        return before != (self.number, self.too_new)

    @property
    def too_new(self) -> str:
        """Why this version must leave the store alone, or an empty string if it may use it."""
        if not self._newer:
            return ""
        key = keys.FORMAT if keys.FORMAT in self._newer else min(self._newer)
        what = "the store" if key == keys.FORMAT else f"the store's record {key}"
        return (
            f"{what} is too new: {why_too_new(self._newer[key])}. Upgrade hacrm on this host. "
            f"If no host has a newer version, {key} is damaged: see recovery.md"
        )

    def encode(self, record: object) -> bytes:
        return encode(record, min(self.number, newest_format()))

    def pin(self) -> tuple[Guard, Put]:
        """Returns a guard and a put to add to a commit that says which formats a host can read.

        If that commit races with the manager raising the format, one of the two fails. A damaged record is put back as
        it is, for the manager to mend: to write the number that it is read as would lower the format.
        """
        if self._value is None:
            return AtRevision(keys.FORMAT, 0), put_format(self.number)
        return HasValue(keys.FORMAT, self._value), Put(keys.FORMAT, self._value)


def put_format(number: int) -> Put:
    """Returns the put that sets the format. The record is empty, since every version reads the number first."""
    return Put(keys.FORMAT, b'{"format":%d,"data":{}}' % number)
