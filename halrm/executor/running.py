"""Starts or adopts a resource, watches it, and restarts it in place while its budget lasts."""

from contextlib import suppress

from hacore.records.events import Level
from hacore.records.orders import Restart, Status
from halrm.executor import actions, monitor
from halrm.executor.runner import ResourceRunner
from halrm.seams import Presence

TOKENS_PER_ORDER = 1_000_000
LOOK_AT_OUTAGE = 1.0


async def keep_running(own: ResourceRunner) -> None:
    inbox = own.inbox
    await own.take()
    if not own.charge.failure and not await inbox.unless(inbox.told_to_stop, _bring_up(own)):
        return
    while own.charge.done and not inbox.superseded():
        if not own.charge.failure:
            await _monitor(own)
            continue
        spent = len(own.charge.failures) > own.resource.max_restart
        if spent or not _may_restart(own):
            own.report(Status.FAILED, own.charge.failure, spent=spent)
            await inbox.changed.wait(None if spent else LOOK_AT_OUTAGE)
        elif not await _restart(own):
            return


async def _bring_up(own: ResourceRunner) -> None:
    site, done = own.site, own.charge.done
    doubting = Status.UNKNOWN if done else Status.BUSY
    finding = await monitor.certain(site.agent, site.host.clock, own.resource, lambda why: own.report(doubting, why))
    if finding.presence is Presence.RUNNING:
        if not done:
            _settle(own, await actions.come_up(site.agent, own.resource, own.resource.start_timeout))
    elif own.adopting and not done and finding.presence in actions.GONE:
        own.report(Status.STOPPED, finding.detail)
    elif done or own.adopting or finding.presence in (Presence.UNKNOWN, Presence.UNFIT):
        _settle(own, actions.describe(finding))
    elif finding.presence is Presence.BROKEN and (problem := await own.clean_up()):
        _settle(own, problem)
    else:
        await _start(own)


async def _start(own: ResourceRunner) -> None:
    site, resource = own.site, own.resource
    async with site.slots.take():
        own.note(job=True, done=False, failure="")
        await own.ensure_covered()
        late = site.host.clock.now() + resource.start_timeout
        token = own.order.id * TOKENS_PER_ORDER + own.charge.restarts
        problem = await actions.attempt("the start", site.agent.start(resource, token), resource.start_timeout)
    if not problem:
        own.note(job=False)
        problem = await actions.come_up(site.agent, resource, late - site.host.clock.now())
    if not problem:
        own.log("started", "has started on this node")
    _settle(own, problem)


async def _monitor(own: ResourceRunner) -> None:
    """Until it fails, or its order or its policy changes."""
    site, resource = own.site, own.resource

    def doubt(why: str) -> None:
        own.report(Status.UNKNOWN if why else Status.RUNNING, why or own.charge.last_failure)

    async def watch() -> None:
        _settle(own, await monitor.until_failure(site.agent, site.host.clock, resource, doubt))

    order = own.order
    if own.charge.order != order:
        with suppress(OSError):
            own.note()
    doubt("")
    await own.inbox.unless(lambda: own.inbox.newest != order, watch())


async def _restart(own: ResourceRunner) -> bool:
    failure = own.charge.failure
    own.note(restarts=own.charge.restarts + 1)
    own.report(Status.BUSY, failure)
    if problem := await own.clean_up():
        own.report(Status.STOP_FAILED, f"{failure}; {problem}")
        return False
    return not own.inbox.superseded() and await own.inbox.unless(own.inbox.told_to_stop, _start(own))


def _may_restart(own: ResourceRunner) -> bool:
    if own.site.disarmed:
        return False
    restart = own.order.restart
    return restart is Restart.FREELY or (restart is Restart.IN_OUTAGE and own.site.keeper.store_away)


def _settle(own: ResourceRunner, failure: str) -> None:
    """Record how a start, or a spell of running, has ended."""
    if not failure:
        own.note(done=True)
        return
    now = own.site.host.clock.now()
    recent = (time for time in own.charge.failures if now - time < own.resource.failure_window)
    own.log("failed", f"has failed on this node: {failure}", Level.WARNING)
    own.note(done=True, failure=failure, last_failure=failure, failures=(*recent, now))
