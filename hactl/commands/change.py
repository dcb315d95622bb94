"""The terminal's side of a change: it prints what the client reports, and turns the result into an exit status."""

from collections.abc import AsyncIterator, Callable, Collection, Iterable, Sequence
from contextlib import asynccontextmanager
from enum import StrEnum
from typing import Any, TypeVar

import click
from msgspec import Struct

from hacore.cluster.state import State
from hacore.cluster.status import ResourceStatus, resource_status
from hacore.host.seams import Host
from hacore.records.locks import Leader
from hacore.records.requests import Answer, Command
from hacore.store.base import StoreError
from hactl.cli.call import Call
from hactl.cli.command import Duration
from hactl.cli.errors import unreachable
from hactl.cli.failure import Exit, Failure
from hactl.cli.output import Styled, Tone
from hactl.client.goals import Progress, describe
from hactl.client.ignored import IgnoredNeeds
from hactl.client.reading import LiveState, following
from hactl.client.request import FormatTooNew, StoreLost, submit
from hactl.client.waiting import Goal, Names, wait_for
from hactl.commands.words import sentence, styled
from hactl.wording import listed

F = TypeVar("F", bound=Callable[..., Any])

MANAGER_WAIT = 60.0
NOTE_EVERY = 1.0
MOST_FAILURES = 10


class Result(StrEnum):
    DONE = "done"
    UNCHANGED = "unchanged"
    ACCEPTED = "accepted"  # The command did not wait for it.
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
    resources: dict[str, ResourceStatus] = {}  # It concerned these, which are shown as they were in the end.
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
    """One command's change to the cluster. What it prints about the change also goes into its `Outcome`."""

    def __init__(self, call: Call, host: Host, view: LiveState, timeout: float | None, no_wait: bool) -> None:
        self.view = view
        self.waits = not no_wait
        self.revision: int | None = None  # This is set if the change committed a revision of the config.
        self.ignored = IgnoredNeeds(view.state)
        self._call = call
        self._host = host
        self.clock = host.clock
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

    def disturbs(self, names: Iterable[str], verb: str, *, managed: Collection[str] = ()) -> None:
        """Warns of each ignored resource that requires one of these, unless the change has it `managed` again."""
        for warning in self.ignored.warnings(names, verb, managed=managed):
            self.warn(warning)

    async def ask(self, command: Command) -> Answer:
        """Submits a request, and returns the answer if it accepts. Anything else ends the command."""
        within = MANAGER_WAIT if self._timeout is None else self._timeout
        try:
            # A simulated host's tasks are cancelled when it loses power, and then it can withdraw nothing.
            answer = await submit(
                self._host, self.view, command, within, on_delay=self._warn_of_delay, withdraw_on_cancel=self._call.real
            )
        except FormatTooNew as error:
            raise Failure(f"Nothing was changed, because {error}.") from error
        except StoreLost as lost:
            fate = "was withdrawn." if lost.withdrawn else "may still take effect: see `hactl status`."
            raise Failure(f"{unreachable(lost.error)} The request {fate}", Exit.UNREACHABLE) from lost
        if not answer.accepted:
            text = self._message = sentence(answer.text)
            raise Failure(text, document=self.outcome(Result.REFUSED, (), text))
        self.say(answer.text)
        return answer

    async def wait(self, goal: Goal, watched: Sequence[str] | Names = (), done: str = "Done.") -> Outcome:
        """Shows what happens to the watched resources until the goal is reached, has failed, or time is up."""
        names: Names = watched if callable(watched) else lambda _: watched
        if not self.waits:
            return self.outcome(Result.ACCEPTED, names(self.state))
        deadline = None if self._timeout is None else self._began + self._timeout
        try:
            progress = await wait_for(self.view, self.clock, goal, names, deadline=deadline, on_progress=self._show)
        except StoreError as error:
            message = f"{unreachable(error)} The change was accepted, and goes on once the store is back."
            raise Failure(message, Exit.UNREACHABLE) from error
        if not progress.final:
            text = self._why_under_way(progress)
            raise Failure(text, Exit.UNDER_WAY, document=self.outcome(Result.UNDER_WAY, names(self.state), text))
        for warning in progress.warnings:
            self.warn(warning)
        if failures := [sentence(each) for each in dict.fromkeys(progress.failures)]:
            more = [f"And {len(failures) - MOST_FAILURES} more: see `hactl status`."] * (len(failures) > MOST_FAILURES)
            text = "\n".join(failures[:MOST_FAILURES] + more)
            raise Failure(text, document=self.outcome(Result.FAILED, names(self.state), text))
        self._call.out.line(Styled(done, Tone.GOOD))
        return self.outcome(Result.DONE, names(self.state))

    def outcome(self, result: Result, names: Iterable[str], error: str | None = None) -> Outcome:
        resources = {name: resource_status(self.state, name) for name in names}
        revision = self.revision or (self.state.head.revision if self.state.head else 0)
        return Outcome(error is None, result, self._message, error, self._warnings, resources, revision)

    def _warn_of_delay(self, leader: Leader | None, within: float) -> None:
        absence = f"The manager on {leader.node} does not answer" if leader else "No manager is running"
        self._call.out.warn(f"{absence}. Waiting up to {within:g} s for one.")

    def _show(self, names: list[str], progress: Progress) -> None:
        names = list(dict.fromkeys([*names, *self._shown]))  # The end of what was shown under way is shown too.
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
        if progress.awaited not in ([], self._awaited) and self.clock.now() - self._noted >= NOTE_EVERY:
            self._awaited, self._noted = progress.awaited, self.clock.now()
            self._call.out.line(Styled(f"  Waiting for {listed(progress.awaited)}.", Tone.FAINT))

    def _why_under_way(self, progress: Progress) -> str:
        busy = list(dict.fromkeys(progress.busy))
        parts = [f"Waiting for {each}." for each in progress.awaited]
        parts += [describe(self.state, name) for name in busy] if len(busy) <= 3 else [f"Waiting for {listed(busy)}."]
        waited = self.clock.now() - self._began
        return f"Still under way after {waited:.0f} s. {' '.join(parts)} It goes on: see `hactl status --watch`."


@asynccontextmanager
async def changing(call: Call, timeout: float | None, no_wait: bool) -> AsyncIterator[Change]:
    host = await call.host()
    async with following(host) as view:
        yield Change(call, host, view, timeout, no_wait)
