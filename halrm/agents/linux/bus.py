"""systemd's manager, over the system bus."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dbus_fast import BusType, Message, MessageType, Variant
from dbus_fast.aio import MessageBus

from halrm.agents.linux.shared import SharedRun
from halrm.seams import AgentError

_NAME = "org.freedesktop.systemd1"
_ROOT = "/org/freedesktop/systemd1"
_MANAGER = f"{_NAME}.Manager"
_PROPERTIES = "org.freedesktop.DBus.Properties"
_DAEMON = ("org.freedesktop.DBus", "/org/freedesktop/DBus", "org.freedesktop.DBus")
_SIGNALS = (
    f"type='signal',sender='{_NAME}',interface='{_MANAGER}',member='JobRemoved'",
    f"type='signal',sender='{_NAME}',interface='{_MANAGER}',member='Reloading'",
    f"type='signal',sender='{_NAME}',interface='{_PROPERTIES}',arg0='{_NAME}.Unit'",
    f"type='signal',sender='{_DAEMON[0]}',member='NameOwnerChanged',arg0='{_NAME}'",
)
_IN_FLIGHT = 64  # The bus allows 128 calls at once.
_BATCH = 200
_LOST = "the connection to systemd was lost"
_CONNECT_WAIT = 10.0


class SystemdRefused(AgentError):
    def __init__(self, name: str, text: str) -> None:
        super().__init__(f"systemd: {text}")
        self.name = name.rpartition(".")[2]


class Unreachable(AgentError):
    """systemd did not answer. It may or may not have done what was asked."""


@contextlib.contextmanager
def unless(*harmless: str) -> Iterator[None]:
    try:
        yield
    except SystemdRefused as error:
        if error.name not in harmless:
            raise


class UnitState(NamedTuple):
    name: str  # This is the unit's main name, even if an alias was asked for.
    description: str
    load: str
    active: str
    sub: str
    following: str
    path: str
    job: int
    job_type: str
    job_path: str


class Systemd:
    """The connection to systemd. It connects when needed, and again after the bus was lost.

    When the bus is lost, all that wait for a job or a change are woken, because their signal may never come.
    """

    def __init__(self) -> None:
        self._bus: MessageBus | None = None
        self._connecting = SharedRun(self._connect)
        self._slots = asyncio.Semaphore(_IN_FLIGHT)
        self._listeners: dict[str, list[asyncio.Event]] = defaultdict(list)  # The key is the unit's path.
        self._job_lists: list[tuple[dict[str, str], asyncio.Event]] = []
        self._closed: asyncio.Task[None] | None = None
        self.reloads = 0  # This grows whenever systemd may have read its unit files again.

    def close(self) -> None:
        if self._bus:
            self._bus.disconnect()

    async def call(self, member: str, signature: str = "", *body: object) -> Any:
        return await self._ask(Message(_NAME, _ROOT, _MANAGER, member, signature=signature, body=list(body)))

    async def units(self, names: list[str]) -> list[UnitState | None]:
        """Returns the units in the order asked for, whether or not they exist. An invalid name gives None."""
        if len(names) <= _BATCH:
            try:
                rows = await self.call("ListUnitsByNames", "as", names)
            except SystemdRefused as error:
                if error.name != "InvalidArgs":
                    raise
                rows = []
            if len(rows) == len(names):
                return [UnitState(*row) for row in rows]
            if len(names) == 1:
                return [None]
        half = len(names) // 2
        return await self.units(names[:half]) + await self.units(names[half:])

    async def units_like(self, pattern: str) -> list[UnitState]:
        """Returns those that are loaded, and loads none."""
        return [UnitState(*row) for row in await self.call("ListUnitsByPatterns", "asas", [], [pattern])]

    async def get(self, unit: UnitState, name: str, interface: str | None = None) -> Any:
        """Returns a property, by default of the unit's own type, or None if the unit has no such property."""
        body = [f"{_NAME}.{interface or unit.name.rpartition('.')[2].capitalize()}", name]
        try:
            return (await self._ask(Message(_NAME, unit.path, _PROPERTIES, "Get", signature="ss", body=body))).value
        except SystemdRefused as error:
            if error.name in ("UnknownProperty", "UnknownInterface"):
                return None
            raise

    async def get_all(self, unit: UnitState, interface: str) -> dict[str, Any]:
        message = Message(_NAME, unit.path, _PROPERTIES, "GetAll", signature="s", body=[f"{_NAME}.{interface}"])
        return {name: each.value for name, each in (await self._ask(message)).items()}

    async def unit_path(self) -> list[str]:
        """Returns the folders that hold unit files."""
        message = Message(_NAME, _ROOT, _PROPERTIES, "Get", signature="ss", body=[_MANAGER, "UnitPath"])
        return list((await self._ask(message)).value)

    async def processes(self, name: str) -> list[int]:
        with unless("NoSuchUnit", "InvalidArgs"):
            return [row[1] for row in await self.call("GetUnitProcesses", "s", name)]
        return []

    async def run_job(self, member: str, signature: str, *body: object) -> str:
        """Queues a job, and returns its result when it has ended."""
        bus = await self._connected()
        results: dict[str, str] = {}  # Every job's result is kept, since ours may end before we have learnt its name.
        news = asyncio.Event()
        entry = results, news
        self._job_lists.append(entry)
        try:
            job = await self.call(member, signature, *body)
            while job not in results:
                if bus is not self._bus:
                    raise Unreachable(_LOST)
                await news.wait()
                news.clear()
            return results[job]
        finally:
            self._job_lists.remove(entry)

    async def start_scope(self, name: str, description: str, pid: int, before: str) -> bool:
        """Puts a process in a new scope. Returns False if that is too late, because the host is shutting down.

        Units stop in reverse order, so at shutdown the scope outlasts `before`.
        """
        properties = [
            ["Description", Variant("s", description)],
            ["PIDs", Variant("au", [pid])],
            ["Before", Variant("as", [before])],
            ["CollectMode", Variant("s", "inactive-or-failed")],
        ]
        with unless("TransactionIsDestructive"):
            result = await self.run_job("StartTransientUnit", "ssa(sv)a(sa(sv))", name, "fail", properties, [])
            if result != "done":
                raise AgentError(f"systemd could not start {name}: {result}")
            return True
        return False

    async def start_spacer(self, name: str, after: str, before: str | None) -> None:
        """Starts a unit that does nothing but keep two others in order when all three stop."""
        properties = {
            "Description": Variant("s", f"Keep {after} up until {before} has stopped" if before else f"Hold {after}"),
            "Type": Variant("s", "oneshot"),
            "RemainAfterExit": Variant("b", True),
            "ExecStart": Variant("a(sasb)", [["/bin/true", ["/bin/true"], False]]),
            "After": Variant("as", [after]),
            "Before": Variant("as", [before] if before else []),
            "CollectMode": Variant("s", "inactive-or-failed"),
        }
        await self.start_transient(name, properties)

    async def start_transient(self, name: str, properties: Mapping[str, Variant]) -> None:
        """Queues the start of a new unit, and of no other."""
        pairs = [list(pair) for pair in properties.items()]
        await self.call("StartTransientUnit", "ssa(sv)a(sa(sv))", name, "ignore-dependencies", pairs, [])

    @contextlib.contextmanager
    def listening(self, paths: Sequence[str]) -> Iterator[asyncio.Event]:
        """Yields an event that is set when one of the units changes, or when news of that may have been lost."""
        news = asyncio.Event()
        for path in paths:
            self._listeners[path].append(news)
        try:
            yield news
        finally:
            for path in paths:
                self._listeners[path].remove(news)
                if not self._listeners[path]:
                    del self._listeners[path]

    async def _ask(self, message: Message) -> Any:
        async with self._slots:
            return await _exchange(await self._connected(), message)

    async def _connected(self) -> MessageBus:
        return self._bus if self._bus and self._bus.connected else await self._connecting.fresh()

    async def _connect(self) -> MessageBus:
        if self._bus and self._bus.connected:
            return self._bus
        bus = None
        try:
            async with asyncio.timeout(_CONNECT_WAIT):
                bus = MessageBus(bus_type=BusType.SYSTEM)
                await bus.connect()
                bus.add_message_handler(self._heard)
                for rule in _SIGNALS:
                    await _exchange(bus, Message(*_DAEMON, "AddMatch", signature="s", body=[rule]))
                await _exchange(bus, Message(_NAME, _ROOT, _MANAGER, "Subscribe"))
        except Exception as error:
            if bus:
                with contextlib.suppress(Exception):
                    bus.disconnect()
            raise Unreachable(f"cannot reach systemd over D-Bus: {str(error) or 'no answer'}") from error
        self._bus = bus
        self.reloads += 1
        self._closed = asyncio.create_task(self._until_closed(bus))
        return bus

    async def _until_closed(self, bus: MessageBus) -> None:
        with contextlib.suppress(Exception):
            await bus.wait_for_disconnect()  # type: ignore[no-untyped-call]
        if self._bus is bus:
            self._bus = None
        for news in [news for each in self._listeners.values() for news in each] + [n for _, n in self._job_lists]:
            news.set()

    def _heard(self, message: Message) -> None:
        if message.message_type is not MessageType.SIGNAL:
            return
        if message.member == "JobRemoved":
            for results, news in self._job_lists:
                results[message.body[1]] = message.body[3]
                news.set()
        elif message.member == "PropertiesChanged":
            for news in self._listeners.get(message.path or "", ()):
                news.set()
        elif message.member == "Reloading":
            self.reloads += 1
        elif message.member == "NameOwnerChanged":
            self.close()  # systemd was executed anew, and may have signalled to nobody meanwhile


async def _exchange(bus: MessageBus, message: Message) -> Any:
    try:
        reply = await bus.call(message)
    except Exception as error:
        raise Unreachable(_LOST) from error
    if reply.message_type is MessageType.ERROR:
        if (reply.error_name or "").endswith((".NoReply", ".ServiceUnknown", ".NameHasNoOwner", ".TimedOut")):
            raise Unreachable("systemd does not answer on D-Bus")
        raise SystemdRefused(reply.error_name or "", str(reply.body[0]) if reply.body else reply.error_name or "")
    return reply.body[0] if reply.body else None
