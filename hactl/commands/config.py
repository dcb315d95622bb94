"""`hactl apply`, `config history` and `config rollback`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

import click
from msgspec import Struct
from msgspec.structs import replace

from hacore.cluster.catalog import Catalog, catalog_of
from hacore.cluster.state import State
from hacore.cluster.tombstones import is_forgotten
from hacore.config.distribution import apply as applying
from hacore.config.distribution import stored
from hacore.config.distribution.apply import Applied, Validator
from hacore.config.distribution.local import read_local
from hacore.config.distribution.refusals import ConfigRefused
from hacore.config.mistakes import Mistake
from hacore.config.model import Config, Resource, SystemdUnit
from hacore.config.reader import parse
from hacore.config.replicas import configured_name
from hacore.host.privacy import close_config_files
from hacore.host.seams import Host
from hacore.records.resources import ResourceRecord, ResourceState
from hacore.store.base import Entry
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Failure
from hactl.client import goals
from hactl.client.group_goals import reconfigured
from hactl.client.ignored import running_ignored
from hactl.client.liveness import manager_is_silent
from hactl.client.reading import with_retries
from hactl.commands.change import Change, Outcome, Result, changing, waits
from hactl.commands.words import moment

Texts = Callable[[], Mapping[str, str]]


class Revision(Struct):
    revision: int
    time: float  # This is in seconds since 1970.
    author: str  # The revision was committed from this host.
    summary: str
    digest: str  # This is the digest of its files.
    user: str  # This person committed it. It is empty if a daemon or an older hactl did.


class History(Struct):
    """Oldest first. The last one is in force."""

    revisions: list[Revision]


@command(output=Outcome)
@click.option(
    "--force",
    is_flag=True,
    help="Also remove resources that are running, which stops them, overwrite changes made from other hosts, "
    "and restart a resource with a definition that this host doubts.",
)
@waits
async def apply(call: Call, force: bool, timeout: float | None, no_wait: bool) -> Outcome:
    """Validate this host's cluster.toml and cluster.d, and commit them as a whole, or not at all.

    Every other host's files then follow. `hactl plan` shows beforehand what the change would do.
    """
    async with changing(call, timeout, no_wait) as change:
        host = await call.host()
        if call.real and (closed := close_config_files(host.config)):
            call.out.line(closed)
        validate = validator(host, change.state, change.warn, lambda: read_local(host).texts, force=force)
        return await _commit(call, change, lambda _: applying.apply_local(host, force, validate if call.real else None))


async def replace_config(
    call: Call, texts: Mapping[str, str], over: int, force: bool, timeout: float | None, no_wait: bool
) -> Outcome:
    """Like `apply`, for files that are not on this host, and are meant to replace the revision `over`."""
    async with changing(call, timeout, no_wait) as change:
        validate = validator(await call.host(), change.state, change.warn, lambda: texts, force=force)
        return await _commit(call, change, lambda host: applying.apply_given(host, texts, over, force, validate))


def validator(host: Host, state: State, warn: Callable[[str], None], texts: Texts, *, force: bool) -> Validator:
    return partial(_validate, host, state, warn, texts, force)


async def _validate(
    host: Host, state: State, warn: Callable[[str], None], texts: Texts, force: bool, resources: Sequence[Resource]
) -> list[Mistake]:
    """Returns the mistakes that stop the change, which are those that hold on every host.

    What holds only for this host is a warning, unless it is new in a resource that is running: that is likely a typo,
    and the change would stop the resource for nothing.
    """
    from halrm.agents.validate import validate_all

    remarks = await validate_all(resources, _offered(host, state, texts, resources))
    doubted = {each.resource for each in remarks if not (each.error or each.advice or force)}
    doubted &= {configured_name(name) for name, record in state.resources.items() if record.status.node}
    running = {name: resource for name, resource in state.config.resources.items() if name in doubted}
    known = {(each.resource, each.key) for each in await validate_all(running.values(), state.catalog)}
    errors = []
    for each in remarks:
        if each.error:
            errors.append(each)
        elif each.resource in running and not each.advice and (each.resource, each.key) not in known:
            text = f"{each.text}, and {each.resource} would be stopped for this change (--force goes ahead)"
            errors.append(replace(each, text=text))
        else:
            warn(str(each))
    return [Mistake("", 0, "/".join([each.resource, *each.key.split(".", 1)]), each.text, each.fix) for each in errors]


def _offered(host: Host, state: State, texts: Texts, changed: Sequence[Resource]) -> Catalog | None:
    """Returns the catalog that the files describe.

    It is needed only if a unit changes, since only units are checked against the other resources.
    """
    if not any(isinstance(each.run, SystemdUnit) for each in changed):
        return None
    config = parse(texts()).config
    instances = {key: each for key, each in state.instances.items() if key.partition("/")[0] in config.groups}
    return catalog_of(config, instances, [host.config.name])


@command(output=Outcome)
@click.argument("revision", metavar="REV", type=click.IntRange(min=1))
@click.option("--force", is_flag=True, help="Also remove resources that are running, which stops them.")
@waits
async def rollback(call: Call, revision: int, force: bool, timeout: float | None, no_wait: bool) -> Outcome:
    """Commit the files of an earlier revision again, as a new revision. `hactl config history` lists them."""
    async with changing(call, timeout, no_wait) as change:
        return await _commit(call, change, lambda host: applying.rollback(host, revision, force))


async def _commit(call: Call, change: Change, commit: Callable[[Host], Awaitable[Applied]]) -> Outcome:
    host, before = await call.host(), dict(change.state.resources)
    earlier_groups = set(change.state.config.groups)
    earlier = dict(change.view.mirror.entries), change.state.config
    try:
        applied = await commit(host)
    except ConfigRefused as refused:
        raise Failure(str(refused), document=change.outcome(Result.REFUSED, (), str(refused))) from refused
    for warning in applied.warnings:
        change.warn(str(warning))
    change.revision = applied.revision
    if not applied.committed:
        change.say(f"The config is unchanged, at revision {applied.revision}.")
        return change.outcome(Result.UNCHANGED, ())
    change.say(f"Committed revision {applied.revision}: {applied.summary}")
    await _warn_of_ignored(change, *earlier, applied.revision)
    if change.state.leader is None or (change.waits and await manager_is_silent(host, change.state)):
        change.warn("No manager is running. The config takes effect once one is.")
        return change.outcome(Result.ACCEPTED, ())

    touched = {*applied.added, *applied.changed, *applied.removed}

    def concerned(state: State) -> list[str]:
        """Returns the resources that the change names, and any that have moved since, as a new rule may cause."""
        return [
            name
            for name, record in sorted(state.resources.items())
            if not is_forgotten(state, name)
            and (
                configured_name(name).partition("/")[0] in touched
                or (name in before and _has_moved(before[name], record))
            )
        ]

    def goal(state: State) -> goals.Progress:
        groups = sorted(touched & {*earlier_groups, *state.config.groups})
        group_progress = (reconfigured(state, group, applied.revision) for group in groups)
        return goals.configured(state, applied.revision, concerned(state), group_progress)

    return await change.wait(goal, concerned)


def _has_moved(before: ResourceRecord, now: ResourceRecord) -> bool:
    """The retries of a resource that was failing already are not the change's doing."""
    if before.failures.nodes and (before.status.state is not ResourceState.STARTED or now.failures.given_up):
        return False
    return (now.status.state, now.status.node) != (before.status.state, before.status.node)


async def _warn_of_ignored(change: Change, entries: Mapping[str, Entry], before: Config, revision: int) -> None:
    """Plans the new config on the cluster as it was, if an ignored resource could suffer from it."""
    if not (change.waits or change.ignored.any) or (config := await change.view.config_from(revision)) is None:
        return
    if not change.ignored.any and not running_ignored(change.state):
        return
    from hactl.commands.placement.forecast import Verb, forecast_of

    state = State.of(entries)
    state.use_config(state.head, config)
    change.ignored.add(state)
    managed = state.catalog.resources.keys() - running_ignored(state)
    state.use_config(state.head, before)
    actions = forecast_of(state, config, (), ()).actions if change.ignored.any else []
    disturbed = [each.resource for each in actions if each.action not in (Verb.START, Verb.ADOPT)]
    change.disturbs(disturbed, "stops or moves", managed=managed)


@command(output=History)
async def history(call: Call) -> History:
    """List the committed revisions of the config that are kept, oldest first."""
    host = await call.host()
    heads = await with_retries(host, lambda: stored.history(host))
    if heads:
        rows = [
            (str(head.revision), moment(head.time, local=call.real), head.committer, head.summary) for head in heads
        ]
        call.out.table(("revision", "time", "from", "change"), rows)
    else:
        call.out.line("No config has been committed.")
    return History([Revision(h.revision, h.time, h.author, h.summary, h.digest, h.user) for h in heads])
