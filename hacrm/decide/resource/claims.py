"""Which resources are one service under two names, so that the new name waits until the old one has stopped.

An address, a unit or a domain is one thing whatever it is called, and always has one holder. A command or an OCF agent
is not: two resources may run the same one side by side. It is held only by a copy whose definition has left the config,
and only against a first start.
"""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from hacore.cluster.catalog import Catalog, address_claim, claim_of, digest_of, is_link_local
from hacore.config.model import Ip, Ocf, Process, Resource
from hacore.config.replicas import are_siblings
from hacrm.decide.draft import Draft

_ADDRESS_AGENTS = ("heartbeat:IPaddr", "heartbeat:IPaddr2", "heartbeat:IPv6addr")

_Claim = tuple[object, ...]


class Rival(NamedTuple):
    name: str
    why: str  # These words follow "NAME has to stop first: ".


class Claims:
    """An index of what each resource's orders hold. It only saves work, and can be rebuilt from the orders."""

    def __init__(self) -> None:
        self._holders: dict[_Claim, dict[str, None]] = {}
        self.held: dict[str, set[_Claim]] = {}  # Each resource holds these claims.
        self._catalog: Catalog | None = None
        self._candidates: dict[_Claim, list[Resource]] = {}  # These may want each claim, by that catalog.

    def note(self, draft: Draft, name: str) -> None:
        if not (draft.orders(name) or name in self.held):
            return
        held = {claim for order in draft.orders(name).values() for claim in _held_by(draft, order.resource)}
        before = self.held.pop(name, set())
        for claim in before - held:
            del self._holders[claim][name]
            if not self._holders[claim]:
                del self._holders[claim]
        for claim in held - before:
            self._holders.setdefault(claim, {})[name] = None
        if held:
            self.held[name] = held

    def rival_of(self, draft: Draft, resource: Resource) -> Rival | None:
        """Returns another resource that may still be running this one's service."""
        for claim, why in _wanted_by(draft, resource) if self._holders else ():
            if rivals := [name for name in self._holders.get(claim, ()) if _excludes(claim, name, resource.name)]:
                # One that is on its way out is named first, since the others may be waiting for it too.
                first = min(rivals, key=lambda name: (_runs_on(draft, name), name))
                return Rival(first, why.format(first))
        return None

    def rivals_of(self, draft: Draft, resource: Resource) -> Iterator[str]:
        for claim, _ in _wanted_by(draft, resource):
            yield from (name for name in self._holders.get(claim, ()) if _excludes(claim, name, resource.name))

    def successors(self, draft: Draft, name: str) -> list[Resource]:
        """Returns the resources in the config that wait for this one, which has left it."""
        if self._catalog is not draft.catalog:
            self._catalog, self._candidates = draft.catalog, {}
            for resource in draft.catalog.resources.values():
                for claim in _all_claims(resource):
                    self._candidates.setdefault(claim, []).append(resource)
        waiting = {
            resource.name: resource
            for claim in self.held.get(name, ())
            for resource in self._candidates.get(claim, ())
            if _excludes(claim, name, resource.name) and claim in dict(_wanted_by(draft, resource))
        }
        return [waiting[each] for each in sorted(waiting)]


def _runs_on(draft: Draft, name: str) -> bool:
    return draft.resource(name) is not None and draft.main(name) is not None and not draft.record(name).stop.due


def _excludes(claim: _Claim, holder: str, name: str) -> bool:
    """The instances of one group are meant to run the same command side by side, also while the group changes."""
    if are_siblings(holder, name):
        return False
    (group, *ours), (other_group, *theirs) = name.split("/"), holder.split("/")
    siblings = bool(ours and theirs) and group == other_group and ours[0] != theirs[0]
    return holder != name and (claim[0] == "exclusive" or not siblings)


def _wanted_by(draft: Draft, resource: Resource) -> Iterator[tuple[_Claim, str]]:
    """Yields each claim that a start needs, with the reason to wait for it. There, {} stands for the holder."""
    if claim := _exclusive(resource):
        yield claim, "it has the same address, unit or domain"
    run, record = resource.run, draft.record(resource.name)
    if claim := _across_links(resource):
        yield claim, "it has the same address, perhaps on the same link"
    if (address := _on_one_link(resource)) and record.placement.last is None:
        yield ("given up", address), "it may be the same address under its old name, and its link's old name"
    if not isinstance(run, (Process, Ocf)):
        return
    if record.placement.last is None or digest_of(resource) not in (record.probes.probed, record.probes.earlier):
        yield _same(run), f"it runs the same {'command' if isinstance(run, Process) else 'agent and params'}"
    for claim in _similar(run) if record.placement.last is None else ():
        yield claim, "it may be the same service under its old name; if not, run `hactl forget {}`"


def _all_claims(resource: Resource) -> Iterator[_Claim]:
    if claim := _exclusive(resource):
        yield claim
    if claim := _across_links(resource):
        yield claim
    if isinstance(resource.run, Process | Ocf):
        yield _same(resource.run)
        yield from _similar(resource.run)


def _held_by(draft: Draft, copy: Resource) -> Iterator[_Claim]:
    if claim := _exclusive(copy):
        yield claim
    if address := _on_one_link(copy):
        yield "exclusive", address, "on some link"
        if draft.resource(copy.name) is None and not draft.is_left_running(copy.name):
            yield "given up", address
    if not isinstance(copy.run, (Process, Ocf)):
        return
    present = draft.resource(copy.name)
    removed = present is None or present.is_leaving
    if removed or (present is not None and present.run != copy.run):
        yield _same(copy.run)
    scaled_away = present is not None and copy.name.partition("/")[0] in draft.state.config.groups
    if removed and not scaled_away and not draft.record(copy.name).lifetime.forgotten:
        yield from _similar(copy.run)


def _exclusive(resource: Resource) -> _Claim | None:
    run = resource.run
    if isinstance(run, Ocf) and run.agent in _ADDRESS_AGENTS:
        address = run.params.get("ip") or run.params.get("ipv6addr")
        return ("exclusive", f"address {address.lower()}") if address else None
    claim = claim_of(resource)
    return ("exclusive", claim) if claim else None


def _on_one_link(resource: Resource) -> str | None:
    """Returns the claim of a link-local address without its link, if the resource has it on only one."""
    run = resource.run
    scoped = isinstance(run, Ip) and run.interface and is_link_local(run.address)
    return address_claim(run.address, None) if isinstance(run, Ip) and scoped else None


def _across_links(resource: Resource) -> _Claim | None:
    """An OCF agent may have a link-local address on any link, so it and an `ip` with it wait for each other."""
    if address := _on_one_link(resource):
        return "exclusive", address
    claim = _exclusive(resource) if isinstance(resource.run, Ocf) else None
    return (*claim, "on some link") if claim else None


def _same(run: Process | Ocf) -> _Claim:
    if isinstance(run, Process):
        return "command", run.command
    return "agent", run.agent, frozenset(run.params.items())


def _similar(run: Process | Ocf) -> list[_Claim]:
    """A rename may come with an edit. Then the words before the first option, or any one parameter, are the same."""
    if isinstance(run, Process):
        return [("program", *takewhile(lambda word: not word.startswith("-"), run.command))]
    return [("parameter", run.agent, *each) for each in sorted(run.params.items())]
