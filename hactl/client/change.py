"""What every command that changes something does: ask, wait until it has happened, and say how it went."""

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from enum import StrEnum
from typing import Any, TypeVar

import click
from msgspec import Struct

from hacore.cluster.state import State
from hacore.cluster.status import ResourceStatus, live_locks, resource_status
from hacore.config.model import Vm
from hacore.host.seams import Host
from hacore.records.requests import Answer, Command
from hacore.store.base import StoreError
from hactl.cli.call import Call
from hactl.cli.command import Duration
from hactl.cli.errors import unreachable
from hactl.cli.failure import Exit, Failure
from hactl.cli.output import Styled, Tone
from hactl.client.goals import Progress, describe
from hactl.client.reading import LiveState, following
from hactl.client.request import ask
from hactl.commands.names import listed
from hactl.commands.words import sentence, styled

F = TypeVar("F", bound=Callable[..., Any])
Goal = Callable[[State], Progress]
Names = Callable[[State], Sequence[str]]

MANAGER_WAIT = 60.0
SLACK = 60.0
NOTE_EVERY = 1.0
MOST_FAILURES = 10


class Result(StrEnum):
    DONE = "done"
    UNCHANGED = "unchanged"
    ACCEPTED = "accepted"  # and not waited for
    REFUSED = "refused"
    FAILED = "failed"
    UNDER_WAY = "under-way"


class Outcome(Struct):
    """How a change went."""

    ok: bool
    result: Result
    message: str
    error: str | None = None
    warnings: list[str] = []
    resources: dict[str, ResourceStatus] = {}  # those that it concerned, as they were in the end
    config_revision: int = 0


def waits(function: F) -> F:
    """Gives a command the parameters `timeout` and `no_wait`."""
    timeout = click.option(
        "--timeout",
        type=Duration(),
        help="Stop waiting after this long, with exit status 4; the work goes on. "
        "Default: for as long as the resources' own timeouts allow.",
    )
    no_wait = click.option("--no-wait", is_flag=True, help="Return once the change is accepted.")
    return timeout(no_wait(function))


class Change:
    def __init__(self, call: Call, host: Host, view: LiveState, timeout: float | None, no_wait: bool) -> None:
        self.view = view
        self.waits = not no_wait
        self.revision: int | None = None  # of the config, if this change committed one
        self._call = call
        self._clock = host.clock
        self._began = host.clock.now()
        self._timeout = timeout
        self._message = ""
        self._shown: dict[str, object] = {}
        self._awaited: list[str] = []
        self._noted = self._began
        self._warnings: list[str] = []

    @property
    def state(self) -> State:
        return self.view.state

    def say(self, message: str, *, also: bool = False) -> None:
        text = message if also else sentence(message)
        self._message = f"{self._message} {text}" if also else text
        self._call.out.line(text)

    def warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.append(warning)
            self._call.out.warn(warning)

    async def ask(self, command: Command) -> Answer:
        """Returns only an answer that accepts."""
        answer = await ask(self._call, self.view, command, MANAGER_WAIT if self._timeout is None else self._timeout)
        if not answer.accepted:
            text = self._message = sentence(answer.text)
            raise Failure(text, document=self.outcome(Result.REFUSED, (), text))
        self.say(answer.text)
        return answer

    async def wait(self, goal: Goal, watched: Sequence[str] | Names = (), done: str = "Done.") -> Outcome:
        """Show what happens to the watched resources until the goal's verdict is final."""
        names: Names = watched if callable(watched) else lambda _: watched
        if not self.waits:
            return self.outcome(Result.ACCEPTED, names(self.state))
        try:
            verdict = await self._follow(goal, names)
        except StoreError as error:
            message = f"{unreachable(error)} The change was accepted, and goes on once the store is back."
            raise Failure(message, Exit.UNREACHABLE) from error
        if not verdict.final:
            text = self._still(verdict)
            raise Failure(text, Exit.UNDER_WAY, document=self.outcome(Result.UNDER_WAY, names(self.state), text))
        for warning in verdict.warnings:
            self.warn(warning)
        if failures := [sentence(each) for each in dict.fromkeys(verdict.failures)]:
            more = [f"And {len(failures) - MOST_FAILURES} more: see `hactl status`."] * (len(failures) > MOST_FAILURES)
            text = "\n".join(failures[:MOST_FAILURES] + more)
            raise Failure(text, document=self.outcome(Result.FAILED, names(self.state), text))
        self._call.out.line(Styled(done, Tone.GOOD))
        return self.outcome(Result.DONE, names(self.state))

    def outcome(self, result: Result, names: Iterable[str], error: str | None = None) -> Outcome:
        resources = {name: resource_status(self.state, name) for name in names}
        revision = self.revision or (self.state.head.revision if self.state.head else 0)
        return Outcome(error is None, result, self._message, error, self._warnings, resources, revision)

    async def _follow(self, goal: Goal, names: Names) -> Progress:
        """Without --timeout, it gives up only when nothing that matters has moved for longer than any step may take."""
        progress, deadline = None, 0.0
        while True:
            verdict = goal(self.state)
            watched = [*names(self.state), *verdict.busy]
            self._show(watched, verdict)
            if verdict.final:
                return verdict
            related = _related(self.state, watched)
            now = [
                (record.status.state, record.status.node) for record in map(self.state.resources.get, related) if record
            ]
            if self._timeout is not None:
                deadline = self._began + self._timeout
            elif now != progress:
                progress, deadline = now, self._clock.now() + _longest_step(self.state, related)
            if self._clock.now() >= deadline:
                return verdict
            await self.view.advance(deadline - self._clock.now() + 1e-6)

    def _show(self, names: list[str], verdict: Progress) -> None:
        width = max(map(len, names), default=0)
        for name in names:
            record = self.state.resources.get(name)
            if record is None:
                continue
            status = record.status
            if self._shown.get(name) != (seen := (status.state, status.node, status.reason)):
                self._shown[name] = seen
                where = f" on {status.node}" if status.node else ""
                why = Styled(f": {status.reason}" if status.reason else "", Tone.FAINT)
                self._call.out.line(f"  {name:{width}}  ", styled(status.state), where, why)
        if verdict.awaited not in ([], self._awaited) and self._clock.now() - self._noted >= NOTE_EVERY:
            self._awaited, self._noted = verdict.awaited, self._clock.now()
            self._call.out.line(Styled(f"  Waiting for {listed(verdict.awaited)}.", Tone.FAINT))

    def _still(self, verdict: Progress) -> str:
        busy = list(dict.fromkeys(verdict.busy))
        parts = [f"Waiting for {each}." for each in verdict.awaited]
        parts += [describe(self.state, name) for name in busy] if len(busy) <= 3 else [f"Waiting for {listed(busy)}."]
        waited = self._clock.now() - self._began
        return f"Still under way after {waited:.0f} s. {' '.join(parts)} It goes on: see `hactl status --watch`."


@asynccontextmanager
async def changing(call: Call, timeout: float | None, no_wait: bool) -> AsyncIterator[Change]:
    host = await call.host()
    async with following(host) as view:
        yield Change(call, host, view, timeout, no_wait)


def _related(state: State, names: list[str]) -> list[str]:
    """The resources, and all that they may have to wait for. Without any, every resource."""
    catalog = state.catalog
    found = list(dict.fromkeys(names or catalog.resources))
    seen = set(found)
    for name in found:
        resource = catalog.resources.get(name)
        near = [*catalog.followers.get(name, ()), *(resource.requires + resource.after if resource else ())]
        for other in near + [each for unit in catalog.partners.get(name, ()) for each in unit]:
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found


def _longest_step(state: State, names: list[str]) -> float:
    """How long a record may stand still while all is as it should be."""
    resources = [state.catalog.resources[name] for name in names if name in state.catalog.resources]
    resources += [order.resource for name in names for order in state.orders.get(name, {}).values()]
    steps = (
        (each.start_timeout + 2 * each.stop_timeout + each.unknown_timeout) * (each.max_restart + 1)
        + (each.migrate_timeout if isinstance(each.run, Vm) else 0)
        for each in resources
    )
    promises = (lock.terms.promise or 0.0 for lock in live_locks(state).values())
    return max(steps, default=0.0) + max(promises, default=0.0) + state.config.cluster.join_wait + SLACK
