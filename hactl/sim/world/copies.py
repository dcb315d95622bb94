"""What really runs where. The invariant is checked here, at every start and migration.

It judges the product, so it shares none of its code: only the config's classes, which are plain data.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from ipaddress import ip_interface

from hacore.config.model import Ip, Ocf, Process, Resource, SystemdUnit, Vm
from hactl.sim.history import Fault, HappeningKind, RunHistory, Voice


def thing_of(resource: Resource) -> str:
    """Returns what a host would call the resource. Two that name one address, unit or domain are the same thing."""
    match resource.run:
        case Ip(address=address):
            return f"address {ip_interface(address).ip}"
        case SystemdUnit(unit=unit):
            return f"unit {unit}"
        case Vm(domain=domain):
            return f"domain {domain}"
    return f"{type(resource.run).__name__} {resource.name}"


def _work_of(resource: Resource) -> str:
    """Returns what the resource does. Unlike one thing, the same work may be meant to run twice side by side."""
    match resource.run:
        case Process(command=command):
            return f"command {list(command)}"
        case Ocf(agent=agent, params=params):
            return f"agent {agent} {dict(sorted(params.items()))}"
    return thing_of(resource)


@dataclass(eq=False)
class RunningCopy:
    """A resource that really runs on a host. Each start makes a new one, so copies are compared by identity."""

    resource: Resource
    host: str
    by_hand: bool = False  # It was started by hand, and the cluster has not adopted it yet.
    hung: bool = False  # It runs, but fails its health check.
    waiters: list[asyncio.Future[None]] = field(default_factory=list)  # These futures wait for it to end.


class Copies:
    """Every running copy, indexed by host, name and work. The three indexes always hold the same copies."""

    def __init__(self, history: RunHistory, defined: Callable[[], Mapping[str, Resource]]) -> None:
        """`defined` gives the resources that the config has at the moment."""
        self._history = history
        self._defined = defined
        self._has_run: defaultdict[str, set[str]] = defaultdict(set)  # This maps work to the names that have done it.
        # The inner key is the result of `thing_of`.
        self._by_host: defaultdict[str, dict[str, RunningCopy]] = defaultdict(dict)
        self._by_name: defaultdict[str, list[RunningCopy]] = defaultdict(list)
        self._by_work: defaultdict[str, dict[str, list[RunningCopy]]] = defaultdict(dict)  # The inner key is a name.
        self._config_seen: Mapping[str, Resource] | None = None
        self._meant_to_do: defaultdict[str, set[str]] = defaultdict(set)  # This maps work to its names in that config.
        self.any_by_hand = False

    def find(self, host: str, resource: Resource) -> RunningCopy | None:
        return self._by_host[host].get(thing_of(resource))

    def on(self, host: str) -> list[RunningCopy]:
        return list(self._by_host[host].values())

    def of(self, name: str) -> list[RunningCopy]:
        return list(self._by_name.get(name, ()))

    def runs(self, copy: RunningCopy) -> bool:
        return self.find(copy.host, copy.resource) is copy

    def running(self) -> dict[str, list[str]]:
        return {name: sorted(copy.host for copy in copies) for name, copies in self._by_name.items() if copies}

    def place(self, copy: RunningCopy) -> None:
        """Adds a copy without an event, as for what runs before the daemons do."""
        thing = thing_of(copy.resource)
        self._by_host[copy.host][thing] = copy
        self._by_name[copy.resource.name].append(copy)
        self._index_work(copy)
        names = self._has_run[_work_of(copy.resource)]
        if names and copy.resource.name not in names:
            self._follow_config()
        names.add(copy.resource.name)
        self.any_by_hand |= copy.by_hand

    def start(self, copy: RunningCopy) -> None:
        name = copy.resource.name
        text = f"{name} is started by hand" if copy.by_hand else f"{name} starts"
        self._history.happened(HappeningKind.START, copy.host, text, name, by_hand=copy.by_hand)
        self.check(copy)
        self.place(copy)

    def stop(self, copy: RunningCopy, how: str = "stops") -> None:
        if self.runs(copy):
            self._take_away(copy)
            self._history.happened(HappeningKind.STOP, copy.host, f"{copy.resource.name} {how}", copy.resource.name)

    def migrate(self, copy: RunningCopy, target: str) -> None:
        self._take_away(copy)
        name, landed = copy.resource.name, RunningCopy(copy.resource, target, copy.by_hand, copy.hung)
        self._history.happened(
            HappeningKind.MIGRATE, target, f"{name} arrives live from {copy.host}", name, source=copy.host
        )
        self.check(landed)
        self.place(landed)

    def rename(self, copy: RunningCopy, resource: Resource) -> None:
        """The same thing is now managed under another name."""
        self._by_name[copy.resource.name].remove(copy)
        self._by_name[resource.name].append(copy)
        self._unindex_work(copy)
        copy.resource = resource
        self._index_work(copy)

    def adopt(self, copy: RunningCopy) -> None:
        """Makes the cluster responsible for a copy that was started by hand, if that is the only one."""
        if not self._rivals(copy):
            copy.by_hand = False

    def check(self, copy: RunningCopy, verb: str = "runs") -> None:
        for rival in self._rivals(copy):
            name, other = copy.resource.name, rival.resource.name
            if other == name:
                text = f"{name} {verb} on {copy.host} while it runs on {rival.host}"
            else:
                text = f"{name} {verb} on {copy.host} while {other} holds {_work_of(copy.resource)} on {rival.host}"
            if copy.by_hand or rival.by_hand:
                self._history.say(Voice.WARNING, copy.host, f"{text}. One was started by hand, so it is not counted.")
            else:
                self._history.fail(Fault.INVARIANT, f"The invariant is broken: {text}.", copy.host)

    def _rivals(self, copy: RunningCopy) -> list[RunningCopy]:
        resource, work = copy.resource, _work_of(copy.resource)
        doing = self._by_work[work]
        if len(doing) > (resource.name in doing) and isinstance(resource.run, Process | Ocf):
            names = [] if resource.name in self._has_run[work] else self._old_names(resource.name, work)
        else:
            names = list(doing)
        alike = [other for name in names if name != resource.name for other in doing[name]]
        return [other for other in self._by_name[resource.name] if other is not copy] + alike

    def _old_names(self, name: str, work: str) -> list[str]:
        """Returns the names that still do work that the config has passed on. A group's instances share theirs."""
        self._follow_config()
        group, _, instance = name.rpartition("/")[0].partition("/")
        return [
            other
            for other in sorted(self._by_work[work].keys() - self._meant_to_do[work])
            if not other.startswith(f"{group}/") or other.startswith(f"{group}/{instance}/")
        ]

    def _follow_config(self) -> None:
        if (defined := self._defined()) is self._config_seen:
            return
        self._config_seen, self._meant_to_do = defined, defaultdict(set)
        for name, resource in defined.items():
            self._meant_to_do[_work_of(resource)].add(name)
        for names in self._has_run.values():
            # A name that has left the config is new if it comes back.
            names.difference_update([name for name in names if name not in defined])

    def _index_work(self, copy: RunningCopy) -> None:
        self._by_work[_work_of(copy.resource)].setdefault(copy.resource.name, []).append(copy)

    def _unindex_work(self, copy: RunningCopy) -> None:
        doing, name = self._by_work[_work_of(copy.resource)], copy.resource.name
        doing[name].remove(copy)
        if not doing[name]:
            del doing[name]

    def _take_away(self, copy: RunningCopy) -> None:
        thing = thing_of(copy.resource)
        del self._by_host[copy.host][thing]
        self._by_name[copy.resource.name].remove(copy)
        self._unindex_work(copy)
        for waiter in copy.waiters:
            if not waiter.done():
                waiter.set_result(None)
