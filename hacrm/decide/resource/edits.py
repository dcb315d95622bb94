"""A changed definition replaces the running copy only once it may start. Until then the old copy runs on.

Every node but the old copy's probes the new definition first. That one does so after the stop, under a `watch` order.
"""

from collections.abc import Container, Mapping
from typing import NamedTuple

from hacore.config.model import Resource, Role, Wanted
from hacore.records.orders import Action, Status
from hacrm.decide.cluster.hold import holding_back
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.replicas.standings import replica_on
from hacrm.decide.replicas.turns import sibling_before
from hacrm.decide.resource.claims import Claims
from hacrm.decide.resource.dependencies import stuck_dependent
from hacrm.decide.resource.probes import is_probed, silent_nodes


def is_outdated(draft: Draft, resource: Resource) -> bool:
    """Whether the main copy runs under an earlier definition."""
    main = draft.main(resource.name)
    return main is not None and main.order.resource.run != resource.run


class Prospects(NamedTuple):
    """What the round knows of whether a new definition could start."""

    claims: Claims
    misplaced: Mapping[str, str]  # The solver leaves each of these where it could not start again.
    spare: Container[str] = ()  # These replicas are not to run.

    def edit_waits(self, draft: Draft, resource: Resource, main: Copy) -> bool:
        name = resource.name
        if draft.placement(name).target != main.node or not _works(main) or _found_elsewhere(draft, resource):
            return False
        if self.claims.rival_of(draft, resource) is not None:
            overdue = draft.overdue and not draft.record(name).stop.due
            return bool(overdue or holding_back(draft) or silent_nodes(draft)) or not self._only_swaps(draft, resource)
        if waits_for_a_replica(draft, resource, main):
            return True
        unsure = main.status is Status.UNKNOWN or not draft.reachable(main) or wavers(draft, main)
        return unsure or not is_probed(draft, resource) or bool(holding_back(draft)) or name in self.misplaced

    def _only_swaps(self, draft: Draft, resource: Resource) -> bool:
        """Whether all that it waits for wait for it in turn, which would last for ever. Any other rival goes first."""
        waiters: dict[str, list[str]] = {resource.name: []}
        for each in (queue := [resource]):
            for rival in self.claims.rivals_of(draft, each):
                if rival not in waiters and (defined := draft.resource(rival)) and _would_stop(draft, rival):
                    queue.append(defined)
                waiters.setdefault(rival, []).append(each.name)
        for name in (ring := [resource.name]):
            ring += waiters.pop(name, ())
        return not waiters


def _would_stop(draft: Draft, name: str) -> bool:
    return draft.wanted(name) is not Wanted.IGNORED and not draft.stuck(name) and not stuck_dependent(draft, name)


def waits_for_a_replica(draft: Draft, resource: Resource, main: Copy) -> str | None:
    """Replicas take an edit one at a time, and a role takes it when the replica under it does."""
    if not isinstance(resource.run, Role):
        return sibling_before(draft, resource, edited=True)
    below = draft.main(name := replica_on(resource, main.node))
    return name if below is not None and below.order.resource.run != resource.run.service else None


def wavers(draft: Draft, main: Copy) -> bool:
    """Whether the copy's node may be about to be unfit, as when the new definition names a link that it lacks."""
    probed = draft.state.probe_rounds.get(main.node)
    return probed is not None and main.order.resource.name in probed.wavering


def _works(main: Copy) -> bool:
    """One that its node is restarting in place counts, and one that has not come up yet does not."""
    if main.action is Action.MIGRATE or main.report is None:
        return False
    return main.status in (Status.RUNNING, Status.UNKNOWN) or (main.status is Status.BUSY and main.report.restarts > 0)


def _found_elsewhere(draft: Draft, resource: Resource) -> bool:
    """Whether a copy of the new definition runs already, and waits to be adopted."""
    return any(
        copy.action is Action.WATCH and copy.status is Status.RUNNING and copy.order.resource.run == resource.run
        for copy in draft.copies(resource.name)
    )
