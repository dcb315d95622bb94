"""The words and colours that several commands share."""

from hacore.records.nodes import NodeState
from hacore.records.resources import ResourceState
from hactl.cli.output import Styled, Tone

INEXACT = "The search ran out of steps. This placement is valid, but a better one may exist."

_TONES = {
    ResourceState.STARTED: Tone.GOOD,
    ResourceState.STARTING: Tone.BUSY,
    ResourceState.STOPPING: Tone.BUSY,
    ResourceState.MIGRATING: Tone.BUSY,
    ResourceState.STOPPED: Tone.FAINT,
    ResourceState.IGNORED: Tone.FAINT,
    ResourceState.WAITING: Tone.WARNING,
    ResourceState.FROZEN: Tone.WARNING,
    ResourceState.FENCE: Tone.BAD,
    ResourceState.ERROR: Tone.BAD,
    NodeState.ONLINE: Tone.GOOD,
    NodeState.MAINTENANCE: Tone.WARNING,
    NodeState.UNKNOWN: Tone.BAD,
    NodeState.OFFLINE: Tone.WARNING,
}


def styled(state: ResourceState | NodeState) -> Styled:
    return Styled(state.value, _TONES.get(state, Tone.PLAIN))


def sentence(text: str) -> str:
    """Makes a sentence of the text. It may begin with a name, whose case must stay."""
    if text.startswith(("the ", "there ", "not ")):
        text = text[0].upper() + text[1:]
    return text if not text or text.endswith((".", "?", "!")) else f"{text}."


def moment(wall: float, *, local: bool) -> str:
    """Formats a time in the host's time zone, or in UTC where the output must not depend on the host."""
    from datetime import UTC, datetime

    try:
        return datetime.fromtimestamp(wall, None if local else UTC).strftime("%Y-%m-%d %H:%M:%S")
    except (OverflowError, OSError, ValueError):
        return "(no time)"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
