"""Which hosts are up, and whose packets reach whom."""

from collections.abc import Callable, Sequence


class SimNetwork:
    """The links between the hosts, each of which can be cut in one direction. Every change calls `on_change`."""

    def __init__(self, hosts: Sequence[str]) -> None:
        self.hosts = tuple(hosts)
        self.up: set[str] = set()
        self.on_change: Callable[[], None] = lambda: None
        self._unplugged: set[str] = set()
        self._cut: set[tuple[str, str]] = set()

    def set_up(self, host: str, up: bool) -> None:
        (self.up.add if up else self.up.discard)(host)
        self.on_change()

    def plug(self, host: str, plugged: bool) -> None:
        (self._unplugged.discard if plugged else self._unplugged.add)(host)
        self.on_change()

    def link(self, first: str, second: str, *, there: bool, back: bool) -> None:
        for pair, passes in (((first, second), there), ((second, first), back)):
            (self._cut.discard if passes else self._cut.add)(pair)
        self.on_change()

    def heal(self) -> None:
        self._unplugged.clear()
        self._cut.clear()
        self.on_change()

    def plugged(self, host: str) -> bool:
        return host not in self._unplugged

    def carries(self, sender: str, receiver: str) -> bool:
        if sender not in self.up or receiver not in self.up:
            return False
        return sender == receiver or (
            sender not in self._unplugged and receiver not in self._unplugged and (sender, receiver) not in self._cut
        )

    def joins(self, first: str, second: str) -> bool:
        return self.carries(first, second) and self.carries(second, first)
