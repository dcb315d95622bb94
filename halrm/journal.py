"""What `halrm` writes to `run_dir` before it acts, so that the next one within this boot can carry on."""

from contextlib import suppress
from hashlib import sha256
from typing import TypeVar

from hacore.frozen import Frozen
from hacore.host.seams import Host
from hacore.records.codec import Damaged, decode, encode
from hacore.records.orders import Order
from halrm.lock.permit import Permit

T = TypeVar("T")


class Holder(Frozen, frozen=True):
    boot: str
    token: str
    cluster_uid: str = ""


class Charge(Frozen, frozen=True):
    """A resource that this node owns: it may be running here, so the node's promise must cover it."""

    order: Order
    job: bool = False  # an action may be under way
    done: bool = False  # the order's start, migration or acknowledgement has happened
    failure: str = ""  # why it is down, until it is started again
    last_failure: str = ""
    failures: tuple[float, ...] = ()
    restarts: int = 0


class Journal:
    def __init__(self, host: Host) -> None:
        self._files = host.files
        self._folder = f"{host.config.run_dir}/halrm"
        self.unreadable: list[str] = []
        self.charges: dict[str, Charge] = {}
        holder = self._read("holder.json", Holder)
        if holder is not None and holder.boot != host.machine.boot_id():
            self._discard()
            holder = None
        self.holder = holder or Holder(host.machine.boot_id(), host.machine.new_id())
        self.permit = self._read("permit.json", Permit)
        for name in self._files.names(f"{self._folder}/charges"):
            if name.endswith(".json") and (charge := self._read(f"charges/{name}", Charge)) is not None:
                self.charges[charge.order.resource.name] = charge

    def save_holder(self, cluster_uid: str) -> None:
        self.holder = Holder(self.holder.boot, self.holder.token, cluster_uid)
        self._files.write(f"{self._folder}/holder.json", encode(self.holder))

    def save_permit(self, permit: Permit) -> None:
        self._files.write(f"{self._folder}/permit.json", encode(permit))
        self.permit = permit

    def drop_permit(self) -> None:
        self.permit = None
        with suppress(OSError):
            self._files.remove(f"{self._folder}/permit.json")

    def save_charge(self, charge: Charge) -> None:
        name = charge.order.resource.name
        self._files.write(self._charge_path(name), encode(charge))
        self.charges[name] = charge

    def drop_charge(self, name: str) -> None:
        if name in self.charges:
            self._files.remove(self._charge_path(name))
            del self.charges[name]

    def _charge_path(self, name: str) -> str:
        return f"{self._folder}/charges/{sha256(name.encode()).hexdigest()[:32]}.json"

    def _read(self, name: str, kind: type[T]) -> T | None:
        try:
            data = self._files.read(f"{self._folder}/{name}")
            return None if data is None else decode(data, kind)
        except (OSError, Damaged):
            if kind is Charge:
                self.unreadable.append(f"{self._folder}/{name}")
            return None

    def _discard(self) -> None:
        """It is from an earlier boot: `run_dir` is on a disk."""
        for name in self._files.names(f"{self._folder}/charges"):
            self._files.remove(f"{self._folder}/charges/{name}")
        self._files.remove(f"{self._folder}/permit.json")
