"""Changes of what the nodes have probed."""

from msgspec.structs import replace

from hacore.records.resources import Probes


def probes_requested(probes: Probes, digest: str, round: int) -> Probes:
    return replace(probes, probed="", probing=digest, round=round)


def probes_completed(probes: Probes) -> Probes:
    return Probes(probed=probes.probing)


def probes_outdated(probes: Probes) -> Probes:
    """A copy may have appeared since the nodes looked, so they have to look again before the next start."""
    return replace(probes, probed="", round=None)
