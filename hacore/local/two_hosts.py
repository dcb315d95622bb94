"""The files of a host that is one of two. Its manager writes them, but for the voucher and the pulse of `halrm`."""

from contextlib import suppress
from typing import TypeVar

from hacore.config.model import FenceDevice, Settings
from hacore.frozen import Frozen
from hacore.host.seams import Host
from hacore.records.codec import Damaged, decode, encode
from hacore.records.locks import Ending
from hacore.records.two_hosts import Stage

T = TypeVar("T")

FILE = "two-hosts.json"  # This is the name of both the record and the session.
PULSE = 2.0
NO_MANAGER = "hacrm does not run on this host; start it"


class Takeover(Frozen, frozen=True):
    """What is left to do for a member that has gone alone."""

    ending: Ending | None = None  # The other host is known to be off, and its epoch is to end like this.
    generation: str = ""  # The data may be out of date, so this generation is to begin.
    founding: bool = False


class MemberRecord(Frozen, frozen=True):
    """What the host knows of its etcd member. It is in `state_dir`, and is on the disk before anything rests on it."""

    stage: Stage = Stage.JOINING
    rank: int = 0
    pairing: int = 0
    data: str = ""  # This names the set of data that the member runs on.
    fallback: str = ""  # This names the last complete set before that one, which is kept.
    takeover: Takeover | None = None


class Race(Frozen, frozen=True):
    """All that fencing the other host needs, as it was last read from the store."""

    devices: tuple[FenceDevice, ...] = ()
    lock_timeout: float = Settings().lock_timeout
    wait: float = 0.0  # This host waits so much longer than `lock_timeout`.
    disarmed: bool = False


class Session(Frozen, frozen=True):
    """What the host has learnt in this boot. It is in `run_dir`, so a manager that is restarted carries on."""

    id: str
    boot: str
    addressee: str = ""  # This is as in `Statement`.
    met: str = ""  # The other host was in this boot when it was last heard as a partner.
    welcomed: bool = False  # The other host has invited this session, or has given it a promise.
    started: str = ""  # The member was last started on this set of data.
    armed: int = 0  # The other host has given its promise for this pairing, so this one has every commit.
    serving: bool = False
    race: Race = Race()
    obstacle: str = ""  # If the host has no store, this says why, and what to do.


class Voucher(Frozen, frozen=True):
    """An operator's word that the other host is off. The times are on this host's clock."""

    session: str
    given: float
    until: float


def record_path(host: Host) -> str:
    return f"{host.config.state_dir}/{FILE}"


def _session_path(host: Host) -> str:
    return f"{host.config.run_dir}/{FILE}"


def _voucher_path(host: Host) -> str:
    return f"{host.config.run_dir}/confirm-off.json"


def _pulse_path(host: Host) -> str:
    return f"{host.config.run_dir}/halrm.pulse"


def load_record(host: Host) -> MemberRecord:
    """Raises OSError or Damaged."""
    data = host.files.read(record_path(host))
    return MemberRecord() if data is None else decode(data, MemberRecord)


def save_record(host: Host, record: MemberRecord) -> None:
    host.files.write(record_path(host), encode(record), durable=True)


def load_session(host: Host) -> Session | None:
    session = _read(host, _session_path(host), Session)
    return session if session is not None and session.boot == host.machine.boot_id() else None


def save_session(host: Host, session: Session) -> None:
    host.files.write(_session_path(host), encode(session))


def remove_session(host: Host) -> None:
    host.files.remove(_session_path(host))


def load_voucher(host: Host) -> Voucher | None:
    return _read(host, _voucher_path(host), Voucher)


def save_voucher(host: Host, voucher: Voucher) -> None:
    host.files.write(_voucher_path(host), encode(voucher))


def remove_voucher(host: Host) -> None:
    host.files.remove(_voucher_path(host))


def note_pulse(host: Host) -> None:
    """halrm calls this every `PULSE` seconds, so that the manager knows without the store that it is at work."""
    with suppress(OSError):
        host.files.write(_pulse_path(host), encode(host.clock.now()))


def remove_pulse(host: Host) -> None:
    with suppress(OSError):
        host.files.remove(_pulse_path(host))


def is_halrm_stopped(host: Host) -> bool:
    """One that hangs leaves its last pulse behind."""
    return _read(host, _pulse_path(host), float) is None


def has_pulse(host: Host) -> bool:
    last = _read(host, _pulse_path(host), float)
    return last is not None and 0 <= host.clock.now() - last < 5 * PULSE


def _read(host: Host, path: str, kind: type[T]) -> T | None:
    with suppress(OSError, Damaged):
        if (data := host.files.read(path)) is not None:
            return decode(data, kind)
    return None
