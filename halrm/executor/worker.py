"""Carries out one resource's orders, in sequence."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from hacore.config.model import Role
from hacore.records.events import Level
from hacore.records.orders import Action, Status
from halrm.executor import actions, monitor
from halrm.executor.context import Uncovered
from halrm.executor.inbox import is_orphan, orphaned
from halrm.executor.receiver import doubt_about
from halrm.executor.replicas.supervisors import ReplicaSupervisor, RoleSupervisor
from halrm.executor.runner import ResourceRunner
from halrm.executor.running import Supervisor
from halrm.executor.slots import Kind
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


async def work(runner: ResourceRunner) -> None:
    """Carries out orders until the store holds none for the resource, and the node no longer owns it."""
    inbox = runner.inbox
    while inbox.newest is not None or runner.held:
        if _outdates_orphan(runner):
            inbox.order = replace(orphaned(runner.entry.order), action=Action.STOP, reason="its definition has changed")
        else:
            inbox.take_next()
        try:
            await _HANDLERS[runner.order.action](runner)
        except Uncovered as error:
            runner.report(Status.FAILED, str(error), spent=True)
        except OSError as error:
            runner.report(Status.FAILED, f"cannot write to run_dir: {error}", spent=True)
            if runner.order.action in (Action.STOP, Action.WATCH):
                await asyncio.sleep(FIRST_STOP_RETRY)
                continue
        if is_orphan(runner.order) and not runner.held and inbox.newest is runner.order:
            break
        await inbox.changed.until(inbox.superseded)
    runner.context.reporter.put(runner.name, None)


def _outdates_orphan(runner: ResourceRunner) -> bool:
    """Tells whether the next order is for another definition. The manager has lost sight of the one that runs."""
    newest = runner.inbox.newest
    if newest is None or not (runner.held and is_orphan(runner.order)):
        return False
    return newest.resource.run != runner.entry.order.resource.run


async def _keep_running(runner: ResourceRunner) -> None:
    while True:
        special = RoleSupervisor if isinstance(runner.resource.run, Role) else ReplicaSupervisor
        supervisor = special(runner) if runner.resource.primary else Supervisor(runner)
        await supervisor.run()
        if runner.inbox.superseded() or not (runner.entry.done and supervisor.is_outdated()):
            return


async def _stop(runner: ResourceRunner) -> None:
    def superseded() -> bool:
        return runner.inbox.newest is not None and runner.inbox.superseded() and not _outdates_orphan(runner)

    await runner.take_to_stop()
    pause = FIRST_STOP_RETRY
    while problem := await runner.clean_up(Kind.STOP):
        if pause == FIRST_STOP_RETRY:
            runner.log("stop-failed", f"may still run on this node: {problem}", Level.ERROR)
        if runner.entry.fresh:
            with suppress(OSError):
                runner.note(failure=problem)  # If it is up as a primary, probes must no longer pass over that.
        runner.report(Status.STOP_FAILED, problem)
        if await runner.inbox.changed.until(superseded, pause):
            return
        pause = min(2 * pause, LAST_STOP_RETRY)
    runner.drop()
    runner.report(Status.STOPPED)
    runner.log("stopped", "is stopped on this node", why=runner.order.reason)


async def _receive(runner: ResourceRunner) -> None:
    await runner.take()
    if not runner.entry.done:
        result = await actions.probe(runner.context.agent, runner.resource)
        if result.presence is not Presence.STOPPED:
            runner.report(Status.FAILED, result.detail or "it is there already")
            return
        runner.note(done=True)
    runner.report(Status.READY)


async def _migrate(runner: ResourceRunner) -> None:
    context, resource, target = runner.context, runner.resource, runner.order.target
    if runner.entry.job:
        await _end_migration(runner)
    await runner.take()
    problem = "halrm was restarted half-way"
    if not runner.entry.done and target is not None:
        async with context.slots.take(Kind.MIGRATION, runner.name, resource.priority):
            # It waits its turn among the stops, which also empty the node, but keeps none of them waiting.
            async with context.slots.take(Kind.STOP, runner.name, resource.priority):
                pass
            runner.note(job=True, done=True)
            problem = await doubt_about(context.host, target, runner.name, context.lock_timeout / 2)
            if not problem:
                await runner.ensure_covered()
                move = context.agent.migrate(resource, target)
                problem = await actions.attempt("the migration", move, resource.migrate_timeout)
        if problem:
            await _end_migration(runner)
        runner.note(job=False)
    result = await monitor.certain(context.agent, context.host.clock, resource, lambda _: None)
    runner.report(Status.FAILED if result.presence is Presence.UNKNOWN else SEEN[result.presence], problem)


async def _end_migration(runner: ResourceRunner) -> None:
    """Ends the migration's job, and tells the manager why nothing happens while that fails.

    For as long as libvirt does not answer, the guest may still be on its way.
    """
    while problem := await actions.end_job(runner.context.agent, runner.resource):
        runner.report(Status.BUSY, problem, stuck=True)
        await asyncio.sleep(FIRST_STOP_RETRY)
    runner.note(job=False)
    runner.report(Status.BUSY)


async def _watch(runner: ResourceRunner) -> None:
    if runner.entry.job:
        await runner.end_job()
    runner.drop()
    await runner.inbox.unless(runner.inbox.superseded, _keep_looking(runner))


async def _keep_looking(runner: ResourceRunner) -> None:
    agent = runner.context.agent
    while True:
        results = await runner.context.pairs.probe_many({runner.name: runner.resource})
        result = results.get(runner.name, ProbeResult(Presence.STOPPED))
        runner.report(SEEN[result.presence], result.detail)
        await asyncio.sleep(monitor.RECHECK_UNKNOWN)
        if result.presence is not Presence.UNKNOWN:
            await monitor.next_look(agent, runner.resource)


_HANDLERS = {
    Action.START: _keep_running,
    Action.ADOPT: _keep_running,
    Action.STOP: _stop,
    Action.RECEIVE: _receive,
    Action.MIGRATE: _migrate,
    Action.WATCH: _watch,
}
