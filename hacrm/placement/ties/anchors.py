"""What followers mean for their anchors. An anchor prefers a node where they can run too, and is not bound to one."""

from collections.abc import Iterator

from hacore.cluster.catalog import PlacementRule
from hacore.config.model import Affinity, NodeAffinity, ResourceAffinity
from hacrm.placement.search.masks import bits
from hacrm.placement.ties.options import Options

RULE_PREFIX = "beside ("  # No rule in a config can have such a name.
_SCORE = 1 << 64  # This outweighs every preference in a config.


def preferences(options: Options) -> Iterator[tuple[str, PlacementRule]]:
    indexed = options.indexed
    for follower in options.workloads.values():
        if not follower.beside or follower.replica or follower.name not in indexed.unit_of:
            continue
        anchors = tuple(name for name in follower.beside if name in indexed.unit_of)
        if len(anchors) > 1:
            yield f"{RULE_PREFIX}{follower.name}, together)", ResourceAffinity(anchors, Affinity.POSITIVE, strict=False)
        # The troubles of a follower do not move an anchor of higher priority once that has a node.
        moved = tuple(
            name
            for name in anchors
            if options.workloads[name].priority <= follower.priority or not options.workloads[name].node
        )
        if moved and (nodes := options.usable(follower)) not in (0, indexed.everywhere):
            scores = {indexed.node_infos[node].name: _SCORE for node in bits(nodes)}
            yield f"{RULE_PREFIX}{follower.name})", NodeAffinity(moved, False, scores)
    for anchor in options.workloads.values():
        if anchor.insisted and anchor.name in indexed.unit_of:
            yield (
                f"{RULE_PREFIX}{anchor.name}, by hand)",
                NodeAffinity((anchor.name,), False, {anchor.insisted: _SCORE**2}),
            )


def pinned_anchors(options: Options) -> set[str]:
    """Returns the anchors that cannot be stopped, since something beside them has failed to stop."""
    pinned: set[str] = set()
    for follower in (queue := [each for each in options.workloads.values() if each.stuck]):
        for name in follower.beside:
            anchor = options.workloads.get(name)
            if anchor is not None and anchor.node == follower.node and name not in pinned:
                pinned.add(name)
                queue.append(anchor)
    return pinned
