"""Commits a config as a whole, or not at all."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from hacore.config.distribution import stored
from hacore.config.distribution.baseline import Baseline, read_baseline, with_lost_uids
from hacore.config.distribution.changes import Changes, changes_of, stamped
from hacore.config.distribution.local import Local, note_base, note_offer, read_local
from hacore.config.distribution.refusals import (
    ConfigRefused,
    format_for,
    refuse_removing,
    refuse_reverting,
    refuse_unknown_keys,
)
from hacore.config.distribution.sync import FileState, bring_up_to, catch_up, file_state_of, follow
from hacore.config.mistakes import InvalidConfig, Mistake
from hacore.config.model import Config, Resource
from hacore.config.reader import MAIN, Checked, parse
from hacore.config.templates.rendering import render_in_order
from hacore.frozen import Frozen
from hacore.host.seams import Host
from hacore.records.cluster import ConfigHead
from hacore.records.codec import Damaged
from hacore.records.events import Event, Level

# A `Validator` checks the resources that are new or run differently. It may leave a mistake's file empty, and give the
# key as NAME/KEY/KEY..., such as "db/params/port". The file and the line are then looked up from that key.
Validator = Callable[[Sequence[Resource]], Awaitable[Sequence[Mistake]]]

_ROUNDS = 10  # A commit is tried this many times when other hosts keep committing first.


class Applied(Frozen, frozen=True):
    """The result of an apply or a rollback. `added`, `changed` and `removed` name resources and groups."""

    revision: int
    committed: bool  # This is False if there was nothing to commit.
    added: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    summary: str = "unchanged"
    warnings: tuple[Mistake, ...] = ()


async def apply_local(host: Host, force: bool, validate: Validator | None = None) -> Applied:
    """Commit this host's files. Raises InvalidConfig, Refused or StoreError."""
    local = await host.machine.offload(lambda: read_local(host))
    for _ in range(_ROUNDS):
        try:
            if applied := await _apply_once(host, local, force, validate):
                return applied
        except Damaged as error:
            raise ConfigRefused(
                f"The committed files cannot be read: {error}. `hactl apply --force` replaces them."
            ) from error
    raise ConfigRefused("The config keeps being changed from other hosts. Try again.")


async def rollback(host: Host, revision: int, force: bool) -> Applied:
    """Commit an earlier revision's files as a new one. Raises InvalidConfig, Refused or StoreError."""
    heads = await stored.history(host)
    if not (wanted := next((head for head in heads if head.revision == revision), None)):
        kept = f"revisions {heads[0].revision} to {heads[-1].revision} are kept" if heads else "none was committed yet"
        raise ConfigRefused(f"There is no revision {revision} of the config: {kept}. See `hactl config history`.")
    try:
        texts = await stored.load_files(host, wanted)
    except Damaged as error:
        raise ConfigRefused(f"Revision {revision} cannot be read: {error}. Choose another.") from error
    for _ in range(_ROUNDS):
        baseline = await read_baseline(host)
        checked = await _parse(host, texts, baseline)
        if baseline.head and baseline.head.digest == wanted.digest and not baseline.damage:
            return Applied(baseline.head.revision, False, warnings=checked.warnings)
        if done := await _commit(host, texts, checked, baseline, force, note=f"rolled back to revision {revision}: "):
            await follow(host, done[0])
            return _applied(*done, checked.warnings)
    raise ConfigRefused("The config keeps being changed from other hosts. Try again.")


async def apply_given(host: Host, texts: Mapping[str, str], over: int, force: bool, validate: Validator) -> Applied:
    """Commit these files if the config is still at the revision `over`. Raises as `rollback` does."""
    for _ in range(_ROUNDS):
        baseline, checked = await _replacement(host, texts, over, validate)
        if baseline.head and baseline.head.digest == stored.digest_of_files(texts) and not baseline.damage:
            return Applied(over, False, warnings=checked.warnings)
        if done := await _commit(host, texts, checked, baseline, force):
            return _applied(*done, checked.warnings)
    raise ConfigRefused("The config keeps being changed from other hosts. Try again.")


async def check_replacement(
    host: Host, texts: Mapping[str, str], over: int, force: bool, validate: Validator
) -> Checked:
    """Raises what `apply_given` would, and commits nothing."""
    baseline, checked = await _replacement(host, texts, over, validate)
    await _refuse_harm(host, checked, baseline, force)
    return checked


async def _replacement(
    host: Host, texts: Mapping[str, str], over: int, validate: Validator
) -> tuple[Baseline, Checked]:
    baseline = await read_baseline(host)
    if (revision := baseline.head.revision if baseline.head else 0) != over:
        raise ConfigRefused(
            f"The config is at revision {revision}, and not at {over}, so nothing was changed. "
            "Read it again, and make your edit to that."
        )
    checked = await _parse(host, texts, baseline)
    await _validate(validate, checked, baseline.config)
    return baseline, checked


async def offer_at_start(host: Host, lost: Config | None = None) -> None:
    """Commit this host's files if the store has no config, or else report their edits. Raises only StoreError.

    Resources keep the uids that they had in `lost`, the config of a store that was wiped.
    """
    try:
        head = await stored.read_head(host) or await _offer(host, lost)
        if head is None:
            return
        file_state = await catch_up(host, head)
        reported = file_state in (FileState.STALE, FileState.UNRELATED) and host.config.sync_files
        followed = file_state is FileState.BEHIND and host.config.sync_files
        if file_state not in (None, FileState.SAME) and not reported and not followed:
            text = f"differ from revision {head.revision} of the config, and are not applied. Run `hactl apply`."
            _log(host, Level.WARNING, f"The files in {host.config.directory} {text}")
    except InvalidConfig as invalid:
        more = f" (and {len(invalid.mistakes) - 1} more)" if invalid.mistakes[1:] else ""
        text = f"are invalid, and are not applied: {invalid.mistakes[0]}{more}. Run `hactl check`."
        _log(host, Level.ERROR, f"The files in {host.config.directory} {text}")
    except ConfigRefused as refused:
        _log(host, Level.ERROR, f"The files in {host.config.directory} are not applied. {refused.reason}")
    except Damaged as error:
        _log(host, Level.ERROR, f"The committed config cannot be read: {error}. `hactl apply --force` replaces it.")


async def _offer(host: Host, lost: Config | None) -> ConfigHead | None:
    local = await host.machine.offload(lambda: read_local(host))
    if local.blank:
        return None
    for _ in range(_ROUNDS):
        if (baseline := await read_baseline(host)).over:
            break
        checked = await _parse(host, local.texts, baseline)
        if done := await _commit(host, local.texts, checked, replace(baseline, config=lost or Config()), force=True):
            _log(host, Level.INFO, f"The store had no config, so the files in {host.config.directory} were committed.")
            await _note(host, done[0])
            break
    return await stored.read_head(host)


async def _apply_once(host: Host, local: Local, force: bool, validate: Validator | None) -> Applied | None:
    baseline = await read_baseline(host)
    head = None if baseline.damage else baseline.head
    file_state = file_state_of(local, head, await stored.history(host)) if head else None
    if head and file_state is FileState.BEHIND and host.config.sync_files:
        return await _fetch(host, local, head)
    if not local.texts:
        fix = "write one, or copy it from another host"
        raise InvalidConfig([Mistake(f"{host.config.directory}/{MAIN}", 0, "", "there is no such file", fix)])
    checked = await _parse(host, local.texts, baseline)
    if head and file_state is FileState.SAME:
        return Applied(head.revision, False, warnings=checked.warnings + await _note(host, head))
    if head and file_state and not force:
        await refuse_reverting(host, local, file_state, head)
    if validate:
        await _validate(validate, checked, baseline.config)
    with suppress(OSError):  # reported below, when the result is noted
        await host.machine.offload(lambda: note_offer(host, local))
    if done := await _commit(host, local.texts, checked, baseline, force):
        return _applied(*done, checked.warnings + await _note(host, done[0]))
    return None


async def _fetch(host: Host, local: Local, head: ConfigHead) -> Applied:
    """Updates local files that are merely behind. They hold no edits, so there is nothing to commit."""
    try:
        await bring_up_to(host, local, head)
    except OSError as error:
        raise ConfigRefused(
            f"The files here are older than revision {head.revision}, and cannot be replaced: {error}."
        ) from error
    note = Mistake(MAIN, 0, "", f"the files here held no edits, and now follow revision {head.revision}", "")
    return Applied(head.revision, False, warnings=(note,))


async def _parse(host: Host, texts: Mapping[str, str], baseline: Baseline) -> Checked:
    nodes = baseline.enrolments.keys() or None
    return await host.machine.offload(lambda: parse(texts, nodes=nodes, attributes=baseline.attributes))


async def _validate(validate: Validator, checked: Checked, previous: Config) -> None:
    resources = [
        resource
        for name, resource in checked.config.resources.items()
        if name not in previous.resources or _how_run(previous.resources[name]) != _how_run(resource)
    ]
    for name, group in checked.config.groups.items():
        before = (
            [each.run for each in render_in_order(name, previous.groups[name], 0)] if name in previous.groups else []
        )
        resources += [each for each in render_in_order(name, group, 0) if group.max and each.run not in before]
    if resources and (mistakes := await validate(resources)):
        raise InvalidConfig(each if each.file else _located(each, checked) for each in mistakes)


def _how_run(resource: Resource) -> tuple[object, ...]:
    return resource.run, resource.primary, bool(resource.replicas)


def _located(mistake: Mistake, checked: Checked) -> Mistake:
    name, *rest = mistake.key.split("/")
    path = ("groups", name, "members", *rest[1:]) if name in checked.config.groups else ("resources", name, *rest)
    return checked.mistake(path, mistake.message, mistake.fix)


async def _commit(
    host: Host, texts: Mapping[str, str], checked: Checked, baseline: Baseline, force: bool, note: str = ""
) -> tuple[ConfigHead, Changes] | None:
    """Commits the config, and returns its head and what it changed. Returns None if another host committed first."""
    number, formats = await _refuse_harm(host, checked, baseline, force), baseline.formats
    new_format = stored.NewFormat(number, formats.revision) if number > formats.number else None
    previous = await with_lost_uids(host, baseline.config, checked.config) if baseline.damage else baseline.config
    revision = baseline.head.revision + 1 if baseline.head else 1
    blob = stored.blob_name(revision, host.machine.new_id())

    def prepare() -> tuple[Changes, stored.Packed, str]:
        config = stamped(checked.config, previous, revision, blob)
        return (
            changes_of(previous if baseline.head else Config(), config),
            stored.pack(texts, config, number),
            stored.digest_of_files(texts),
        )

    changes, packed, digest = await host.machine.offload(prepare)
    summary = note + changes.summary()
    chunks = len(packed.files), len(packed.config)
    head = ConfigHead(revision, digest, blob, *chunks, host.config.name, host.clock.wall(), summary, host.user())
    return (head, changes) if await stored.commit(host, head, packed, baseline.over, new_format) else None


async def _refuse_harm(host: Host, checked: Checked, baseline: Baseline, force: bool) -> int:
    """Returns the format in which the config is to be stored."""
    refuse_unknown_keys(checked.needs, baseline.enrolments)
    number = format_for(checked.needs, baseline.formats.number, baseline.formats.readers)
    if not force:
        if baseline.damage:
            raise ConfigRefused(f"The committed config cannot be read: {baseline.damage}. Use --force to replace it.")
        await refuse_removing(host, baseline.config, checked.config)
    return number


async def _note(host: Host, head: ConfigHead) -> tuple[Mistake, ...]:
    try:
        await host.machine.offload(lambda: note_base(host, head))
    except OSError as error:
        message = f"cannot note that the files are revision {head.revision}: {error.strerror or error}"
        return (Mistake(host.config.state_dir, 0, "", message, "make it writable, or the next edit will be refused"),)
    return ()


def _applied(head: ConfigHead, changes: Changes, warnings: tuple[Mistake, ...]) -> Applied:
    return Applied(head.revision, True, changes.added, changes.changed, changes.removed, head.summary, warnings)


def _log(host: Host, level: Level, text: str) -> None:
    host.log(Event("config-files", text, node=host.config.name, level=level))
