"""Reads from systemd as many units as a decision needs."""

import asyncio
import os
from collections.abc import Callable
from typing import TypeVar

from halrm.agents.linux.bus import Systemd, UnitState
from halrm.agents.linux.pidfd import ending_of
from halrm.agents.systemd.facts import LINKS, Graph, ServiceFacts, UnitFacts, blank

T = TypeVar("T")

_SPECIAL = "man:systemd.special(7)"


class Reader:
    """Fills a graph with units from systemd. It reads each unit once, so every look at the host takes a new reader.

    Unless it is `thorough`, it skips the service settings of a unit that has never been started.
    """

    def __init__(self, systemd: Systemd, *, thorough: bool = False) -> None:
        self.graph = Graph()
        self._systemd = systemd
        self._thorough = thorough

    async def answer(self, question: Callable[[Graph], T]) -> T:
        """Asks the question, reads the units that it missed, and asks again until it misses none."""
        while True:
            self.graph.unread.clear()
            answer = question(self.graph)
            if not (names := sorted(self.graph.unread)):
                return answer
            await asyncio.gather(*map(self._read, names, await self._systemd.units(names)))

    async def _read(self, name: str, state: UnitState | None) -> None:
        if state is None:
            self.graph.add(blank(name, "invalid"))
            return
        told = await self._systemd.get_all(state, "Unit")
        links = {link: tuple(told[link]) for link in LINKS if told.get(link)}
        checked = bool(told.get("ConditionTimestampMonotonic"))
        attempted = checked or bool(told.get("InactiveExitTimestampMonotonic")) or state.active != "inactive"
        service, template, enabled = ServiceFacts(), "", []
        if state.name.endswith(".service") and (attempted or self._thorough):
            service = await self._service(state)
        elif state.name.endswith(".target"):
            enabled = await self._enabled(state.name, [*links.get("Wants", ()), *links.get("Requires", ())])
        elif state.name.endswith(".socket") and await self._systemd.get(state, "Accept"):
            template = f"{state.name.removesuffix('.socket').partition('@')[0]}@.service"
            links["Triggers"] = await self._connections(template)
        facts = UnitFacts(
            state,
            aliases=tuple(told.get("Names", ())),
            links=links,
            service=service,
            attempted=attempted,
            skipped=(checked and not told["ConditionResult"]) or service.result == "exec-condition",
            special=state.name.endswith(".target") and _SPECIAL in told.get("Documentation", ()),
            fleeting=bool(told.get("Transient")),
            refuses_stop=bool(told.get("RefuseManualStop")),
            template=template,
            enabled=tuple(enabled),
            drop_ins=tuple(told.get("DropInPaths", ())),
        )
        self.graph.add(facts, name)

    async def _service(self, state: UnitState) -> ServiceFacts:
        names = ("Type", "RemainAfterExit", "ExecStop", "ExecStopPost", "Result", "Restart")
        told = await asyncio.gather(*(self._systemd.get(state, each) for each in names))
        kind, remains, stop, after, result, restart = told
        return ServiceFacts(kind, bool(remains), bool(stop or after), result or "success", restart != "no")

    async def _enabled(self, target: str, wanted: list[str]) -> list[str]:
        folders = [
            f"{path}/{target}.{how}" for path in await self._systemd.unit_path() for how in ("wants", "requires")
        ]
        folders = [folder for folder in folders if os.path.isdir(folder)]
        return [name for name in wanted if any(os.path.lexists(f"{folder}/{name}") for folder in folders)]

    async def _connections(self, template: str) -> tuple[str, ...]:
        """Returns a socket's connections that are not over.

        They are found by name, because a daemon-reload makes a socket forget them.
        """
        pattern = template.replace("\\", "\\\\").replace("@", "@*")
        found = []
        for state in map(UnitState._make, await self._systemd.call("ListUnitsByPatterns", "asas", [], [pattern])):
            if state.active not in ("inactive", "failed") or state.job or await self._systemd.processes(state.name):
                self.graph.add(UnitFacts(state, attempted=True, fleeting=True))
                found.append(state.name)
        return tuple(found)


async def how_it_ended(systemd: Systemd, unit: UnitState) -> str:
    """Returns words that can follow the unit's name in a message, or an empty string if all went well."""
    result = await systemd.get(unit, "Result") if unit.path else None
    if result in (None, "success"):
        return ""
    if result in ("exit-code", "signal", "core-dump"):
        main = await systemd.get(unit, "ExecMainStatus")
        for *_, began, _, _, _, code, status in await systemd.get(unit, "ExecStop") or ():
            # With ExecStart=-COMMAND, an ExecStop= runs even after a crash, and then fails because of it.
            if status and not (main and 0 < await systemd.get(unit, "ExecMainExitTimestampMonotonic") < began):
                return f"has an ExecStop that {_ending(code, status)}"
        if main:
            return _ending(await systemd.get(unit, "ExecMainCode"), main)
    return f"failed ({result})"


def _ending(code: int, status: int) -> str:
    return ending_of(status if code == os.CLD_EXITED else -status)
