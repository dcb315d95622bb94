"""Works out how long this host waits before it fences the other. Both hosts apply it to the same orders."""

from collections.abc import Mapping
from contextlib import suppress

from hacore.config.model import Config, FenceDevice, Role
from hacore.local.two_hosts import Race
from hacore.records import keys
from hacore.records.cluster import Directive
from hacore.records.codec import Damaged, decode
from hacore.records.orders import Action, Order
from hacore.store.base import Entry

_RUNS = (Action.START, Action.ADOPT, Action.MIGRATE)


def race_of(own: str, other: str, config: Config, entries: Mapping[str, Entry]) -> Race:
    disarmed = False
    with suppress(KeyError, Damaged):
        disarmed = decode(entries[keys.DIRECTIVE].value, Directive).disarmed is not None
    wait = _delay(config, other)
    if (_weight(own, entries), other) < (_weight(other, entries), own):
        wait = max(wait, _delay(config, own)) + config.cluster.race_delay
    return Race(_devices(config, other), config.cluster.lock_timeout, wait, disarmed)


def _devices(config: Config, node: str) -> tuple[FenceDevice, ...]:
    return config.nodes[node].devices if node in config.nodes else ()


def _delay(config: Config, node: str) -> float:
    return max((device.delay for device in _devices(config, node)), default=0.0)


def _weight(node: str, entries: Mapping[str, Entry]) -> tuple[int, list[int]]:
    """Primary roles count first, then the highest priorities, and then how many resources there are."""
    running = []
    for key, entry in entries.items():
        if key.startswith(f"{keys.ORDERS}{node}/"):
            with suppress(Damaged):
                if (order := decode(entry.value, Order)).action in _RUNS and order.resource.exclusive:
                    running.append(order.resource)
    roles = sum(isinstance(resource.run, Role) for resource in running)
    return roles, sorted((resource.priority for resource in running), reverse=True)
