"""Resolves the names on a command line to the cluster's resources and nodes."""

from collections.abc import Iterable

from hacore.cluster.state import State
from hacore.cluster.status import node_names
from hacore.config.replicas import configured_name, node_of_replica, role_name
from hactl.cli.failure import Failure, unknown
from hactl.wording import listed


def resources_named(state: State, names: Iterable[str]) -> tuple[str, ...]:
    """GROUP and GROUP/INDEX stand for all their members, and a replicated resource for its replicas and its role."""
    known = {*state.catalog.resources, *state.resources}
    found: list[str] = []
    for name in names:
        whole = name in state.catalog.replicas or name not in known
        meant = sorted(each for each in known if each.startswith((f"{name}@", f"{name}/"))) if whole else [name]
        if meant:
            found += sorted(meant, key=lambda each: each == role_name(name))
        elif name in state.catalog.replicas:
            raise Failure(f"{name} has no replicas yet, since no node has enrolled.")
        elif (bare := configured_name(name)) in state.config.resources:
            raise _no_such_part(state, bare, name)
        elif name in state.config.groups:
            raise Failure(f"The group {name} has no instances.")
        elif state.head is None:
            raise Failure(f"There is no resource named {name!r}: no config has been committed. Run `hactl apply`.")
        else:
            raise unknown("resource", name, {*known, *state.config.groups, *state.catalog.replicas})
    return tuple(dict.fromkeys(found))


def _no_such_part(state: State, bare: str, name: str) -> Failure:
    if bare not in state.catalog.replicas:
        return Failure(f"There is no {name}, since {bare} has no replicas. Name {bare}.")
    if name == role_name(bare):
        return Failure(f"There is no {name}, since {bare} has no `primary` in the config.")
    return Failure(f"There is no {name}. The replicas of {bare} are {listed(state.catalog.replicas[bare])}.")


def role_named(state: State, name: str) -> str:
    """NAME and NAME/primary both stand for the role."""
    resources_named(state, [name])
    role = role_name(configured_name(name))
    if role not in state.catalog.resources:
        raise Failure(
            f"{configured_name(name)} has no primary role. That needs `replicas` and `primary` in the config."
        )
    if node := node_of_replica(name):
        raise Failure(f"{name} is one replica. To promote it, run `hactl promote {configured_name(name)} {node}`.")
    return role


def movable_named(state: State, name: str, node: str) -> str:
    resources_named(state, [name])
    bare = configured_name(name)
    if bare in state.catalog.replicas and name != (role := role_name(bare)):
        fix = (
            f"To move the primary, run `hactl move {role} {node}`."
            if role in state.catalog.resources
            else f"A node-affinity rule says where they run, and `hactl stop {bare}@NODE` stops one."
        )
        raise Failure(f"The replicas of {bare} never move. {fix}")
    return resource_named(state, name)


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
