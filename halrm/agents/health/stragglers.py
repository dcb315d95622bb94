"""Keeps check commands that cannot be killed, as on a dead disk, from piling up."""

import asyncio
from collections.abc import Hashable
from dataclasses import replace

from hacore.host.leftovers import new_mark
from halrm.agents.context import AgentContext
from halrm.agents.linux.command import CommandResult, run
from halrm.agents.linux.program import Program

PATIENCE = 60.0  # After this long the command is run again anyway, since a process may stay stuck after the fault.
_LOOK = 0.5


class Stragglers:
    """Runs commands. One that was cut short is not run again while any of its processes is left."""

    def __init__(self, context: AgentContext) -> None:
        self._context = context
        self._cut_short: dict[Hashable, tuple[int, float]] = {}  # This has the mark of each, and the time.

    async def run(self, name: str, program: Program) -> CommandResult:
        key, mark = (name, *program.command), new_mark()
        while await self._is_left(key):
            await asyncio.sleep(_LOOK)
        self._cut_short.pop(key, None)
        try:
            return await run(replace(program, mark=mark))
        except asyncio.CancelledError:
            if mark is not None:
                self._cut_short[key] = mark, self._context.host.clock.now()
            raise

    async def _is_left(self, key: Hashable) -> bool:
        if key not in self._cut_short:
            return False
        mark, time = self._cut_short[key]
        recent = self._context.host.clock.now() - time < PATIENCE
        return recent and bool((await self._context.table.fresh()).marked(mark))
