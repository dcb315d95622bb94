"""How the resources of one node share a limited time to stop in. Pure.

They stop in chains: each waits for its followers, those that name it in `requires`, `after` or `beside`.
"""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from hacore.config.model import Ip, Ocf, Resource, Role
from hacore.config.replicas import configured_name, node_of_replica

CLEAN_PART = 0.9  # of stop_grace, so that force has begun when the watchdog's deadline comes
# systemd forces a shutdown after 30 minutes, whatever a unit asks for. The rest is for force, and for other units.
SHUTDOWN_LIMIT = 27 * 60.0
LEAST_DRAIN = 2 * 60.0  # or one long stop_timeout would keep everything else from being moved
BETWEEN_STOPS = 5.0  # in a shutdown, for force and for ending a migration
_ADDRESS_TIME = 0.05


class Chains:
    def __init__(self, resources: Iterable[Resource]) -> None:
        self.resources = {resource.name: resource for resource in resources}
        self.followers: dict[str, list[str]] = {name: [] for name in self.resources}
        here = {configured_name(name): name for name in self.resources if node_of_replica(name)}
        for name, resource in self.resources.items():
            for other in dict.fromkeys(
                here.get(each, each) for each in resource.requires + resource.after + resource.beside
            ):
                if other in self.followers:
                    self.followers[other].append(name)
        self.order = _followers_first(self.followers)
        # Of the chains that wait for each resource: the longest time that one may take, and the most stops in one.
        self._time_behind = dict.fromkeys(self.resources, 0.0)
        self._stops_behind = dict.fromkeys(self.resources, 0)
        for name in reversed(self.order):
            resource = self.resources[name]
            time = self._time_behind[name] + _time_of(resource)
            stops = self._stops_behind[name] + (not isinstance(resource.run, Ip))
            for follower in self.followers[name]:
                self._time_behind[follower] = max(self._time_behind[follower], time)
                self._stops_behind[follower] = max(self._stops_behind[follower], stops)

    def share(self, name: str, left: float) -> float:
        """The time for a clean stop whose turn has come: all that those behind it can spare, or else an equal part."""
        spare, equal = left - self._time_behind[name], left / (1 + self._stops_behind[name])
        return max(0.0, min(self.resources[name].stop_timeout, max(spare, equal)))

    def least_shares(self, time: float) -> dict[str, float]:
        """What each gets if all before it take the whole of theirs."""
        shares, ends = {}, dict[str, float]()
        for name in self.order:
            turn = max((ends[follower] for follower in self.followers[name]), default=0.0)
            shares[name] = self.share(name, time - turn)
            ends[name] = turn + min(shares[name], _time_of(self.resources[name]))
        return shares

    def shutdown_time(self, name: str) -> float:
        """What this resource and those that wait for it need, for each to have its whole `stop_timeout`."""
        stops = 1 + self._stops_behind[name]
        return _time_of(self.resources[name]) + self._time_behind[name] + stops * BETWEEN_STOPS

    def drain_time(self, shutdown_timeout: float) -> float:
        """How long a leaving node may wait for the manager, and still stop all of these by itself afterwards."""
        needed = max(map(self.shutdown_time, self.resources), default=0.0)
        return min(shutdown_timeout, max(SHUTDOWN_LIMIT - needed, LEAST_DRAIN))


def can_be_forced(resource: Resource) -> bool:
    run = resource.run.service if isinstance(resource.run, Role) else resource.run
    return resource.force and not isinstance(run, Ocf)


def _time_of(resource: Resource) -> float:
    """An address is gone at once, whatever its `stop_timeout` allows."""
    return _ADDRESS_TIME if isinstance(resource.run, Ip) else resource.stop_timeout


def _followers_first(followers: dict[str, list[str]]) -> list[str]:
    """Breaks any cycle: a node's orders may come from different revisions of the config."""
    while True:
        try:
            return list(TopologicalSorter(followers).static_order())
        except CycleError as error:
            follower, name = error.args[1][:2]
            followers[name].remove(follower)
