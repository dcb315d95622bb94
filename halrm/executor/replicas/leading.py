"""What PostgreSQL's primary does for the election: it applies the manager's list of standbys, and reports on them."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from hacore.config.quantities import format_duration
from hacore.records.events import Level
from hacore.records.replication import Lead, Sending
from hacore.waiting import first
from halrm.executor import actions
from halrm.executor.replicas.standbys import Standbys
from halrm.executor.runner import ResourceRunner
from halrm.seams import AgentError

FIRST_LOOK, LAST_LOOK = 0.02, 0.5
MAX_PROBLEM = 400


class Leader:
    """Runs beside a replica's other duties, and has work only while the order says that this is the primary."""

    def __init__(self, runner: ResourceRunner, tell: Callable[[Sending | None], None]) -> None:
        self._runner = runner
        self._tell = tell
        self._clock = runner.context.host.clock

    async def run(self) -> None:
        changed = self._runner.inbox.changed
        while True:
            self._tell(None)
            await changed.until(lambda: self._term)
            term = self._term
            await first(self._lead(term), changed.until(lambda term=term: self._term != term))  # type: ignore[misc]

    @property
    def _term(self) -> int:
        duty = self._runner.order.duty
        return duty.term if duty and duty.lead else 0

    @property
    def _asked(self) -> Lead | None:
        return self._runner.order.duty.lead if self._runner.order.duty else None

    async def _lead(self, term: int) -> None:
        standbys, sending = Standbys(term, self._clock.now()), Sending(term)
        lead, pause = None, FIRST_LOOK
        while self._term == term and (asked := self._asked):
            lead, pause = asked, min(2 * pause, LAST_LOOK) if asked == lead else FIRST_LOOK
            before, sending = sending, await self._look(term, lead, standbys, sending)
            if sending.problem and sending.problem != before.problem:
                self._runner.log("replication", f"has a problem as the primary: {sending.problem}", Level.WARNING)
            self._tell(sending)
            await self._runner.inbox.changed.until(lambda lead=lead: self._asked != lead, pause)  # type: ignore[misc]

    async def _look(self, term: int, lead: Lead, standbys: Standbys, last: Sending) -> Sending:
        """A primary that cannot be asked keeps its last word on the standbys, since it may just have died."""
        runner, limit = self._runner, actions.monitor_timing(self._runner.resource).timeout
        try:
            if runner.entry.order.duty != runner.order.duty:
                runner.note()  # The next daemon must not go back to an earlier list, so this has to succeed first.
            async with asyncio.timeout(limit):
                senders = await runner.context.agent.lead(runner.resource, term, lead)
        except TimeoutError:
            return replace(last, problem=f"it has not answered within {format_duration(limit)}")
        except OSError as error:
            return replace(last, problem=f"cannot write to run_dir: {error}")
        except AgentError as error:
            return replace(last, problem=str(error)[:MAX_PROBLEM])
        return standbys.report(lead, senders, self._clock.now())
