"""Keeps the numbers that others publish over MQTT for autoscaling."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from math import isfinite

from hacore.config.model import Config

LONGEST_PAYLOAD = 64
MOST_NAMES = 1000  # beyond those that the config names


class Flaw(StrEnum):
    NOT_A_NUMBER = "not_a_number"
    TOO_LONG = "too_long"
    TOO_MANY_NAMES = "too_many_names"


class Published:
    """Holds the latest number under each name. Only the monitoring thread writes it, and readers get a copy."""

    def __init__(self, config: Callable[[], Config]) -> None:
        self._config = config
        self._values: dict[str, float] = {}
        self.dropped = dict.fromkeys(Flaw, 0)

    def values(self) -> Mapping[str, float]:
        return self._values.copy()

    def take(self, name: str, payload: bytes) -> None:
        """An empty payload, which is how a retained message is taken back, withdraws the number."""
        if not payload:
            self._values.pop(name, None)
        elif len(payload) > LONGEST_PAYLOAD:
            self.dropped[Flaw.TOO_LONG] += 1
        elif (value := _number(payload)) is None:
            self.dropped[Flaw.NOT_A_NUMBER] += 1
        elif name in self._values or len(self._values) < MOST_NAMES or self._is_used(name):
            self._values[name] = value
        else:
            self.dropped[Flaw.TOO_MANY_NAMES] += 1

    def forget(self) -> None:
        """Drops every number, because without the broker nobody knows whether they still hold."""
        self._values = {}

    def _is_used(self, name: str) -> bool:
        return any(group.autoscale and group.autoscale.metric == name for group in self._config().groups.values())


def _number(payload: bytes) -> float | None:
    try:
        value = float(payload)
    except ValueError:
        return None
    return value if isfinite(value) else None
