"""Keeps a daemon's copy of the committed config up to date."""

import asyncio
from collections.abc import Callable

from hacore.config.distribution.stored import load_config
from hacore.config.model import Config
from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.records.cluster import ConfigHead
from hacore.records.codec import Damaged
from hacore.records.events import Level
from hacore.store.base import StoreError
from hacore.waiting import Signal

RETRY = 0.5
RETRY_DAMAGED = 10.0


class ConfigFollower:
    """Loads the config that a daemon asks for with `want`, and retries until that succeeds.

    `head` and `config` always change together, and keep their last values while a load fails. `on_load` is called after
    each load, and also when the config turns out to be damaged.
    """

    def __init__(self, host: Host, on_load: Callable[[], None]) -> None:
        self._host = host
        self._on_load = on_load
        self._wanted: ConfigHead | None = None
        self._signal = Signal()
        self._damage = LogOnce(host, "config")
        self.head: ConfigHead | None = None  # This is the head that `config` was loaded for.
        self.config = Config()

    @property
    def current(self) -> bool:
        return self._wanted is None or self._wanted == self.head

    @property
    def usable(self) -> bool:
        """Whether `config` may be acted on: it is current, or a newer one is damaged and this is the last good one."""
        return self.current or (self.head is not None and bool(self._damage.text))

    def want(self, head: ConfigHead | None) -> None:
        """Asks for the config of this head. If the config is missing or damaged in the store, the last one is kept."""
        self._wanted = head
        self._signal.notify()

    async def run(self) -> None:
        while True:
            if self._wanted is None or self.current:
                await self._signal.wait()
            else:
                await self._load(self._wanted)

    async def _load(self, head: ConfigHead) -> None:
        try:
            self.config = await load_config(self._host, head)
        except StoreError:
            await asyncio.sleep(RETRY)
        except Damaged as error:
            text = f"config revision {head.revision} cannot be read from the store ({error}); run `hactl apply`"
            self._damage.note(text, Level.ERROR)
            self._on_load()
            await self._signal.until(lambda: self._wanted != head, RETRY_DAMAGED)
        else:
            self.head = head
            self._damage.clear()
            self._on_load()
