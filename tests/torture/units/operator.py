"""The planned work that an operator mixes in with the faults. Each method returns something false if it did nothing."""

from itertools import cycle

from tests.torture.outages import Kind as Cause

MOVABLE = ["web", "web", "flag", "forker", "job", "proxy-ip", "guest", "guest", "kv/primary"]


class Operator:
    def __init__(self, effects, holder):
        self.effects, self.rack, self._holder = effects, effects.rack, holder
        self._turns = cycle(self.rack.hosts)

    def move(self, blow, host):
        return self.begin_move(blow, host, blow.pick(MOVABLE))

    def begin_move(self, blow, host, name):
        source = self._holder(blow, name)
        others = [self.rack[node] for node in blow.hosts if self.rack[node] is not source]
        targets = list(filter(self.effects.fit, others))
        if not source or not targets or self.effects.held(name, "move") or self.effects.held(None, "arming"):
            return None
        command = self._hactl(host, f"move {name} {targets[0]}")
        causes = [self.effects.cause(Cause.ASKED, [], [name])] if name != "guest" else []  # A guest must not stop.
        self.effects.last(command=command, causes=causes, holds=[(name, "move")])
        return source, targets[0]

    def maintenance(self, blow, host):
        if self.effects.held(None, "maintenance"):
            return False
        node = self.rack[blow.pick(blow.hosts)]
        on, off = f"node maintenance {node} on --force", f"node maintenance {node} off"
        return self._for_a_while(blow, host, on, off, "maintenance", self.effects.cause(Cause.DRAIN, [node]))

    def disarm(self, blow, host):
        if self.effects.held(None, "arming"):
            return False
        return self._for_a_while(blow, host, "disarm", "arm", "arming", self.effects.cause(Cause.PAUSED, []))

    def _for_a_while(self, blow, host, do, undo, part, cause):
        """A command may fall into an outage, so the one that takes the other back is given until it is accepted."""

        def take_back(last=None):
            if last and last.returncode == 0:
                return None
            at = next(self._turns)
            command = self._hactl(at, f"{undo} --no-wait", 3) if self.effects.usable(at) else None
            return self.effects.last(0.3, command=command, undo=lambda: take_back(command), holds=[(None, part)])

        command = self._hactl(host, do)
        return self.effects.last(blow.seconds, command=command, undo=take_back, causes=[cause], holds=[(None, part)])

    def _hactl(self, host, words, seconds=6):
        if self.effects.held(host, "shutdown"):  # It may have unmounted the checkout.
            host = next((each for each in self.rack.hosts if self.effects.fit(each)), host)
        return self.effects.run(host, f"hactl {words} --timeout={seconds}s")
