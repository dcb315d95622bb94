"""The format in which a cluster's records are written: one number in the store, which only the manager raises."""

from hacore.records import keys
from hacore.records.codec import encode, format_of, newest_format, why_too_new
from hacore.store.base import AtRevision, Entry, Guard, HasValue, Put


class StoreFormat:
    """What one reader has seen of it. To lag is harmless: whoever reads a format reads every older one."""

    def __init__(self) -> None:
        self.number = 1
        self._value: bytes | None = None
        self._newer: dict[str, int] = {}  # the keys that this version cannot read, and their formats

    def see(self, key: str, entry: Entry | None) -> None:
        number = 0 if entry is None else format_of(entry.value)
        if key == keys.FORMAT:
            self.number, self._value = max(number, 1), None if entry is None else entry.value
        # A request is answered as unreadable: one stray hactl must not stop the managers.
        if number > newest_format() and not key.startswith(keys.REQUESTS):
            self._newer[key] = number
        else:
            self._newer.pop(key, None)

    @property
    def too_new(self) -> str:
        """Why this version must leave the store alone, or nothing."""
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
        """For a commit that says which formats a host reads. Of it and a migration that has not seen it, one fails."""
        guard = AtRevision(keys.FORMAT, 0) if self._value is None else HasValue(keys.FORMAT, self._value)
        return guard, put_format(self.number)


def put_format(number: int) -> Put:
    """An empty record, so that the number stands where every version looks for one."""
    return Put(keys.FORMAT, b'{"format":%d,"data":{}}' % number)
