"""Where a follower may go, given where its anchors end up."""

from collections.abc import Container, Iterable, Iterator, Mapping

from hacrm.placement.model import UP, Access, Limit, Mobility, Readiness, Workload
from hacrm.placement.ties.options import Options


def limits_of(
    options: Options, workload: Workload, placement: Mapping[str, str | None], absent: Container[str]
) -> Iterator[Limit]:
    """The replicas in `absent` will not run in the end."""
    for name in workload.requires_any if workload.mobility not in UP else ():
        if all(each.name in absent for each in options.families.get(name, {}).values()):
            yield Limit((), f"it requires {name}, of which no replica runs")
    for name in workload.beside:
        if name in options.families:
            yield from _beside_replicas(options, workload, name, absent)
        elif name not in options.indexed.unit_of or not _are_partners(options, workload.name, name):
            yield _beside_one(workload, name, options.workloads.get(name), placement.get(name))


def shaky_nodes(options: Options, workload: Workload) -> set[str]:
    """Returns the nodes on which a replica that the workload runs beside has failed lately."""
    families = (options.families.get(name, {}) for name in workload.beside)
    return {node for family in families for node, each in family.items() if each.replica and each.replica.shaky}


def admitted_to(options: Options, workload: Workload, limits: Iterable[Limit]) -> str | None:
    """Returns the draining node on which its anchor stays, as a primary does whose move has failed.

    Keeping the follower off that node would only take the service down.
    """
    if workload.replica or all(name in options.families for name in workload.beside):
        return None
    indexed = options.indexed
    only = (
        indexed.node_infos[indexed.number[each.nodes[0]]] for each in limits if each.strict and len(each.nodes) == 1
    )
    return next((each.name for each in only if each.access is Access.DRAINING and each.can_still_run), None)


def _are_partners(options: Options, one: str, other: str) -> bool:
    return options.indexed.unit_of.get(one) is options.indexed.unit_of[other]


def _own_node(workload: Workload) -> set[str]:
    return {workload.node} if workload.node and workload.mobility in UP else set()


def _beside_one(workload: Workload, name: str, anchor: Workload | None, node: str | None) -> Limit:
    """While little is known of the anchor, a running follower is not moved. The manager stops it if that is down."""
    nodes = {node} if node else set()
    if anchor is None or anchor.mobility is Mobility.LINGERING:
        nodes |= _own_node(workload)
    return Limit(tuple(sorted(nodes)), f"it runs beside {name}, which {f'is on {node}' if node else 'has no node'}")


def _beside_replicas(options: Options, workload: Workload, name: str, absent: Container[str]) -> Iterator[Limit]:
    """A follower waits for a replica that is starting only if it has been sent there already, or none is up."""
    family = options.families[name]
    known = {node for node, each in family.items() if each.mobility is not Mobility.LINGERING}
    present = {node: each.replica for node, each in family.items() if each.replica and each.name not in absent}
    usable = {node for node, replica in present.items() if replica.readiness is not Readiness.DOWN}
    why = f"it runs beside {name}, which is not up there"
    if leaving := {node for node in _own_node(workload) & known if family[node].name in absent}:
        yield Limit(
            tuple(sorted(options.indexed.number.keys() - leaving)), f"it runs beside {name}, which is not to run there"
        )
    yield Limit(tuple(sorted(usable | (_own_node(workload) - known))), why)
    if workload.replica:
        return
    up = {node for node, replica in present.items() if replica.readiness is Readiness.UP}
    yield Limit(tuple(sorted(up | ({workload.node} if workload.node else set()))), why, strict=False)
    indexed = options.indexed
    if unfit := {node for node, each in family.items() if each.name in indexed.node_infos[indexed.number[node]].unfit}:
        yield Limit(tuple(sorted(up - unfit)), f"it runs beside {name}, for which that node is unfit", strict=False)
    if not workload.node and (shaky := {node for node, replica in present.items() if replica.shaky}):
        yield Limit(tuple(sorted(usable - shaky)), f"it runs beside {name}, which has just failed there", strict=False)
