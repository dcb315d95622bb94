"""A replicated resource stands for one resource on each node, `NAME@NODE`, and perhaps for a role, `NAME/primary`."""

from msgspec.structs import replace

from hacore.config.model import Check, Resource, Role, Service

ROLE_SUFFIX = "/primary"


def replica_name(name: str, node: str) -> str:
    return f"{name}@{node}"


def role_name(name: str) -> str:
    return name + ROLE_SUFFIX


def node_of_replica(name: str) -> str | None:
    """Returns the node that a replica's name ends in, or None for any other name."""
    return name.partition("@")[2] or None


def configured_name(name: str) -> str:
    """Returns `NAME` for a replica or a role, and any other name as it is. A group's members have two slashes."""
    return name.removesuffix(ROLE_SUFFIX) if name.count("/") == 1 else name.partition("@")[0]


def are_siblings(one: str, other: str) -> bool:
    """Whether both are replicas of one resource, and so are meant to run side by side."""
    return "@" in one and "@" in other and configured_name(one) == configured_name(other)


def replica_of(resource: Resource, node: str) -> Resource:
    """A replica never moves, so it tries no other node, and needs no way back to its own."""
    return replace(resource, name=replica_name(resource.name, node), max_relocate=0, rebalance=False)


def role_of(resource: Resource) -> Resource:
    """The role has its service's times and budget. Capacity, health and requirements are the replicas' concern."""
    assert isinstance(resource.run, Service)
    return replace(
        resource,
        name=role_name(resource.name),
        run=Role(resource.run),
        replicas=None,
        exclusive=True,
        beside=(resource.name,),
        after=(),
        requires=(),
        cpu=0.0,
        memory=0,
        check=Check() if resource.check.tests_health else resource.check,
        node_check=None,
        rebalance=False,
        return_after_maintenance=False,
    )


def replica_under(role: Resource, node: str) -> Resource:
    """Returns as much of the role's replica on this node as an agent needs to probe and to stop it."""
    assert isinstance(role.run, Role)
    name = replica_name(configured_name(role.name), node)
    return replace(role, name=name, run=role.run.service, replicas="all", beside=())


def is_postgres(resource: Resource | None) -> bool:
    """Whether it is a replica of PostgreSQL, or their role."""
    return resource is not None and resource.primary is not None and resource.primary.sync is not None
