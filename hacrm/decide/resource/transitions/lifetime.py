"""Changes of a resource's identity, and of what operators have said about it."""

from msgspec.structs import replace

from hacore.config.model import Resource, Wanted
from hacore.records.resources import Lifetime, Wish


def wish_made(lifetime: Lifetime, state: Wanted, resource: Resource) -> Lifetime:
    return replace(lifetime, wish=Wish(state, resource.state_revision))


def restart_requested(lifetime: Lifetime, order: int) -> Lifetime:
    return replace(lifetime, restart=order)


def asked_by(lifetime: Lifetime, author: str) -> Lifetime:
    return replace(lifetime, asked_by=author)


def restart_over(lifetime: Lifetime) -> Lifetime:
    return replace(lifetime, restart=0)


def config_seen(lifetime: Lifetime, resource: Resource) -> Lifetime:
    """A wish ends when the config's `state` changes, or says the same."""
    wish = lifetime.wish
    if wish is not None and wish.state_revision != resource.state_revision:
        return replace(lifetime, wish=None, asked_by="")
    if wish is not None and wish.state is resource.state:
        return replace(lifetime, wish=None)
    return lifetime


def removed_while_ignored(lifetime: Lifetime) -> Lifetime:
    """A wish keeps it ignored, now that the config cannot. A tombstone is still stopped."""
    if lifetime.wish is not None or lifetime.forgotten or lifetime.to_stop:
        return lifetime
    return replace(lifetime, wish=Wish(Wanted.IGNORED, state_revision=0))


def removed_while_managed(lifetime: Lifetime) -> Lifetime:
    return replace(lifetime, to_stop=True)


def back_in_config(lifetime: Lifetime) -> Lifetime:
    return replace(lifetime, to_stop=False)


def removed_by_force(lifetime: Lifetime) -> Lifetime:
    return replace(lifetime, forgotten=True)
