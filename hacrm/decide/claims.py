"""Which resources are one service under two names, so that the new name waits until the old one has stopped.

An address, a unit or a domain is one thing whatever it is called, and always has one holder. A command or an OCF agent
is not: two resources may run the same one side by side. It is held only by a copy whose definition has left the config,
and only against a first start.
"""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from hacore.catalog import claim_of, digest_of
from hacore.config.model import Ocf, Process, Resource
from hacrm.decide.draft import Draft

_ADDRESS_AGENTS = ("heartbeat:IPaddr", "heartbeat:IPaddr2", "heartbeat:IPv6addr")

_Claim = tuple[object, ...]


class Rival(NamedTuple):
    name: str
    why: str  # it follows "NAME has to stop first: "


class Claims:
    """An index of what each resource's orders hold. It only saves work, and can be rebuilt from the orders."""

    def __init__(self) -> None:
        self._holders: dict[_Claim, dict[str, None]] = {}
        self.held: dict[str, set[_Claim]] = {}  # by resource

    def note(self, draft: Draft, name: str) -> None:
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
        """Another resource that may still be running this one's service."""
        if not self._holders:
            return None
        if (claim := _exclusive(resource)) and (name := self._other_holder(claim, resource)):
            return Rival(name, "it has the same address, unit or domain")
        if not isinstance(resource.run, Process | Ocf):
            return None
        record = draft.record(resource.name)
        first_start = record.last is None or record.probed != digest_of(resource)
        if first_start and (name := self._other_holder(_same(resource.run), resource, spare_group=True)):
            return Rival(
                name, f"it runs the same {'command' if isinstance(resource.run, Process) else 'agent and params'}"
            )
        for claim in _similar(resource.run) if record.last is None else ():
            if name := self._other_holder(claim, resource, spare_group=True):
                return Rival(name, f"it may be the same service under its old name; if not, run `hactl forget {name}`")
        return None

    def _other_holder(self, claim: _Claim, resource: Resource, *, spare_group: bool = False) -> str | None:
        """The instances of one group are meant to run side by side, also while the group shrinks or changes."""
        own = resource.name.partition("/")[0] + "/" if spare_group else None
        holders = self._holders.get(claim, ())
        return min(
            (name for name in holders if name != resource.name and not (own and name.startswith(own))), default=None
        )


def _held_by(draft: Draft, copy: Resource) -> Iterator[_Claim]:
    if claim := _exclusive(copy):
        yield claim
    if not isinstance(copy.run, Process | Ocf):
        return
    present = draft.resource(copy.name)
    removed = present is None or present.state_revision < 0
    if removed or (present is not None and present.run != copy.run):
        yield _same(copy.run)
    group_stays = copy.name.partition("/")[0] in draft.state.config.groups
    if removed and not group_stays and not draft.record(copy.name).forgotten:
        yield from _similar(copy.run)


def _exclusive(resource: Resource) -> _Claim | None:
    run = resource.run
    if isinstance(run, Ocf) and run.agent in _ADDRESS_AGENTS:
        address = run.params.get("ip") or run.params.get("ipv6addr")
        return (f"address {address.lower()}",) if address else None
    claim = claim_of(resource)
    return (claim,) if claim else None


def _same(run: Process | Ocf) -> _Claim:
    if isinstance(run, Process):
        return "command", run.command
    return "agent", run.agent, frozenset(run.params.items())


def _similar(run: Process | Ocf) -> list[_Claim]:
    """A rename may come with an edit. Then the words before the first option, or any one parameter, are the same."""
    if isinstance(run, Process):
        return [("program", *takewhile(lambda word: not word.startswith("-"), run.command))]
    return [("parameter", run.agent, *each) for each in sorted(run.params.items())]
