"""Takes a removed host's member out of etcd."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from hacore.host.seams import Host
from hacore.store.base import StoreError
from hactl.cli.failure import Failure

if TYPE_CHECKING:
    from hacore.store.etcd import EtcdStore
    from hacore.store.etcd.members import Member

SETTLING = 10.0  # etcd refuses a change until its members have been connected for five seconds.
RETRY = 1.0
STURDY = 3  # This is a number of members.


def _etcd(host: Host) -> "EtcdStore | None":
    if not hasattr(host.store, "remove_member"):  # This check avoids importing the client where it is not used.
        return None
    from hacore.store.etcd import EtcdStore

    return host.store if isinstance(host.store, EtcdStore) else None


async def is_member(host: Host, name: str) -> bool:
    store = _etcd(host)
    return store is not None and any(member.name == name for member in await store.members())


async def remove_member(host: Host, name: str, warn: Callable[[str], None], *, required: bool) -> str:
    """Removes the host's member, and returns a sentence about what was done, if anything.

    A member that has to stay is a failure if `required`, and otherwise a warning.
    """
    if (store := _etcd(host)) is None:
        return ""
    if (two_hosts := host.config.two_hosts) is not None:
        if required:
            raise Failure(f"{name} is not a node, and with two hosts only their managers change etcd's members.")
        stays = two_hosts.other if name == host.config.name else host.config.name
        return (
            "The managers see to etcd's members themselves. "
            f"To replace {name}, run `hactl invite {name}=ADDRESS` on {stays}, and `hactl join` on the new host."
        )
    try:
        members = await store.members()
        if (member := next((each for each in members if each.name == name), None)) is None:
            return f"etcd has no member named {name}."
        if not (problem := why_it_stays(members, member)):
            await _remove(host, store, member)
            if len(members) - 1 < STURDY:
                warn("etcd cannot outlive the loss of another member now. Add a host with `hactl invite`.")
            return f"The etcd member {name} is removed, which leaves {len(members) - 1}."
    except StoreError as error:
        problem = f"{str(error).rstrip('.')}. Once etcd is well, run `hactl node remove {name}` again"
    if required:
        raise Failure(f"The etcd member {name} stays: {problem}.")
    warn(f"The etcd member {name} stays: {problem}.")
    return ""


def why_it_stays(members: Sequence["Member"], leaving: "Member") -> str:
    rest = [member for member in members if member.id != leaving.id and not member.learner]
    absent = [member.name or "one that never started" for member in rest if member.status is None]
    if not rest:
        return "it is the last one, and holds the store"
    if 2 * len(absent) < len(rest):
        return ""
    return (
        f"without it, {len(rest) - len(absent)} of {len(rest)} members would answer, which is no majority. "
        f"Bring back or remove {', '.join(absent)}, then run `hactl node remove {leaving.name}` again"
    )


async def _remove(host: Host, store: "EtcdStore", member: "Member") -> None:
    """The answer is lost if the member that was asked is the one that goes. To ask again is harmless."""
    deadline = host.clock.now() + SETTLING
    while True:
        try:
            return await store.remove_member(member.id)
        except StoreError:
            if host.clock.now() >= deadline:
                raise
        await asyncio.sleep(RETRY)
