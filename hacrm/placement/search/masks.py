"""Represents sets of nodes as bit masks. Nodes are numbered from 1 in name order, and bit 0 stands for REMAIN.

A unit's costs are kept as tiers. `[(0, 0b0110), (5, 0b1000)]` says that nodes 1 and 2 cost nothing, that node 3 costs
5, and that there is no other choice.
"""

from collections.abc import Iterator

REMAIN = 0  # the choice that changes nothing: members that run stay where they are, and the others wait

Tiers = list[tuple[int, int]]  # (cost, mask) with disjoint masks


def bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def charged(tiers: Tiers, mask: int, cost: int) -> Tiers:
    """Returns the same choices, with `cost` added to those in `mask`."""
    inside = [(old + cost, each & mask) for old, each in tiers if each & mask]
    return [(old, each & ~mask) for old, each in tiers if each & ~mask] + inside


def merged(tiers: Tiers) -> Tiers:
    """Returns one tier for each cost, cheapest first."""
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
