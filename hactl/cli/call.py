"""What a running command is given."""

from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from hactl.cli.output import Output

if TYPE_CHECKING:
    from hacore.config.node import NodeConfig
    from hacore.host.seams import Host


class Call:
    def __init__(self, out: Output, config_path: str | None, host: "Host | None" = None) -> None:
        """Without a host it runs on the real one, which is opened when the command first asks for it."""
        self.out = out
        self.config_path = config_path  # as given with --config
        self.real = host is None  # False in the simulator, where nothing may go round the host's seams
        self._host = host
        self._opened = AsyncExitStack()

    def node_config(self) -> "NodeConfig":
        if self._host is not None:
            return self._host.config
        from hacore.config.node_reader import load_node

        return load_node(self.config_path)

    async def host(self) -> "Host":
        if self._host is None:
            from hacore.host.real import open_host

            self._host = await self._opened.enter_async_context(open_host(self.node_config(), "hactl"))
        return self._host

    async def close(self) -> None:
        await self._opened.aclose()
