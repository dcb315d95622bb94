"""Resolves the names on a command line to the cluster's resources and nodes."""

from collections.abc import Iterable

from hacore.cluster.state import State
from hacore.cluster.status import node_names
from hactl.cli.failure import Failure, unknown
from hactl.wording import listed


def resources_named(state: State, names: Iterable[str]) -> tuple[str, ...]:
    """GROUP and GROUP/INDEX stand for all their members."""
    known = {*state.catalog.resources, *state.resources}
    found: list[str] = []
    for name in names:
        meant = [name] if name in known else sorted(each for each in known if each.startswith(f"{name}/"))
        if meant:
            found += meant
        elif name in state.config.groups:
            raise Failure(f"The group {name} has no instances.")
        elif state.head is None:
            raise Failure(f"There is no resource named {name!r}: no config has been committed. Run `hactl apply`.")
        else:
            raise unknown("resource", name, {*known, *state.config.groups})
    return tuple(dict.fromkeys(found))


def resource_named(state: State, name: str) -> str:
    found = resources_named(state, [name])
    if found != (name,):
        raise Failure(f"{name} stands for {listed(found)}. Name one resource; what is kept with it comes along.")
    return name


def node_named(state: State, name: str) -> str:
    if name in node_names(state) or name in state.manager_state.awaited:
        return name
    if name in state.config.nodes:
        raise Failure(f"{name} is in the config, but has not enrolled. A node enrols when halrm starts on it.")
    raise unknown("node", name, node_names(state))
