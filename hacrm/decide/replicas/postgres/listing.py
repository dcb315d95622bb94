"""While there is a primary: which standbys its commits wait for."""

from hacore.cluster.attributes import labels_of
from hacore.cluster.barred import barred_from
from hacore.config.model import Resource, Sync, Wanted
from hacore.config.replicas import configured_name, is_postgres, role_name
from hacore.records.events import Level
from hacore.records.orders import Action, Status
from hacore.records.replication import Fork, Lead, Sending
from hacore.records.resources import Election
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.replicas.standings import is_replica_up, replica_on, standing_on, sync_of
from hacrm.decide.resource.dependencies import stuck_dependent
from hacrm.decide.resource.transitions.lifetime import restart_requested
from hacrm.decide.resource.transitions.quorum import (
    list_proved,
    near_seen,
    origin_seen,
    quorum_begun,
    quorum_kept,
    reinit_seen,
    relisted,
)


def begin_term(draft: Draft, role: Resource, main: Copy, before: Election) -> None:
    """`before` is the election as it was until this term."""
    promoted = main.action is Action.START
    if not promoted and main.node == before.primary and before.accepted is None:
        draft.change_election(role.name, quorum_kept, before.quorum)
        return
    # The node has promoted it by the order's setting, which an edit may have overtaken.
    waits = promoted and before.primary is not None and Sync.OFF not in (sync_of(role), sync_of(main.order.resource))
    draft.change_election(role.name, quorum_begun, before.quorum, main.order.at_least[:3], waits=waits)
    if waits:  # The first commits need not wait for the primary to report who has connected.
        expected = {before.primary, *before.following, *before.quorum.members} - {main.node}
        up = tuple(node for node in draft.node_names() if node in expected and is_replica_up(draft, role, node))
        _relist(draft, role, up or _last_resort(draft, role))


def review(draft: Draft, role: Resource) -> None:
    """Only the primary's own word empties the list. Standbys that drop out may be the first sign of its death."""
    election = draft.election(role.name)
    _review_reinit(draft, role)
    standing = standing_on(draft, role, election.primary or "")
    if standing is None or (sending := standing.sending) is None or sending.term != election.term:
        return
    if draft.directive.disarmed:
        return  # No order changes then, so the record must not either.
    if sending.restart:
        _restart(draft, role, sending.restart)
    elif sending.origin:
        fork = Fork(election.term, election.primary or "", sending.origin[-1], sending.fork)
        draft.change_election(role.name, origin_seen, sending.origin, fork)
        _review_list(draft, role, sending)


def review_before_stop(draft: Draft, role: Resource) -> None:
    """A primary whose stop is due serves on until its dependents have stopped, which may be never."""
    election = draft.election(role.name)
    main = draft.main(replica_on(role, election.primary or ""))
    if main is None or main.status is not Status.RUNNING or draft.directive.disarmed:
        return
    sending = main.report.standing.sending if main.report and main.report.standing else None
    if sending is None or sending.term != election.term or sending.restart:
        return
    if sending.origin and sending.origin == election.quorum.origin:
        _review_list(draft, role, sending)


def lead_of(draft: Draft, role: Resource) -> Lead:
    election = draft.election(role.name)
    quorum = election.quorum
    others = (node for node in draft.node_names() if node != election.primary)
    replicas = tuple(node for node in others if not _is_barred(draft, replica_on(role, node), node))
    return Lead(quorum.serial, quorum.listed, quorum.lapsed, quorum.origin[0] if quorum.origin else 0, replicas)


def holds_up_stop(draft: Draft, main: Copy) -> str | None:
    """Returns the role, if this is a listed standby of a primary that is about to stop. Its last commits need one."""
    replica = main.order.resource
    if not is_postgres(replica) or not replica.replicas or main.has_failed:
        return None
    name = role_name(configured_name(replica.name))
    election, holder = draft.election(name), draft.main(name) or draft.copy(name, Action.STOP)
    if holder is None or holder.node == main.node or main.node not in election.quorum.listed:
        return None
    stopping = holder.action is Action.STOP or draft.record(name).stop.due
    blocked = draft.stuck(name) or stuck_dependent(draft, name)
    return name if stopping and draft.reachable(holder) and not blocked else None


def _review_list(draft: Draft, role: Resource, sending: Sending) -> None:
    election = draft.election(role.name)
    quorum, followers = election.quorum, _followers(draft, role)
    if sending.proved == quorum.serial != 0 and quorum.listed and set(quorum.listed) <= {*followers, *quorum.members}:
        draft.change_election(role.name, list_proved)
    if sending.streaming is not None:
        assert role.primary is not None
        near = (node for node, lag in sending.lags.items() if lag <= role.primary.max_lag)
        draft.change_election(role.name, near_seen, tuple(node for node in near if node in election.following))
    _relist(draft, role, _wanted(draft, role, sending, followers))
    _tell(draft, role, quorum.members, draft.election(role.name).quorum.members)


def _wanted(draft: Draft, role: Resource, sending: Sending, followers: list[str]) -> tuple[str, ...]:
    listed = draft.election(role.name).quorum.listed
    if sync_of(role) is Sync.OFF:
        return ()
    if sending.streaming is None:
        return listed or _last_resort(draft, role)
    able = [node for node in followers if node in sending.streaming]
    # A commit that is only where the role may not go would hold up a failover.
    able = [node for node in able if not _is_barred(draft, role.name, node)] or able
    if able:
        return tuple(able)
    return listed if set(listed) & set(sending.streaming) else _last_resort(draft, role)


def _last_resort(draft: Draft, role: Resource) -> tuple[str, ...]:
    """A server is never its own standby, so its own name makes commits wait."""
    election = draft.election(role.name)
    return (election.quorum.listed or (election.primary or "",)) if sync_of(role) is Sync.STRICT else ()


def _followers(draft: Draft, role: Resource) -> list[str]:
    """Only a standby that was pointed at the primary in this term can tell later what it has of it."""
    election = draft.election(role.name)
    return [
        node
        for node in draft.node_names()
        if node != election.primary and draft.wanted(replica_on(role, node)) is Wanted.STARTED
        if (standing := standing_on(draft, role, node)) is not None and standing.term == election.term
    ]


def _relist(draft: Draft, role: Resource, listed: tuple[str, ...]) -> None:
    quorum = draft.election(role.name).quorum
    if listed != quorum.listed or not quorum.serial:
        draft.change_election(role.name, relisted, listed, draft.next_serial())


def _tell(draft: Draft, role: Resource, before: tuple[str, ...], members: tuple[str, ...]) -> None:
    node = draft.election(role.name).primary
    if members and members != before:
        text = f"{role.name}: every commit is also on {' or '.join(members)}"
        draft.tell("synchronous", text, node=node, resource=role.name)
    elif before and not members:
        why = "sync is off" if sync_of(role) is Sync.OFF else "no standby is streaming, so a failover needs this node"
        draft.tell(
            "asynchronous",
            f"{role.name}: commits wait for no standby: {why}",
            Level.WARNING,
            node=node,
            resource=role.name,
        )


def _restart(draft: Draft, role: Resource, why: str) -> None:
    node = draft.election(role.name).primary or ""
    name = replica_on(role, node)
    if (main := draft.main(name)) is not None and draft.record(name).lifetime.restart != main.order.id:
        draft.change_lifetime(name, restart_requested, main.order.id)
        draft.tell("restart", f"{name} is restarted: {why}", Level.WARNING, node=node, resource=name)


def _review_reinit(draft: Draft, role: Resource) -> None:
    def is_done(node: str, serial: int) -> bool:
        main = draft.main(replica_on(role, node))
        return main is not None and main.order.id > serial and is_replica_up(draft, role, node)

    if asked := draft.election(role.name).quorum.reinit:
        left = {node: serial for node, serial in asked.items() if not is_done(node, serial)}
        draft.change_election(role.name, reinit_seen, left)


def _is_barred(draft: Draft, name: str, node: str) -> bool:
    return name in barred_from(draft.state, node, labels_of(draft.state, node))
