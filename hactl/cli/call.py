"""The context that a running command is given."""

from contextlib import AsyncExitStack
from functools import cache
from typing import TYPE_CHECKING

from hactl.cli.output import Output

if TYPE_CHECKING:
    from hacore.config.node import NodeConfig
    from hacore.host.seams import Host


class Call:
    """One run of a command, with its output and its host. The host is opened at most once, and `close` closes it."""

    def __init__(self, out: Output, config_path: str | None, host: "Host | None" = None) -> None:
        """Without `host`, the command runs on the real host, which is opened when the command first asks for it."""
        self.out = out
        self.config_path = config_path  # This is the path that --config gave.
        self.real = host is None  # This is false in the simulator, where nothing may bypass the host's seams.
        self._host = host
        self._opened = AsyncExitStack()

    def node_config(self) -> "NodeConfig":
        if self._host is not None:
            return self._host.config
        from hacore.config.node_reader import load_node

        return load_node(self.config_path)

    async def host(self, config: "NodeConfig | None" = None) -> "Host":
        if self._host is None:
            from dataclasses import replace

            from hacore.host.real import open_host

            config = config or self.node_config()
            self._host = replace(await self._opened.enter_async_context(open_host(config, "hactl")), user=_user)
        return self._host

    def why_no_store(self) -> str:
        """Returns a sentence if this host is one of two, and its manager knows why it has no store."""
        from hactl.client.vouching import obstacle

        why = "" if self._host is None else obstacle(self._host)
        return why and f"{why.rstrip('.')}."

    async def close(self) -> None:
        await self._opened.aclose()


@cache
def _user() -> str:
    """Only a command that changes something asks, since a directory of users may be slow."""
    from hactl.client.caller import user

    return user()
