"""Carries out one resource's orders, in sequence."""

import asyncio

from hacore.records.events import Level
from hacore.records.orders import Action, Status
from halrm.executor import actions, monitor
from halrm.executor.receiver import doubt_about
from halrm.executor.runner import ResourceRunner, Uncovered
from halrm.executor.running import keep_running
from halrm.seams import Presence, ProbeResult

FIRST_STOP_RETRY = 5.0
LAST_STOP_RETRY = 60.0

SEEN = {
    Presence.RUNNING: Status.RUNNING,
    Presence.BROKEN: Status.FAILED,
    Presence.UNKNOWN: Status.UNKNOWN,
    Presence.STOPPED: Status.STOPPED,
    Presence.UNFIT: Status.STOPPED,
}


async def work(own: ResourceRunner) -> None:
    """Returns once the store holds no order for it, and the node no longer owns it."""
    inbox = own.inbox
    while inbox.newest is not None or own.held:
        inbox.take_next()
        try:
            await _HANDLERS[own.order.action](own)
        except Uncovered as error:
            own.report(Status.FAILED, str(error), spent=True)
        except OSError as error:
            own.report(Status.FAILED, f"cannot write to run_dir: {error}", spent=True)
            if own.order.action in (Action.STOP, Action.WATCH):
                await asyncio.sleep(FIRST_STOP_RETRY)
                continue
        await inbox.changed.until(inbox.superseded)
    own.site.reporter.put(own.name, None)


async def _stop(own: ResourceRunner) -> None:
    await own.take_to_stop()
    pause = FIRST_STOP_RETRY
    while problem := await own.clean_up():
        if pause == FIRST_STOP_RETRY:
            own.log("stop-failed", f"may still run on this node: {problem}", Level.ERROR)
        own.report(Status.STOP_FAILED, problem)
        if await own.inbox.changed.until(lambda: own.inbox.newest is not None and own.inbox.superseded(), pause):
            return
        pause = min(2 * pause, LAST_STOP_RETRY)
    own.drop()
    own.report(Status.STOPPED)
    own.log("stopped", "is stopped on this node")


async def _receive(own: ResourceRunner) -> None:
    await own.take()
    if not own.charge.done:
        finding = await actions.probe(own.site.agent, own.resource)
        if finding.presence is not Presence.STOPPED:
            own.report(Status.FAILED, finding.detail or "it is there already")
            return
        own.note(done=True)
    own.report(Status.READY)


async def _migrate(own: ResourceRunner) -> None:
    site, resource, target = own.site, own.resource, own.order.target
    if own.charge.job:
        await _end_migration(own)
    await own.take()
    problem = "halrm was restarted half-way"
    if not own.charge.done and target is not None:
        async with site.slots.take():
            own.note(job=True, done=True)
            problem = await doubt_about(site.host, target, own.name, site.keeper.permit.lock_timeout / 2)
            if not problem:
                await own.ensure_covered()
                move = site.agent.migrate(resource, target)
                problem = await actions.attempt("the migration", move, resource.migrate_timeout)
        if problem:
            await _end_migration(own)
        own.note(job=False)
    finding = await monitor.certain(site.agent, site.host.clock, resource, lambda _: None)
    own.report(Status.FAILED if finding.presence is Presence.UNKNOWN else SEEN[finding.presence], problem)


async def _end_migration(own: ResourceRunner) -> None:
    """While libvirt does not answer, the guest may still be on its way. The manager is told why nothing happens."""
    while problem := await actions.end_job(own.site.agent, own.resource):
        own.report(Status.BUSY, problem, stuck=True)
        await asyncio.sleep(FIRST_STOP_RETRY)
    own.note(job=False)
    own.report(Status.BUSY)


async def _watch(own: ResourceRunner) -> None:
    if own.charge.job:
        await own.end_job()
    own.drop()
    await own.inbox.unless(own.inbox.superseded, _keep_looking(own))


async def _keep_looking(own: ResourceRunner) -> None:
    agent = own.site.agent
    while True:
        finding = (await agent.survey({own.name: own.resource})).get(own.name, ProbeResult(Presence.STOPPED))
        own.report(SEEN[finding.presence], finding.detail)
        await asyncio.sleep(monitor.RECHECK_UNKNOWN)
        if finding.presence is not Presence.UNKNOWN:
            await monitor.next_look(agent, own.resource)


_HANDLERS = {
    Action.START: keep_running,
    Action.ADOPT: keep_running,
    Action.STOP: _stop,
    Action.RECEIVE: _receive,
    Action.MIGRATE: _migrate,
    Action.WATCH: _watch,
}
