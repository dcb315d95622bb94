"""What the agent keeps in `run_dir` about the resources that it has on this host."""

from contextlib import suppress

from hacore.frozen import Frozen
from hacore.records.codec import Damaged, decode
from halrm.agents.context import AgentContext

_RECORDS = "units"
_MARKS = "unclean"


class UnitRecord(Frozen, frozen=True):
    """The units that a resource has on this host, from its start or adoption until its stop is confirmed.

    They are written down because unit files may change meanwhile.
    """

    boot: str
    root: str  # This is the unit as the config names it.
    units: tuple[str, ...] = ()
    running: bool = False  # The resource is up, and no stop has begun.
    reaches: tuple[str, ...] = ()  # systemd may pull these units in for it later.
    excused: tuple[str, ...] = ()  # These parts have been down since before it had a record.
    daemons: tuple[str, ...] = ()  # `stopping.wrappers` explains this field and the next.
    interrupted: tuple[str, ...] = ()


class UnitRecords:
    """This boot's unit records, and the marks on units that have had no clean stop.

    Both are kept in `run_dir` for the next daemon. What cannot be written there still holds in memory.
    """

    def __init__(self, context: AgentContext) -> None:
        self._context = context
        self._boot = context.host.machine.boot_id()
        self.records: dict[str, UnitRecord] = {}
        self._unwritten: set[str] = set()
        for name in context.host.files.names(context.folder(_RECORDS)):
            with suppress(OSError, Damaged):
                record = decode(context.host.files.read(f"{context.folder(_RECORDS)}/{name}") or b"", UnitRecord)
                if record.boot == self._boot:
                    self.records[record.root] = record

    def of(self, root: str) -> UnitRecord:
        return self.records.get(root) or UnitRecord(self._boot, root)

    def keep(self, record: UnitRecord) -> None:
        """Stores the record. A failed write is ignored, since a full disk must not hold up a stop or fail a monitor."""
        if self.records.get(record.root) != record:
            self.records[record.root] = record
            with suppress(OSError):
                self._context.write(_RECORDS, record.root, record)

    def forget(self, root: str) -> None:
        self._context.remove(_RECORDS, root)
        self.records.pop(root, None)

    def mark(self, unit: str) -> None:
        """Notes that a unit has had no clean stop, where systemd's own state may not show it."""
        try:
            self._context.host.files.write(self.mark_path(unit), self._boot.encode())
        except OSError:
            self._unwritten.add(unit)

    def is_marked(self, unit: str) -> bool:
        return unit in self._unwritten or self._context.host.files.read(self.mark_path(unit)) == self._boot.encode()

    def unmark(self, unit: str) -> None:
        self._context.remove(_MARKS, unit)
        self._unwritten.discard(unit)

    def mark_path(self, unit: str) -> str:
        return self._context.path(_MARKS, unit)
