"""Checks whether this host's config files are the committed ones."""

from hacore.config.distribution.local import read_local
from hacore.config.mistakes import InvalidConfig
from hacore.host.seams import Host
from hacore.records.cluster import ConfigHead


def unapplied(host: Host, head: ConfigHead | None) -> tuple[str, str] | None:
    """Returns how the files differ from the committed ones, and how to mend that."""
    folder = host.config.directory
    try:
        local = read_local(host)
    except InvalidConfig as invalid:
        return f"The files in {folder} cannot be compared with the config: {invalid.mistakes[0]}.", "Run `hactl check`."
    if head is None or not local.texts or local.digest == head.digest:
        return None
    if local.edited:
        return f"The files in {folder} hold edits that are not applied.", "Run `hactl plan`, then `hactl apply`."
    fix = (
        "`hactl apply` brings them up to date."
        if host.config.sync_files
        else "With sync_files off, update them yourself."
    )
    return f"The files in {folder} are older than revision {head.revision}.", fix
