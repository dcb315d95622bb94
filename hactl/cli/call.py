"""The context that a running command is given."""

import os
from contextlib import AsyncExitStack
from functools import cache
from typing import TYPE_CHECKING

from hactl.cli.output import Output

if TYPE_CHECKING:
    from hacore.config.node import NodeConfig
    from hacore.host.seams import Host


class NoKeys(Exception):
    """This user may not read a file that is needed to reach the store. hacrm-api may act for them."""

    def __init__(self, path: str, run_dir: str) -> None:
        super().__init__(path)
        self.path = path
        self.run_dir = run_dir


class Call:
    """One run of a command, with its output and its host. The host is opened at most once, and `close` closes it."""

    def __init__(
        self,
        out: Output,
        config_path: str | None,
        host: "Host | None" = None,
        *,
        real: bool = False,
        pid: int | None = None,
    ) -> None:
        """Without `host`, the command runs on the real host, which is opened when the command first asks for it."""
        self.out = out
        self.config_path = config_path  # This is the path that --config gave.
        self.real = real or host is None  # This is false in the simulator, where nothing may bypass the host's seams.
        self._host = host
        self._pid = pid  # The user has started this process, and not the one that runs the command.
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

            config = config or self._config_with_keys()
            host = await self._opened.enter_async_context(open_host(config, "hactl"))
            self._host = replace(host, user=lambda: _user(self._pid))
        return self._host

    def _config_with_keys(self) -> "NodeConfig":
        from hacore.config.node import NodeConfig, StoreConfig
        from hacore.config.node_reader import NotReadable, node_path

        try:
            config = self.node_config()
        except NotReadable:
            raise NoKeys(node_path(self.config_path), NodeConfig("", StoreConfig()).run_dir) from None
        store = config.store
        for path in filter(None, (store.key, store.cert, store.ca, store.path)):
            if _is_forbidden(path):
                raise NoKeys(path, config.run_dir)
        return config

    def why_no_store(self) -> str:
        """Returns a sentence if this host is one of two, and its manager knows why it has no store."""
        from hactl.client.vouching import obstacle

        why = "" if self._host is None else obstacle(self._host)
        return why and f"{why.rstrip('.')}."

    async def close(self) -> None:
        await self._opened.aclose()


def _is_forbidden(path: str) -> bool:
    """The file is not opened, because closing an SQLite file would drop the process's locks on it."""
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, PermissionError)
    return not os.access(path, os.R_OK)


@cache
def _user(pid: int | None) -> str:
    """Only a command that changes something asks, since a directory of users may be slow."""
    from hactl.client.caller import user

    return user(pid)
