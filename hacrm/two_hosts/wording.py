"""Says why one of two hosts has no store, or could not take over, and what to do about it."""

from hacore.host.seams import Host
from hacore.local.two_hosts import MemberRecord, Takeover, record_path
from hacore.records.locks import Ending
from hacore.records.two_hosts import Stage
from hacrm.two_hosts.rules import Standing


def _by_hand(other: str) -> str:
    return f"If you are sure that it is off, run `hactl node confirm-off {other}`"


def cannot_fence(other: str, problem: str) -> str:
    blocked = "What runs here runs on, but nothing is recovered, started or moved"
    return f"{other} is silent, and cannot be fenced: {problem.rstrip('.')}. {blocked}. {_by_hand(other)}"


def awaiting(other: str, standing: Standing, fence_problem: str, *, disarmed: bool) -> str:
    """Returns what a host says that needs the other, and hears nothing from it."""
    record = standing.record
    if standing.armed and disarmed:
        return f"{other} is silent, and is not fenced while the cluster is disarmed. {_by_hand(other)}"
    if standing.armed:
        return cannot_fence(other, fence_problem) if fence_problem else f"{other} is silent, and is about to be fenced"
    if record.stage is Stage.ALONE:
        return f"listening for {other}, before this host goes on alone"
    if record.stage is Stage.JOINING and not record.fallback:
        return (
            f"waiting for {other}, since this host has no copy of the store. Start hacrm there. If it is lost for "
            f"good, `hactl node confirm-off {other}` begins an empty store, which replaces the one on {other}"
        )
    newer = "has newer data" if record.stage is Stage.JOINING else "may have gone on without this host"
    return (
        f"waiting for {other}, which {newer}. Nothing starts until it is back. {_by_hand(other)}: "
        "what it has changed since the two were last in touch is then lost"
    )


def change(other: str, before: MemberRecord, after: MemberRecord) -> str:
    """Returns what to log about a change of stage."""
    if after.stage is Stage.PAIRED:
        return f"this host and {other} both hold the store, and either can take over from the other"
    if after.stage is Stage.JOINING:
        parted = ", and what this host has changed without it is dropped" if before.stage is Stage.ALONE else ""
        return f"{other} has gone on alone, so this host joins it afresh{parted}"
    takeover = after.takeover or Takeover()
    if takeover.founding:
        return "this host founds the store"
    why = {
        Ending.FENCED: f"the power of {other} is off",
        Ending.CONFIRMED: f"an operator has confirmed that {other} is off",
    }.get(takeover.ending or Ending.RELEASED, f"{other} is leaving, or has lost its copy")
    return f"{why}, so this host holds the store alone"


def unreadable(path: str, error: Exception) -> str:
    return (
        f"{path} cannot be read ({error}), so this host does not know whether its copy of the store is the newest. "
        "Delete that file and restart hacrm to go on with the other host's copy"
    )


def no_data(host: Host, data: str) -> str:
    assert host.config.two_hosts is not None
    return f"its data, {host.config.two_hosts.etcd_data}/{data}, is missing. Bring that back"


def broken(host: Host, problem: str, record: MemberRecord) -> str:
    text = f"this host's etcd member does not work: {problem.rstrip('.')}"
    if record.stage is Stage.JOINING:
        return text
    older = ", which may be older" if record.stage is Stage.ALONE else ""
    remedy = f"delete {record_path(host)} and restart hacrm to go on with the other host's copy{older}"
    return f"{text}. If that cannot be mended, {remedy}. Never do that while the other host has yet to copy the store"
