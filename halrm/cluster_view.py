"""What every node follows: the cluster's identity, its config and the manager's directive."""

import asyncio
from contextlib import suppress

from hacore.cluster.state import State
from hacore.config.distribution.apply import offer_at_start
from hacore.config.distribution.follower import ConfigFollower
from hacore.config.distribution.sync import follow
from hacore.config.model import Settings
from hacore.host.seams import Host
from hacore.local import membership
from hacore.records import keys
from hacore.records.codec import Damaged
from hacore.store.base import StoreError
from hacore.store.mirror import Changes, Mirror
from hacore.waiting import Signal, first

RETRY = 1.0


class ClusterView:
    """This node's copy of the shared part of the store, and of the committed config.

    It also keeps this host's config files in step with the store. It outlives epochs, and may lag behind the store.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        self._mirror = Mirror(host.store, keys.SHARED, self._on_change)
        self._follower = ConfigFollower(host, self._on_config)
        self.state = State(format=host.format, only_node=host.config.name)
        self.changed = Signal()

    @property
    def ready(self) -> bool:
        """Tells whether the view has loaded, with a catalog that is at least as new as the directive."""
        return self._readable and self._follower.usable

    @property
    def _readable(self) -> bool:
        return self._mirror.loaded and not self._host.format.too_new

    @property
    def settings(self) -> Settings:
        return self.state.config.cluster

    async def run(self) -> None:
        await first(self._mirror.run(), self._follower.run(), self._keep_files())

    def _on_change(self, changes: Changes) -> None:
        for key, entry in changes:
            self.state.apply(key, entry)
        self._follower.want(self.state.head)
        self.changed.notify()

    def _on_config(self) -> None:
        self.state.use_config(self._follower.head, self._follower.config)
        self.changed.notify()

    async def _keep_files(self) -> None:
        offered, followed = False, None
        while True:
            await self.changed.until(lambda: self._readable)
            head = self.state.head
            try:
                if not offered and head is None and await self._is_of_another_cluster():
                    await asyncio.sleep(RETRY)
                elif not offered:
                    await offer_at_start(self._host, self._follower.config)
                    offered = True
                elif head is not None and head != followed:
                    await follow(self._host, head)
                    followed = head
                elif head is None and followed is not None:
                    offered, followed = False, None  # The store was wiped.
                else:
                    await self.changed.wait()
            except StoreError:
                await asyncio.sleep(RETRY)

    async def _is_of_another_cluster(self) -> bool:
        """Tells whether the store holds a cluster other than the one that this host remembers.

        A store that a new host has founded must not get this host's resources, because they may be running where that
        cluster cannot see them.
        """
        host, found = self._host, self.state.identity
        with suppress(OSError, Damaged):
            known = await host.machine.offload(lambda: membership.load(host))
            return bool(found and known and known.identity and not found.continues(known.identity))
        return False
