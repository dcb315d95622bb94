"""The reasons for which a valid config is still not committed."""

from collections.abc import Mapping
from contextlib import suppress

from hacore.config.distribution.changes import difference, includes
from hacore.config.distribution.local import Local
from hacore.config.distribution.stored import history, load_files
from hacore.config.distribution.sync import FileState
from hacore.config.mistakes import listed
from hacore.config.model import Config, Wanted
from hacore.config.replicas import configured_name, role_name
from hacore.config.vocabulary import FORMAT_NEEDED
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.cluster import ConfigHead
from hacore.records.codec import Damaged, decode
from hacore.records.nodes import Enrolment
from hacore.records.resources import ResourceRecord


class ConfigRefused(Exception):
    """Nothing was committed. `reason` is one line, and `difference` is a diff to show below it, or empty."""

    def __init__(self, reason: str, difference: str = "") -> None:
        super().__init__(f"{reason}\n{difference}" if difference else reason)
        self.reason, self.difference = reason, difference


def refuse_unknown_keys(needs: Mapping[int, str], enrolments: Mapping[str, Enrolment | None]) -> None:
    for vocabulary, key in sorted(needs.items(), reverse=True):
        if old := [name for name, each in sorted(enrolments.items()) if each and each.vocabulary < vocabulary]:
            raise ConfigRefused(
                f"{listed(old)} would not understand the key {key}. Upgrade hacrm there, remove the key,"
                f" or remove the node with `hactl node remove {old[0]}`."
            )


def format_for(needs: Mapping[int, str], present: int, readers: Mapping[str, int]) -> int:
    """Returns the format in which the config is to be stored. It is the `present` one, unless a key needs a newer."""
    number, key = max(((FORMAT_NEEDED.get(vocabulary, 1), key) for vocabulary, key in needs.items()), default=(1, ""))
    if number > present and (old := [name for name, newest in readers.items() if newest < number]):
        raise ConfigRefused(
            f"The key {key} needs the store in format {number}, which {listed(old)} cannot read. Upgrade hacrm there"
            f" and restart both daemons, remove the key, or remove the node with `hactl node remove {old[0]}`."
        )
    return max(number, present)


async def refuse_reverting(host: Host, local: Local, standing: FileState, head: ConfigHead) -> None:
    """Passes only if committing these files undoes nobody's change."""
    if standing in (FileState.SAME, FileState.EDITED):
        return
    committed = await load_files(host, head)
    base = next((each for each in await history(host) if each.digest == local.base.digest), None)
    if standing is FileState.STALE and base:
        with suppress(Damaged):
            earlier = await load_files(host, base)
            if await host.machine.offload(lambda: includes(local.texts, earlier, committed)):
                return
    origin = {
        FileState.BEHIND: "are older than the committed config",
        FileState.STALE: f"were edited on top of revision {local.base.revision}",
        FileState.UNRELATED: "do not come from the committed config",
    }[standing]
    merge = (
        "Copy that change into them and apply again"
        if standing is FileState.STALE and base
        else "Bring them up to date"
    )
    if host.config.sync_files:
        merge += ", or move them aside and run `hactl apply` to fetch the committed ones"
    author = f" by {head.committer}" if head.author else ""
    raise ConfigRefused(
        f"The files in {host.config.directory} {origin}, and applying them would undo revision {head.revision}{author}."
        f" {merge}. `hactl apply --force` commits them as they are.",
        await host.machine.offload(
            lambda: difference(committed, local.texts, f"revision {head.revision}", "this host")
        ),
    )


async def refuse_removing(host: Host, previous: Config, config: Config) -> None:
    """Passes if all that leaves the config is stopped or ignored."""
    gone = {name: each for name, each in previous.resources.items() if name not in config.resources}
    gone |= {
        role_name(name): each
        for name, each in previous.resources.items()
        if each.primary and name not in gone and not config.resources[name].primary
    }
    members = {
        (name, member): template
        for name, group in previous.groups.items()
        for member, template in group.members.items()
        if name not in config.groups or member not in config.groups[name].members
    }
    if not gone and not members:
        return
    orders = (await host.store.read(keys.ORDERS)).entries
    records = (await host.store.read(keys.RESOURCES)).entries
    running = []
    for key in sorted(orders):
        node, _, name = key.removeprefix(keys.ORDERS).partition("/")
        parts = name.split("/")
        member = members.get((parts[0], parts[-1])) if len(parts) == 3 else None
        if resource := gone.get(name) or gone.get(configured_name(name)) or member:
            wanted = resource.state
            with suppress(Damaged, KeyError):
                wish = decode(records[keys.RESOURCES + name].value, ResourceRecord).lifetime.wish
                wanted = wish.state if wish and wish.state_revision == resource.state_revision else wanted
            if wanted is not Wanted.IGNORED:
                running.append(name if "@" in name else f"{name} (on {node})")
    if running:
        it = "it" if len(running) == 1 else "them"
        raise ConfigRefused(
            f"This would remove {listed(running, most=10)}, which may be running. Use --force to stop and remove {it},"
            f" or first `hactl stop` {it}, or `hactl ignore` {it} to leave {it} running."
        )
