"""Who may do what."""

from enum import StrEnum

SOCKET = "api.sock"  # It lies in `run_dir`.


class Role(StrEnum):
    """Each role may do all that those before it may."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"

    def covers(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


# There is no group for admins, because it would be root on every host under another name.
GROUPS = {Role.VIEWER: "hacrm-viewer", Role.OPERATOR: "hacrm-operator"}
