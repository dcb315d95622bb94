"""Takes in what has happened to one resource. The manager and `hactl plan` both begin with this."""

from collections.abc import Mapping

from hacrm.decide.draft import Draft
from hacrm.decide.resource import copies, failures, found, lifetime, probes, targets
from hacrm.decide.resource.claims import Claims
from hacrm.placement.model import NodeInfo


def observe(draft: Draft, name: str, claims: Claims, nodes: Mapping[str, NodeInfo], probed_round: int | None) -> None:
    """Every node has finished `probed_round`. A dry run gives None, since no node would answer its probes."""
    if (resource := draft.resource(name)) is None:
        lifetime.review_removed(draft, name)
        copies.review_copies(draft, name, claims)
    else:
        lifetime.review_identity(draft, resource)
        copies.review_copies(draft, name, claims)
        found.adopt_found(draft, resource)
        if probed_round is not None:
            probes.review_probes(draft, resource, claims, probed_round)
        failures.review_failures(draft, resource)
    lifetime.review_restart(draft, name)
    targets.review_target(draft, name, nodes)
