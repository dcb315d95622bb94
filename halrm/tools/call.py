"""One call of a tool: who makes it, its flags, and how it can fail."""

import getopt
import os
import re
from collections.abc import Mapping, Sequence
from enum import IntEnum

from hacore.config.replicas import configured_name
from hacore.frozen import Frozen
from hacore.records import keys
from hacore.records.attributes import Attribute, Scope, Table
from halrm.tools.knowledge import Knowledge
from halrm.tools.outbox import SOURCES, Outbox


class Exit(IntEnum):
    """Pacemaker's exit codes, which agents test."""

    ERROR = 1
    USAGE = 64
    NOT_CONNECTED = 102
    NO_SUCH = 105


class Refusal(Exception):
    """The call fails. The text never holds a value, since it may be logged."""

    def __init__(self, status: Exit, text: str) -> None:
        super().__init__(text)
        self.status = status


class Call(Frozen, frozen=True):
    arguments: Sequence[str]
    variables: Mapping[str, str]
    node: str
    knowledge: Knowledge
    outbox: Outbox

    @property
    def resource(self) -> str:
        """Returns the caller's name in the config."""
        return configured_name(self.variables.get("HA_RESOURCE", ""))

    @property
    def replicated(self) -> bool:
        return self.resource != self.variables.get("HA_RESOURCE", "")

    @property
    def instance(self) -> str:
        """Returns the name by which the agent knows its resource."""
        return self.variables.get("OCF_RESOURCE_INSTANCE", "")

    def without_number(self, name: str) -> str:
        """Pacemaker may add the number of a replica after a colon, but a resource's own name may hold one too."""
        return name if name == self.resource.replace("/", ".") else re.sub(r":[0-9]+$", "", name)

    def attribute(self, value: str) -> Attribute:
        return Attribute(value, self.resource or "an agent", self.node)

    def flags(self, *known: str) -> dict[str, str]:
        """Returns the flags that were given, in order, each under its first long name.

        A known flag is written as all its names, with `=` at the end if it takes a value: `N node uname=`.
        """
        short, long, meaning = "", [], {}
        for flag in known:
            names, takes_value = flag.removesuffix("=").split(), flag.endswith("=")
            for name in names:
                if len(name) == 1:
                    short += name + ":" * takes_value
                else:
                    long.append(name + "=" * takes_value)
                meaning[f"-{name}" if len(name) == 1 else f"--{name}"] = next(each for each in names if len(each) > 1)
        try:
            given, rest = getopt.gnu_getopt(list(self.arguments), short, long)
        except getopt.GetoptError as error:
            flag = "-" * min(len(error.opt), 2) + error.opt[:40]
            problem = "is used wrongly" if flag in meaning else "is not supported by hacrm's stand-in"
            raise Refusal(Exit.USAGE, f"{flag} {problem}") from None
        if any(rest):
            raise Refusal(Exit.USAGE, "an argument belongs to no flag")
        return {meaning[flag]: value for flag, value in given}

    async def table(self, scope: Scope, node: str | None) -> Table:
        """Reads the table that an agent means. The usual calls are about this boot or the cluster, and read less."""
        usual = scope is not Scope.NODE and node in (None, self.node) and self.knowledge.knows(keys.ENROLMENTS)
        await self.knowledge.refresh(*((keys.ATTRIBUTES, keys.LOCKS) if usual else SOURCES))
        return Table(scope) if scope is Scope.CLUSTER else Table(scope, self._node_called(node))

    def _node_called(self, name: str | None) -> str:
        """Returns the node that an agent means. Some agents go by `uname -n`, and some put names into lower case."""
        state = self.knowledge.state
        nodes = [self.node, *state.enrolments]
        if not name or name in nodes:
            return name or self.node
        known = {os.uname().nodename.lower(): self.node} | {each.lower(): each for each in nodes}
        if name.lower() in known:
            return known[name.lower()]
        self.require(keys.ENROLMENTS)
        raise Refusal(Exit.NO_SUCH, f"there is no node {name[:100]!r}")

    def require(self, prefix: str) -> None:
        if not self.knowledge.knows(prefix):
            raise Refusal(Exit.NOT_CONNECTED, "not connected: the store is away, and this was never read from it")


def last_of(flags: Mapping[str, str], *actions: str) -> str | None:
    return next((flag for flag in reversed(list(flags)) if flag in actions), None)
