"""The names of replicas and roles, read without the daemons' code, since the simulator judges that."""


def host_in(name: str) -> str | None:
    """Returns the host of a replica, and None for any other name."""
    _, at, host = name.rpartition("@")
    return host if at else None


def is_role(name: str) -> bool:
    return name.partition("/")[2] == "primary"


def stem_of(name: str) -> str:
    """Returns the name that the config has for a replica or a role, and any other name as it is."""
    return name.split("/")[0] if is_role(name) else name.split("@")[0]
