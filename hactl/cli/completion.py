"""Offers the cluster's names to the shell. Whatever goes wrong, it offers nothing, and says nothing."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

PATIENCE = 1.0


class Kind(Enum):
    RESOURCE = auto()  # A group, an instance and a replicated resource stand for their parts.
    REPLICA = auto()
    GROUP = auto()
    NODE = auto()


class Name(click.types.StringParamType):
    """Text that names something in the cluster."""

    def __init__(self, kind: Kind) -> None:
        self._kind = kind

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> "list[CompletionItem]":
        import asyncio

        from click.shell_completion import CompletionItem

        try:
            # `asyncio.run` would wait for a look-up of the store's name that hangs.
            stored = asyncio.new_event_loop().run_until_complete(_stored(self._kind, ctx.meta.get("config")))
        except Exception:
            return []
        given = ctx.params.get(param.name or "")
        names = offered(self._kind, stored) - set(given if isinstance(given, tuple) else ())
        return [CompletionItem(name) for name in sorted(names) if name.startswith(incomplete)]


# Every command's parameters of these names take such names.
PARAMETERS = {
    **dict.fromkeys(("resource", "resources"), Name(Kind.RESOURCE)),
    **dict.fromkeys(("node", "nodes", "lost", "drain"), Name(Kind.NODE)),
    "group": Name(Kind.GROUP),
    "replicas": Name(Kind.REPLICA),
}


def offered(kind: Kind, stored: Iterable[str]) -> set[str]:
    """A key that is not a name is left out, since the shell would put it on the command line as it is."""
    names = {name for name in stored if name and all(each.isalnum() or each in "_-.:@/" for each in name)}
    if kind is Kind.REPLICA:
        return {name for name in names if "@" in name}
    wholes = {name[:at] for name in names for at, letter in enumerate(name) if letter in "/@"}
    return names | wholes


async def _stored(kind: Kind, config_path: str | None) -> list[str]:
    """Only the keys are used, so no record is decoded, and the config is not loaded."""
    import asyncio
    import sys

    from hacore.records import keys
    from hactl.cli.call import Call
    from hactl.cli.output import Output

    prefixes = {Kind.NODE: [keys.NODES], Kind.GROUP: [keys.GROUPS], Kind.REPLICA: [keys.RESOURCES]}
    call = Call(Output(sys.stdout, sys.stderr, json=False), config_path)
    try:
        store, names = (await call.host()).store, []
        async with asyncio.timeout(PATIENCE):
            for prefix in prefixes.get(kind, [keys.RESOURCES, keys.GROUPS]):
                names += [key.removeprefix(prefix) for key in (await store.read(prefix)).entries]
        return names
    finally:
        await call.close()
