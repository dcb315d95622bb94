"""The planned work that an operator mixes in with the faults. Each method returns something false if it did nothing."""

from tests.torture.outages import Kind as Cause

MOVABLE = ["web", "web", "flag", "forker", "job", "proxy-ip", "guest", "guest", "kv/primary"]


class Operator:
    def __init__(self, effects, holder):
        self.effects, self.rack, self._holder = effects, effects.rack, holder

    def move(self, blow, host):
        return self.begin_move(blow, host, blow.pick(MOVABLE))

    def begin_move(self, blow, host, name):
        source = self._holder(blow, name)
        targets = [
            each for each in map(self.rack.__getitem__, blow.hosts) if each is not source and self.effects.fit(each)
        ]
        if not source or not targets or self.effects.held(name, "move") or self.effects.held(None, "arming"):
            return None
        command = self._hactl(host, f"move {name} {targets[0]}")
        self.effects.last(command=command, causes=[self.effects.cause(Cause.ASKED, [], [name])], holds=[(name, "move")])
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
            hosts = [
                each
                for each in self.rack.hosts
                if self.effects.usable(each) and not self.effects.held(each, "shutdown")
            ]
            command = (
                self._hactl(hosts[len(self.effects.notes) % len(hosts)], f"{undo} --no-wait", 3) if hosts else None
            )
            return self.effects.last(0.3, command=command, undo=lambda: take_back(command), holds=[(None, part)])

        command = self._hactl(host, do)
        return self.effects.last(blow.seconds, command=command, undo=take_back, causes=[cause], holds=[(None, part)])

    def _hactl(self, host, words, seconds=6):
        if self.effects.held(host, "shutdown"):  # It may have unmounted the checkout.
            host = next((each for each in self.rack.hosts if self.effects.fit(each)), host)
        return self.effects.run(host, f"hactl {words} --timeout={seconds}s")
