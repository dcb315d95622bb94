"""Starts or adopts a resource, watches it, and restarts it in place while its budget lasts."""

from contextlib import suppress

from hacore.records.events import Level
from hacore.records.orders import Restart, Status
from halrm.executor import actions, monitor
from halrm.executor.runner import ResourceRunner
from halrm.seams import Presence

TOKENS_PER_ORDER = 1_000_000
LOOK_AT_OUTAGE = 1.0


async def keep_running(runner: ResourceRunner) -> None:
    inbox = runner.inbox
    await runner.take()
    if not runner.entry.failure and not await inbox.unless(inbox.told_to_stop, _bring_up(runner)):
        return
    while runner.entry.done and not inbox.superseded():
        if not runner.entry.failure:
            await _monitor(runner)
            continue
        spent = len(runner.entry.failures) > runner.resource.max_restart
        if spent or not _may_restart(runner):
            runner.report(Status.FAILED, runner.entry.failure, spent=spent)
            await inbox.changed.wait(None if spent else LOOK_AT_OUTAGE)
        elif not await _restart(runner):
            return


async def _bring_up(runner: ResourceRunner) -> None:
    context, done = runner.context, runner.entry.done
    doubting = Status.UNKNOWN if done else Status.BUSY
    result = await monitor.certain(
        context.agent, context.host.clock, runner.resource, lambda why: runner.report(doubting, why)
    )
    if result.presence is Presence.RUNNING:
        if not done:
            _settle(runner, await actions.come_up(context.agent, runner.resource, runner.resource.start_timeout))
    elif runner.adopting and not done and result.presence in actions.GONE:
        runner.report(Status.STOPPED, result.detail)
    elif done or runner.adopting or result.presence in (Presence.UNKNOWN, Presence.UNFIT):
        _settle(runner, actions.describe(result))
    elif result.presence is Presence.BROKEN and (problem := await runner.clean_up()):
        _settle(runner, problem)
    else:
        await _start(runner)


async def _start(runner: ResourceRunner) -> None:
    context, resource = runner.context, runner.resource
    async with context.slots.take():
        runner.note(job=True, done=False, failure="")
        await runner.ensure_covered()
        late = context.host.clock.now() + resource.start_timeout
        token = runner.order.id * TOKENS_PER_ORDER + runner.entry.restarts
        problem = await actions.attempt("the start", context.agent.start(resource, token), resource.start_timeout)
    if not problem:
        runner.note(job=False)
        problem = await actions.come_up(context.agent, resource, late - context.host.clock.now())
    if not problem:
        runner.log("started", "has started on this node")
    _settle(runner, problem)


async def _monitor(runner: ResourceRunner) -> None:
    """Watches the resource until it fails, or until its order or its policy changes."""
    context, resource = runner.context, runner.resource

    def doubt(why: str) -> None:
        runner.report(Status.UNKNOWN if why else Status.RUNNING, why or runner.entry.last_failure)

    async def watch() -> None:
        _settle(runner, await monitor.until_failure(context.agent, context.host.clock, resource, doubt))

    order = runner.order
    if runner.entry.order != order:
        with suppress(OSError):
            runner.note()
    doubt("")
    await runner.inbox.unless(lambda: runner.inbox.newest != order, watch())


async def _restart(runner: ResourceRunner) -> bool:
    failure = runner.entry.failure
    runner.note(restarts=runner.entry.restarts + 1)
    runner.report(Status.BUSY, failure)
    if problem := await runner.clean_up():
        runner.report(Status.STOP_FAILED, f"{failure}; {problem}")
        return False
    return not runner.inbox.superseded() and await runner.inbox.unless(runner.inbox.told_to_stop, _start(runner))


def _may_restart(runner: ResourceRunner) -> bool:
    if runner.context.disarmed:
        return False
    restart = runner.order.restart
    return restart is Restart.FREELY or (restart is Restart.IN_OUTAGE and runner.context.renewer.store_away)


def _settle(runner: ResourceRunner, failure: str) -> None:
    """Records how a start, or a spell of running, has ended."""
    if not failure:
        runner.note(done=True)
        return
    now = runner.context.host.clock.now()
    recent = (time for time in runner.entry.failures if now - time < runner.resource.failure_window)
    runner.log("failed", f"has failed on this node: {failure}", Level.WARNING)
    runner.note(done=True, failure=failure, last_failure=failure, failures=(*recent, now))
