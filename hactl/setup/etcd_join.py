"""Makes a joining host a member of etcd.

That happens at `join`, not at `invite`, because a member that is listed but not running counts against the majority.
"""

import time
from collections.abc import Callable
from pathlib import Path

from hactl.cli.failure import Exit, Failure
from hactl.setup.bundle import Bundle
from hactl.setup.layout import Layout, etcd_settings
from hactl.setup.members import ListedMember, MemberChangeRefused, Members, NoMajority

Tell = Callable[[str], None]


def has_data(layout: Layout) -> bool:
    return (layout.etcd_data / "member").exists()


def join_etcd(bundle: Bundle, layout: Layout, tell: Tell) -> str | None:
    """Returns the settings with which this host's member can start, or None if those that it has will do."""
    store = Members(bundle.endpoints, bundle.credentials)
    settled = has_data(layout) and layout.etcd_settings.exists()
    try:
        members = store.current()
    except (NoMajority, MemberChangeRefused) as error:
        if settled:
            return None
        if not bundle.founders:
            message = f"A new etcd member needs a majority of the others, but none answers: {error}."
            raise Failure(message, Exit.UNREACHABLE) from None
        founders = {entry.name: bundle.peer_url(entry) for entry in bundle.founders}
        return etcd_settings(bundle, layout, founders, founding=True)

    own_url = bundle.peer_url(bundle.entry)
    own = next((each for each in members if own_url in each.peer_urls), None)
    if own and own.name not in ("", bundle.entry.name):
        raise Failure(f"{bundle.entry.address} belongs to {own.name}. On a node, run: hactl node remove {own.name}")
    if own and settled:
        return None
    # A member that has lost its data has forgotten its votes, so it must come back as a new one.
    if own is None or (own.client_urls and not has_data(layout)):
        former = own or next((each for each in members if each.name == bundle.entry.name), None)
        members = _enter(store, bundle, layout, former, tell)
    others = {each.name or each.id: each.peer_urls[0] for each in members if own_url not in each.peer_urls}
    return etcd_settings(bundle, layout, others | {bundle.entry.name: own_url}, founding=False)


def _enter(
    store: Members, bundle: Bundle, layout: Layout, former: ListedMember | None, tell: Tell
) -> list[ListedMember]:
    if former and any(map(store.answers, former.client_urls)):
        raise Failure(f"An etcd member named {former.name} still runs at {former.client_urls[0]}. Stop that first.")
    if has_data(layout):
        aside = _set_aside(layout.etcd_data / "member")
        tell(f"This host's etcd member had been removed. Its old data is now in {aside}, and can be deleted.")
    try:
        if former:
            store.remove(former)
            tell(f"Removed the etcd member of the former {former.name}.")
        members = store.add(bundle.peer_url(bundle.entry))
    except MemberChangeRefused as error:
        raise Failure(
            f"etcd refuses to change its members ({error}). Bring back the members that are down, or remove them "
            "with `hactl node remove`. Then run this again."
        ) from None
    except NoMajority as error:
        raise Failure(f"The store stopped answering: {error}. Run this again.", Exit.UNREACHABLE) from None
    tell("Added this host to etcd's members.")
    return members


def _set_aside(folder: Path) -> Path:
    return folder.rename(folder.with_name(time.strftime("removed-%Y%m%dT%H%M%S")))
