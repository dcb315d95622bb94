"""Whether a resource runs on this host, by what `halrm` keeps in `run_dir`.

The store's view will not do: it stands still in an outage, whether this host rides that out or has to stop everything.
"""

from hashlib import sha256
from typing import TypeVar

from hacore.frozen import Frozen
from hacore.host.seams import Host
from hacore.records.codec import Damaged, decode
from hacore.records.locks import Lock
from hacore.records.orders import Action, Order

T = TypeVar("T")


class _Holder(Frozen, frozen=True):
    boot: str


class _Permit(Frozen, frozen=True):
    lock: Lock
    renewed: float
    over: str = ""


class _Charge(Frozen, frozen=True):
    order: Order
    job: bool = False
    done: bool = False
    failure: str = ""


def runs_here(host: Host, name: str) -> bool:
    charge = _read(host, f"charges/{sha256(name.encode()).hexdigest()[:32]}.json", _Charge)
    if charge is None or charge.failure or charge.order.epoch != valid_epoch(host):
        return False
    if charge.order.action is Action.MIGRATE:
        return charge.job or not charge.done
    return charge.order.action in (Action.START, Action.ADOPT) and charge.done


def valid_epoch(host: Host) -> str | None:
    """The epoch under which this host may run resources now."""
    holder, permit = _read(host, "holder.json", _Holder), _read(host, "permit.json", _Permit)
    if holder is None or permit is None or permit.over or holder.boot != host.machine.boot_id():
        return None
    terms = permit.lock.terms
    return (
        permit.lock.epoch if terms.watchdog is None or host.clock.now() < permit.renewed + terms.lock_timeout else None
    )


def _read(host: Host, name: str, kind: type[T]) -> T | None:
    try:
        return decode(host.files.read(f"{host.config.run_dir}/halrm/{name}") or b"", kind)
    except (OSError, Damaged):
        return None
