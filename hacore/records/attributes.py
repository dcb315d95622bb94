"""Attributes: named values that operators and agents set at run time."""

from enum import StrEnum

from hacore.frozen import Frozen
from hacore.records import keys


class Scope(StrEnum):
    """Which table an attribute is in."""

    BOOT = "boot"  # It is one node's, until that node reboots.
    NODE = "node"  # It is one node's, for ever.
    CLUSTER = "cluster"


class Table(Frozen, frozen=True, order=True):
    """Names one table of attributes."""

    scope: Scope
    node: str = ""  # It is empty for the cluster's table.

    @property
    def key(self) -> str:
        if self.scope is Scope.CLUSTER:
            return keys.CLUSTER_ATTRIBUTES
        return (keys.BOOT_ATTRIBUTES if self.scope is Scope.BOOT else keys.NODE_ATTRIBUTES) + self.node


class Attribute(Frozen, frozen=True):
    value: str
    author: str = ""  # This command or resource gave it its present value.
    agent_on: str = ""  # The resource's agent ran on this node. It is empty for an operator's attribute.

    @property
    def set_by(self) -> str:
        return f"{self.author} on {self.agent_on}" if self.agent_on else self.author


class Attributes(Frozen, frozen=True):
    """One table. `hactl` and every node may write it, each guarded on the revision that it read."""

    values: dict[str, Attribute] = {}
    # A node's table counts only while this is its lock's `holder` (until reboot), or its enrolment's `uid` (for ever).
    owner: str = ""
