"""Works a node's fence devices, level by level. It knows nothing of the store, or of why a node is switched off."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from hacore.config.checks.fences import FIX, device_flaw
from hacore.config.model import FenceAction, FenceDevice
from hacrm.fencing.seams import FenceError, Fencer, Power, Unsuitable

T = TypeVar("T")

CALL_LIMIT = 60.0


class Attempt(NamedTuple):
    """The result of one pass over the levels."""

    off: bool
    problem: str  # A level that failed is named here even if a later one succeeded.
    switched: tuple[FenceDevice, ...]  # These were told to switch off. One that failed may have done so all the same.


class Reading(NamedTuple):
    """A device's answer to `status`. It has either a power or a problem."""

    power: Power | None
    problem: str


class _Fault(NamedTuple):
    device: FenceDevice
    text: str
    refused: bool


def levels_of(devices: Iterable[FenceDevice]) -> dict[int, list[FenceDevice]]:
    """Groups the devices by level, in the order in which the levels are tried."""
    levels: dict[int, list[FenceDevice]] = {}
    for device in sorted(devices, key=lambda device: device.level):
        levels.setdefault(device.level, []).append(device)
    return levels


class PowerSwitch:
    """Says that a host is off only if every device of one level says so, after all of them have been switched.

    It remembers how each device last failed. Any call may be cancelled, and then leaves no agent running.
    """

    def __init__(self, fencer: Fencer) -> None:
        self._fencer = fencer
        self._faults: dict[str, list[_Fault]] = {}  # by node

    async def power_off(self, node: str, devices: Sequence[FenceDevice], level: int | None = None) -> Attempt:
        """Tries each level once, or only `level`, until one confirms. It switches nothing on, whatever happens."""
        levels = [members for number, members in levels_of(devices).items() if level in (None, number)]
        if not levels:
            return Attempt(False, f"{node} has no fence device" + ("" if level is None else f" of level {level}"), ())
        problems: list[str] = []
        switched: list[FenceDevice] = []
        for members in levels:
            if refused := [each for each in members if self._is_refused(node, each)]:
                problems.append(self.problem(node, refused))
                continue
            switched += members
            if not (problem := await self._cut(node, members)):
                return Attempt(True, _joined(problems), tuple(switched))
            problems.append(problem)
        return Attempt(False, _joined(problems), tuple(switched))

    async def power_on(self, node: str, switched: Sequence[FenceDevice]) -> str:
        """Switches on the devices whose action is `reboot`, all at once, so that a dead one holds up no other."""
        due = [each for each in switched if each.action is FenceAction.REBOOT and not self._is_refused(node, each)]
        once = [each for place, each in enumerate(due) if each not in due[:place]]
        return _joined(await _at_once(self._switch(node, each, Power.ON) for each in once))

    async def test(self, node: str, devices: Sequence[FenceDevice]) -> str:
        """Asks every device for its status, and returns what is wrong."""
        return _joined(each.problem for each in await self.read(node, devices))

    async def reach(self, node: str, devices: Sequence[FenceDevice]) -> str:
        """Returns an empty string as soon as every device of some one level has answered, or else what is wrong."""
        async with asyncio.TaskGroup() as group:
            tests = [group.create_task(self.test(node, members)) for members in levels_of(devices).values()]
            pending = set(tests)
            while pending:
                done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
                if any(not each.exception() and not each.result() for each in done):
                    for each in tests:
                        each.cancel()
                    return ""
        return _joined(each.result() for each in tests) or f"{node} has no fence device"

    async def read(self, node: str, devices: Sequence[FenceDevice]) -> list[Reading]:
        """Asks every device for its status, all at once."""
        return await _at_once(self._status(node, each) for each in devices)

    def usable(self, node: str, devices: Sequence[FenceDevice]) -> tuple[FenceDevice, ...]:
        """Leaves out each level that has an unsuitable device, because the others alone do not cut the power."""
        spoilt = {each.level for each in devices if self._is_refused(node, each)}
        return tuple(each for each in devices if each.level not in spoilt)

    def problem(self, node: str, devices: Sequence[FenceDevice]) -> str:
        """Returns what was wrong with these devices when each was last used."""
        return _joined(fault.text for each in devices if (fault := self._fault(node, each)))

    async def _cut(self, node: str, level: Sequence[FenceDevice]) -> str:
        """Returns an empty string only if the whole level is confirmed off.

        No status is asked until all are switched. Supplies that were each off at another time have stopped nothing.
        """
        if problem := _joined(await _at_once(self._switch(node, each, Power.OFF) for each in level)):
            return problem
        readings = await self.read(node, level)
        return _joined(
            self._failed(node, device, "the power is still on after `off`") if power is Power.ON else problem
            for device, (power, problem) in zip(level, readings, strict=True)
        )

    async def _switch(self, node: str, device: FenceDevice, power: Power) -> str:
        _, problem = await self._call(node, device, power, partial(self._fencer.switch, node, device, power))
        return problem

    async def _status(self, node: str, device: FenceDevice) -> Reading:
        power, problem = await self._call(node, device, "status", partial(self._fencer.status, node, device))
        if not problem:
            self._forget(node, device)
        return Reading(power, problem)

    async def _call(
        self, node: str, device: FenceDevice, action: str, call: Callable[[], Awaitable[T]]
    ) -> tuple[T | None, str]:
        if refusal := _known_refusal(node, device):
            return None, refusal.text
        try:
            async with asyncio.timeout(CALL_LIMIT):
                return await call(), ""
        except Unsuitable as flaw:
            return None, self._remember(node, _refusal(node, device, str(flaw)))
        except (FenceError, TimeoutError) as error:
            return None, self._failed(node, device, str(error) or f"`{action}` took too long")

    def _failed(self, node: str, device: FenceDevice, text: str) -> str:
        """A device that was refused stays so until it answers."""
        return self._remember(node, _Fault(device, _named(node, device, text), self._is_refused(node, device)))

    def _remember(self, node: str, fault: _Fault) -> str:
        self._forget(node, fault.device)
        self._faults[node].append(fault)
        return fault.text

    def _forget(self, node: str, device: FenceDevice) -> None:
        self._faults[node] = [each for each in self._faults.get(node, ()) if each.device != device]

    def _fault(self, node: str, device: FenceDevice) -> _Fault | None:
        remembered = (each for each in self._faults.get(node, ()) if each.device == device)
        return _known_refusal(node, device) or next(remembered, None)

    def _is_refused(self, node: str, device: FenceDevice) -> bool:
        return (fault := self._fault(node, device)) is not None and fault.refused


def _known_refusal(node: str, device: FenceDevice) -> _Fault | None:
    """The config is checked here too, because an older version may have committed a device that this one rejects."""
    return _refusal(node, device, flaw) if (flaw := device_flaw(device)) else None


def _refusal(node: str, device: FenceDevice, flaw: str) -> _Fault:
    alone = f"It is not used, so a failover waits for the promise of {node}"
    effect = alone if device.place is None else f"No device of level {device.level} is used"
    return _Fault(device, _named(node, device, f"{flaw}. {effect}. To mend that, {FIX}"), refused=True)


def _named(node: str, device: FenceDevice, text: str) -> str:
    return text if device.place is None else f"{device.key(node)} (level {device.level}): {text}"


def _joined(problems: Iterable[str]) -> str:
    return "; ".join(filter(None, problems))


async def _at_once(calls: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Unlike `gather`, this does not return from a cancellation before every call has ended."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each) for each in calls]
    return [each.result() for each in tasks]
