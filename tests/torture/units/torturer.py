"""Lands blows on the rack, aims some into moves, and counts those that landed."""

import time
from collections import Counter

from tests.torture.units.effects import Effects
from tests.torture.units.host_blows import HostBlows
from tests.torture.units.operator import Operator
from tests.torture.units.service_blows import ServiceBlows
from tests.torture.units.stream import PLANNED, Kind

AIM_TIME = 4.0


class Torturer:
    def __init__(self, rack, watch):
        self.rack, self.watch = rack, watch
        self.landed, self.hits = Counter(), Counter()
        self.effects = Effects(rack)
        services = ServiceBlows(self.effects, watch)
        self._operator = Operator(self.effects, services.holder)
        self._hands = HostBlows(self.effects), services, self._operator, self

    @property
    def faults(self):
        return sum(count for kind, count in self.landed.items() if kind not in PLANNED)

    def land(self, blow):
        """False if it missed: its target is off, or is in the hands of another blow."""
        if landed := self._strike(blow.kind, blow, self.rack[blow.hosts[0]]):
            self.landed[blow.kind] += 1
        return landed

    def _strike(self, kind, blow, host, **aim):
        name = kind.name.lower()
        [strike] = [getattr(hand, name) for hand in self._hands if hasattr(hand, name)]
        if name.startswith("at_"):  # It takes its time, and a watchdog must not wait for that.
            return self.effects.usable(host) and strike(blow, host)
        with host.lock:
            return self.effects.usable(host) and bool(strike(blow, host, **aim))

    def at_migration(self, blow, host):
        return self._aim(blow, host, "guest", lambda _: self.watch.where("incoming"))

    def at_promotion(self, blow, host):
        return self._aim(blow, host, "kv/primary", lambda source: source not in self.watch.where("kv/primary"))

    def at_move(self, blow, host):
        name = blow.pick(["web", "flag", "flag", "forker", "forker"])
        first = "web-ip" if name == "web" else name
        return self._aim(blow, host, name, lambda source: source not in self.watch.where(first))

    def _aim(self, blow, host, name, has_begun):
        if not (ends := self._operator.begin_move(blow, host, name)):
            return False
        self.effects.wait(AIM_TIME, lambda: has_begun(ends[0]) or not self.effects.held(name, "move"))
        if has_begun(ends[0]) and self.effects.held(name, "move"):
            time.sleep(blow.pick([0, 0, 0.03, 0.1, 0.2, 0.5 * (blow.kind is Kind.AT_MOVE)]))
            if self._strike(blow.weapon, blow, ends[blow.pick([0, 1])], name=name):
                self.hits[blow.kind, blow.weapon] += 1
                return True
        self.landed[Kind.MOVE] += 1
        return False
