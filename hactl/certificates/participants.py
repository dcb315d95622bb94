"""Who takes part in a rotation, and whether etcd can spare a member for a restart."""

from collections.abc import Collection, Sequence
from urllib.parse import urlsplit

from hacore.cluster.state import State
from hacore.cluster.tombstones import is_removed
from hactl.certificates.rotation_file import Participant
from hactl.cli.failure import Failure
from hactl.setup.members import ListedMember


def participants(state: State, members: Sequence[ListedMember], *, two_hosts: bool) -> dict[str, Participant]:
    """Two hosts with no witness change their members all the time, so those are known by their uids alone."""
    nodes = {name: each.uid for name, each in state.enrolments.items() if not is_removed(state, name)}
    found = {name: Participant(uid) for name, uid in nodes.items()}
    for member in () if two_hosts else members:
        address = urlsplit(member.peer_urls[0]).hostname or ""
        if not member.name:
            raise Failure(f"The etcd member at {address} has never started. First finish `hactl join` there.")
        if is_removed(state, member.name):
            raise Failure(f"{member.name} still has an etcd member. First run: hactl node remove {member.name}")
        uid = nodes.get(member.name, "")
        found[member.name] = Participant(uid, int(member.id), "" if uid else address)
    return dict(sorted(found.items()))


def check_size(members: Sequence[ListedMember], *, two_hosts: bool) -> None:
    voters = sum(not member.learner for member in members)
    if two_hosts and voters != 2:
        raise Failure("Both hosts must hold the store. If one was removed, first replace it with `hactl invite`.")
    if not two_hosts and voters < 3:
        raise Failure(
            f"Each etcd member has to be restarted, and with only {voters} that would stop the store. First add a "
            "node or a witness with `hactl invite`."
        )


def missing_for_restart(members: Sequence[ListedMember], own: str, serving: Collection[str]) -> list[str]:
    """Returns the members to wait for, before the host `own` restarts its member.

    Of two members none can be spared. Two hosts with no witness run on without the store, if both hold it.
    """
    voters = [member.name for member in members if not member.learner]
    absent = [name for name in voters if name != own and name not in serving]
    return [] if 2 * (len(voters) - 1 - len(absent)) > len(voters) else absent
