"""This node's labels, from which it knows what the rules keep off it."""

from collections.abc import Callable

from hacore.config.model import NodeAffinity
from hacore.host.seams import Host
from hacore.records.attributes import Scope, Table
from hacore.store.mirror import Changes, Mirror
from hacore.waiting import first
from halrm.cluster_view import ClusterView


class OwnLabels:
    """Follows the node's attributes, but only once a strict rule has a selector."""

    def __init__(self, host: Host, view: ClusterView, boot: str, on_change: Callable[[], None]) -> None:
        self._host = host
        self._view = view
        self._boot = boot
        self._on_change = on_change
        self._keys = [Table(scope, host.config.name).key for scope in (Scope.NODE, Scope.BOOT)]

    def get(self) -> dict[str, str]:
        state, node = self._view.state, self._host.config.name
        lasting, passing = state.node_attributes.get(node), state.boot_attributes.get(node)
        values = (lasting.values if lasting else {}) | (
            passing.values if passing and passing.owner == self._boot else {}
        )
        entry = state.config.nodes.get(node)
        return {name: each.value for name, each in values.items()} | (entry.labels if entry else {})

    async def run(self) -> None:
        await self._view.changed.until(self._matter)
        await first(*map(self._follow, self._keys))

    def _matter(self) -> bool:
        rules = self._view.state.config.rules.values()
        return any(isinstance(rule, NodeAffinity) and rule.strict and rule.selector for rule in rules)

    async def _follow(self, key: str) -> None:
        def take(_: Changes) -> None:
            before = self.get()
            self._view.state.apply(key, mirror.entries.get(key))
            if self.get() != before:
                self._on_change()

        mirror = Mirror(self._host.store, key, take)
        await mirror.run()
