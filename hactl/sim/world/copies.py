"""What really runs where. The invariant is checked here, at every start and migration.

It judges the product, so it shares none of its code: only the config's classes, which are plain data.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from ipaddress import ip_interface

from msgspec.structs import replace

from hacore.config.model import Ip, Ocf, Postgres, Process, Resource, Role, Service, SystemdUnit, Vm, Wanted
from hactl.sim.history import Fault, HappeningKind, RunHistory, Voice
from hactl.sim.scenario.names import host_in, stem_of


def thing_of(resource: Resource) -> str:
    """Returns what a host would call the resource. Two that name one address, unit or domain are the same thing."""
    match resource.run:
        case Ip(address=address, interface=link):
            ip = ip_interface(address).ip
            return f"address {ip} on {link}" if link and ip.is_link_local else f"address {ip}"
        case SystemdUnit(unit=unit):
            return f"unit {unit}"
        case Vm(domain=domain):
            return f"domain {domain}"
        case Postgres(cluster=cluster, data_dir=data_dir):
            return f"PostgreSQL {cluster or data_dir}"
        case Role(service=service):
            return f"role of {thing_of(replace(resource, name=stem_of(resource.name), run=service))}"
    return f"{type(resource.run).__name__} {resource.name}"


def replica_for(role: Resource, host: str) -> Resource:
    assert isinstance(role.run, Role)
    return replace(role, name=f"{stem_of(role.name)}@{host}", run=role.run.service, exclusive=False)


def role_for(replica: Resource) -> Resource:
    assert isinstance(replica.run, Service)
    return replace(replica, name=f"{stem_of(replica.name)}/primary", run=Role(replica.run), exclusive=True)


def service_of(resource: Resource) -> object:
    return resource.run.service if isinstance(resource.run, Role) else resource.run


def _work_of(resource: Resource) -> str:
    """Returns what the resource does. Unlike one thing, the same work may be meant to run twice side by side."""
    match resource.run:
        case Process(command=command):
            return f"command {list(command)}"
        case Ocf(agent=agent, params=params):
            return f"agent {agent} {dict(sorted(params.items()))}"
        case Role(service=service):
            return f"role of {_work_of(replace(resource, run=service))}"
    return thing_of(resource)


@dataclass(eq=False)
class RunningCopy:
    """A resource that really runs on a host. Each start makes a new one, so copies are compared by identity."""

    resource: Resource
    host: str
    by_hand: bool = False  # It was started by hand, and the cluster has not adopted it yet.
    hung: bool = False  # It runs, but fails its health check.
    waiters: list[asyncio.Future[None]] = field(default_factory=list)  # These futures wait for it to end.
    remembered: bool = False  # It is a role that a replica took by itself as it started. No client knows of it.
    harmless: bool = field(init=False)  # It was allowed a second copy, and no promise has covered it since.

    def __post_init__(self) -> None:
        self.harmless = not self.resource.exclusive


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
        self._not_meant: defaultdict[str, set[str]] = defaultdict(set)  # These names do work that is not theirs there.
        self._configs = 0  # So many configs have been seen.
        # For work and a name, these are the first and the last of the configs in a row that gave it that work.
        self._given: dict[tuple[str, str], tuple[int, int]] = {}
        self.any_uncovered = False  # Some copy was started by hand, or was harmless.
        self.on_come: Callable[[RunningCopy], None] = lambda _: None
        self.on_go: Callable[[RunningCopy], None] = lambda _: None

    def find(self, host: str, resource: Resource) -> RunningCopy | None:
        return self._by_host[host].get(thing_of(resource))

    def on(self, host: str) -> list[RunningCopy]:
        return list(self._by_host[host].values())

    def of(self, name: str) -> list[RunningCopy]:
        return list(self._by_name.get(name, ()))

    def named(self, written: str) -> list[RunningCopy]:
        """Works like `of`, but takes the name of a replicated resource for all of its replicas."""
        return self.of(written) + [copy for host in self._by_host for copy in self.of(f"{written}@{host}")]

    def role_on(self, copy: RunningCopy) -> RunningCopy | None:
        """Returns the role, if the copy is a replica that holds it."""
        return self.find(copy.host, role_for(copy.resource)) if host_in(copy.resource.name) else None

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
            self.follow_config()
        names.add(copy.resource.name)
        self.any_uncovered |= copy.by_hand or copy.harmless
        self.on_come(copy)

    def start(self, copy: RunningCopy) -> None:
        name = copy.resource.name
        text = f"{name} is started by hand" if copy.by_hand else f"{name} starts"
        if copy.remembered:
            text = f"{stem_of(name)}@{copy.host} believes that it is still the primary"
        self._history.happened(HappeningKind.START, copy.host, text, name, by_hand=copy.by_hand)
        self.check(copy)
        self.place(copy)

    def stop(self, copy: RunningCopy, how: str = "stops") -> None:
        if self.runs(copy):
            self._take_away(copy)
            self._history.happened(HappeningKind.STOP, copy.host, f"{copy.resource.name} {how}", copy.resource.name)
            if role := self.role_on(copy):
                self.stop(role, "ends with its replica")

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
        self.on_go(copy)
        self._by_name[copy.resource.name].remove(copy)
        self._by_name[resource.name].append(copy)
        self._unindex_work(copy)
        copy.resource = resource
        self._index_work(copy)
        self.on_come(copy)

    def adopt(self, copy: RunningCopy) -> None:
        """Makes the cluster responsible for a copy that no promise covered, if that is the only one."""
        if not self._rivals(copy):
            copy.by_hand = copy.harmless = False

    def check(self, copy: RunningCopy, verb: str = "runs") -> None:
        for rival in self._rivals(copy):
            if copy.harmless or rival.harmless or copy.remembered or rival.remembered:
                continue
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
        if len(doing) > (resource.name in doing) and isinstance(service_of(resource), Process | Ocf):
            names = [] if resource.name in self._has_run[work] else self._old_names(resource.name, work)
        else:
            names = list(doing)
        alike = [other for name in names if not _are_kin(name, resource.name) for other in doing[name]]
        return [other for other in self._by_name[resource.name] if other is not copy] + alike

    def _old_names(self, name: str, work: str) -> list[str]:
        """Returns the names that still do work that the config has passed on. A group's instances share theirs."""
        self.follow_config()
        group, _, instance = name.rpartition("/")[0].partition("/")
        since, until = self._given.get((work, name), (0, 0))
        return [
            other
            for other in sorted(self._not_meant[work])
            if not other.startswith(f"{group}/") or other.startswith(f"{group}/{instance}/")
            # Nothing was passed on if a config gave the work to both.
            if until < self._configs or self._given.get((work, other), (0, 0))[1] < since
        ]

    def follow_config(self) -> None:
        """Takes in the present config. It has to be called for each one that is committed."""
        if (defined := self._defined()) is self._config_seen:
            return
        self._config_seen, self._meant_to_do = defined, defaultdict(set)
        self._configs += 1
        for name, resource in defined.items():
            self._meant_to_do[work := _work_of(resource)].add(name)
            if resource.state is Wanted.STARTED and not resource.is_leaving:
                since, until = self._given.get((work, name), (0, -1))
                self._given[work, name] = since if until == self._configs - 1 else self._configs, self._configs
        for work, doing in self._by_work.items():
            self._not_meant[work] = doing.keys() - self._meant_to_do[work]
        for names in self._has_run.values():
            # A name that has left the config is new if it comes back.
            names.difference_update([name for name in names if name not in defined])

    def _index_work(self, copy: RunningCopy) -> None:
        work, name = _work_of(copy.resource), copy.resource.name
        self._by_work[work].setdefault(name, []).append(copy)
        if name not in self._meant_to_do[work]:
            self._not_meant[work].add(name)

    def _unindex_work(self, copy: RunningCopy) -> None:
        work, name = _work_of(copy.resource), copy.resource.name
        doing = self._by_work[work]
        doing[name].remove(copy)
        if not doing[name]:
            del doing[name]
            self._not_meant[work].discard(name)

    def _take_away(self, copy: RunningCopy) -> None:
        thing = thing_of(copy.resource)
        del self._by_host[copy.host][thing]
        self._by_name[copy.resource.name].remove(copy)
        self._unindex_work(copy)
        for waiter in copy.waiters:
            if not waiter.done():
                waiter.set_result(None)
        self.on_go(copy)


def _are_kin(name: str, other: str) -> bool:
    """Whether the two are one resource, or replicas of one, which are meant to run side by side."""
    return name == other or (None not in (host_in(name), host_in(other)) and stem_of(name) == stem_of(other))
