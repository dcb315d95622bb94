"""Sets of nodes as bit masks. Nodes are numbered from 1 in name order, and bit 0 stands for "no new node"."""

from collections.abc import Iterator

REMAIN = 0  # the choice that changes nothing: members that run stay where they are, and the others wait

Tiers = list[tuple[int, int]]  # (cost, mask) with disjoint masks


def bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def charged(tiers: Tiers, mask: int, cost: int) -> Tiers:
    """The same choices, with those in `mask` dearer by `cost`."""
    inside = [(old + cost, each & mask) for old, each in tiers if each & mask]
    return [(old, each & ~mask) for old, each in tiers if each & ~mask] + inside


def merged(tiers: Tiers) -> Tiers:
    """Cheapest first, one tier for each cost."""
    if len(tiers) < 2:
        return tiers
    masks: dict[int, int] = {}
    for cost, mask in tiers:
        masks[cost] = masks.get(cost, 0) | mask
    return sorted(masks.items())


def cost_at(tiers: Tiers, choice: int) -> int | None:
    for cost, mask in tiers:
        if mask >> choice & 1:
            return cost
    return None
