"""Makes this host's files follow the committed config, without ever overwriting edits that were not applied."""

from collections.abc import Sequence
from enum import Enum, auto

from hacore.config.distribution.local import Local, note_base, read_local, replace_files
from hacore.config.distribution.stored import history, load_files, read_head
from hacore.config.mistakes import InvalidConfig
from hacore.host.seams import Host
from hacore.records.cluster import ConfigHead
from hacore.records.codec import Damaged
from hacore.records.events import Event, Level


class FileState(Enum):
    """How this host's files compare with the committed config."""

    SAME = auto()
    BEHIND = auto()  # The files are an earlier revision without edits, or there are none yet.
    EDITED = auto()  # The files were edited on top of the committed revision.
    STALE = auto()  # The files were edited on top of an earlier revision.
    UNRELATED = auto()  # The files come from no known revision: they are new, or the store was restored.


def file_state_of(local: Local, head: ConfigHead, heads: Sequence[ConfigHead]) -> FileState:
    base = local.base
    digests = {each.revision: each.digest for each in heads}
    if local.digest == head.digest:
        return FileState.SAME
    if not local.texts:
        return FileState.BEHIND
    if head.digest in (base.digest, base.offered) and local.edited:
        return FileState.EDITED
    if not base.revision:
        return FileState.UNRELATED if local.edited and local.digest not in digests.values() else FileState.BEHIND
    if base.revision > head.revision or digests.get(base.revision, base.digest) != base.digest:
        return FileState.UNRELATED
    return FileState.STALE if local.edited and local.digest not in digests.values() else FileState.BEHIND


async def follow(host: Host, head: ConfigHead) -> None:
    """Updates the files to `head` where that is safe, and logs why if it cannot. Raises only StoreError."""
    await catch_up(host, head)


async def catch_up(host: Host, head: ConfigHead) -> FileState | None:
    """Does what `follow` does, and returns the state that the files were in before, or None after an error."""
    try:
        return await _catch_up(host, head)
    except InvalidConfig as invalid:
        problem = str(invalid.mistakes[0])
    except (OSError, Damaged) as error:
        problem = str(error)
    _warn(
        host, f"The files in {host.config.directory} do not follow revision {head.revision} of the config: {problem}."
    )
    return None


async def _catch_up(host: Host, head: ConfigHead) -> FileState:
    local = await host.machine.offload(lambda: read_local(host))
    if local.digest != head.digest or local.base.revision > head.revision:
        # Read after the files: `head` may be older than what an apply on this host has just committed.
        head = await read_head(host) or head
    file_state = file_state_of(local, head, [] if local.digest == head.digest else await history(host))
    if file_state is FileState.SAME:
        await host.machine.offload(lambda: note_base(host, head))
    elif file_state is FileState.BEHIND and host.config.sync_files:
        await bring_up_to(host, local, head)
    elif file_state in (FileState.STALE, FileState.UNRELATED) and host.config.sync_files:
        text = (
            f"The files in {host.config.directory} hold edits that are not applied, so they do not follow revision"
            f" {head.revision} of the config. `hactl apply` shows the difference."
        )
        _warn(host, text)
    return file_state


async def bring_up_to(host: Host, local: Local, head: ConfigHead) -> None:
    """Replaces the files, whatever they hold. Raises StoreError, Damaged, OSError or InvalidConfig."""
    texts = await load_files(host, head)
    await host.machine.offload(lambda: replace_files(host, local, head, texts))


def _warn(host: Host, text: str) -> None:
    host.log(Event("config-files", text, node=host.config.name, level=Level.WARNING))
