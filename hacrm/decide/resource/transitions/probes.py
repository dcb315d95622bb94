"""Changes of what the nodes have probed."""

from msgspec.structs import replace

from hacore.records.resources import Probes


def probes_requested(probes: Probes, digest: str, round: int) -> Probes:
    return replace(probes, probed="", probing=digest, round=round)


def edit_probes_requested(probes: Probes, digest: str, round: int) -> Probes:
    """The old copy runs on, so what was probed for it still holds if the edit is taken back."""
    return replace(probes, probing=digest, round=round)


def edit_probes_dropped(probes: Probes) -> Probes:
    """The edit has been taken back, or cannot be probed until a rival has stopped."""
    return Probes(probed=probes.probed)


def probes_completed(probes: Probes) -> Probes:
    return Probes(probed=probes.probing)


def survey_ended(probes: Probes, survey: str) -> Probes:
    return Probes(probing=survey, earlier=probes.earlier)


def survey_spared(probes: Probes, survey: str) -> Probes:
    """It is no longer managed, and where this definition runs is known."""
    return Probes(probing=survey, earlier=probes.probed)


def definition_changed(probes: Probes) -> Probes:
    return replace(probes, earlier="")


def probes_outdated(probes: Probes) -> Probes:
    """A copy may have appeared since the nodes looked, so they have to look again before the next start."""
    return replace(probes, probed="", round=None)
