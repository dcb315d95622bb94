"""Ways to break the protocol, one clause each. They exist only here, as patches."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from hacore.cluster import roster
from hacore.local import held_lock
from hacore.local.held_lock import HeldLock
from hacore.local.journal_files import JournalEntry
from hacore.records import keys
from hacore.records.codec import encode
from hacore.records.locks import Ending, Lock
from hacore.records.orders import Action, Status
from hacore.store.base import Put, StoreError
from hacrm.decide import round
from hacrm.decide.draft import Draft
from hacrm.decide.replicas import ballot, handover
from hacrm.decide.replicas.postgres import adoption, listing
from hacrm.decide.resource import copies, migration
from hacrm.decide.resource.claims import Claims
from hacrm.fencing.switch import Attempt, PowerSwitch
from hacrm.liveness import expiry
from hacrm.liveness.failure_detector import FailureDetector
from halrm.enrolment import generation
from halrm.enrolment.enroller import Enroller
from halrm.executor.replicas import demotion, supervisors
from halrm.executor.replicas.standbys import Standbys
from halrm.lock import acquirer
from halrm.lock.deadline import WatchdogDeadline


def no_invariants(patch):
    """The manager commits whatever it decides, so that a break of its logic reaches the hosts."""
    patch.setattr(round, "breaches_of", lambda draft: {})


def shorter_wait(patch):
    """Recovery waits for the lock and the grace, and not for the watchdog."""
    real = FailureDetector.promise_ends

    def promise_ends(self, node, manager):
        time = real(self, node, manager)
        return time and time - 3 * self.heartbeats[node].lock.terms.watchdog

    patch.setattr(FailureDetector, "promise_ends", promise_ends)


def deadline_from_the_reply(patch):
    real = held_lock.renewed
    patch.setattr(held_lock, "renewed", lambda held, sent, now: real(held, now, now))


def unguarded_end(patch):
    async def end(host, node, heartbeat):
        with suppress(StoreError):
            ended = encode(replace(heartbeat.lock, ended=Ending.EXPIRED))
            await host.store.commit([], [Put(keys.LOCKS + node, ended)], expiry.ATTEMPT)

    patch.setattr(expiry, "_end", end)


def epoch_revives(patch):
    """A node whose epoch is over takes it up again, where it should take a fresh one."""

    def same_epoch(*args, **kwargs):
        lock = Lock(*args, **kwargs)
        return replace(lock, epoch=lock.holder)

    patch.setattr(acquirer, "Lock", same_epoch)
    real = acquirer.decode
    patch.setattr(acquirer, "decode", lambda value, kind: real(value, Lock if kind is same_epoch else kind))


def start_without_a_confirmed_stop(patch):
    """A stop frees the resource even if it failed."""
    real = copies._review_live

    def review(draft, name, copy, claims):
        if copy.action is Action.STOP and copy.status is Status.STOP_FAILED:
            draft.withdraw(name, copy.node)
        else:
            real(draft, name, copy, claims)

    patch.setattr(copies, "_review_live", review)


def any_grant_will_do(patch):
    """A node extends its time on the word of one manager."""
    real = HeldLock.managers.fget
    patch.setattr(HeldLock, "managers", property(lambda self: real(self)[:1]))


def grants_know_no_limit(patch):
    """A node takes grants for ever, although its list lets any manager end its epoch in the end."""
    patch.setattr(HeldLock, "limit", property(lambda self: float("inf")))


def watchdog_never_released(patch):
    """Safe, but it resets hosts that have stopped everything."""
    patch.setattr(WatchdogDeadline, "_deadline", property(lambda self: self.held_lock and self.held_lock.deadline))
    real = WatchdogDeadline.follow
    patch.setattr(WatchdogDeadline, "follow", lambda self, held: real(self, held or self.held_lock))


def nothing_expires(patch):
    """Safe, but nothing is ever recovered."""
    patch.setattr(FailureDetector, "promise_ends", lambda self, node, manager: None)


def names_are_strangers(patch):
    """No resource waits for another that holds its address or runs its command."""
    patch.setattr(Claims, "rival_of", lambda self, draft, resource: None)


def everybody_is_written_down(patch):
    patch.setattr(roster, "is_written_down", lambda directive, node: True)


def hosts_remember_nothing(patch):
    patch.setattr(generation, "with_memory", lambda identity, membership: identity)


def silent_while_stopping(patch):
    """A host tells a wiped store of itself only when it asks for a new lock."""
    patch.setattr(Enroller, "speak_up", lambda self: asyncio.Event().wait())


def promise_covers_the_target(patch):
    """The end of the target's epoch frees a guest that may still be on its way there."""
    real = Draft.set_order

    def set_order(self, node, order):
        real(self, node, replace(order, unprotected=False) if order.action is Action.RECEIVE else order)

    patch.setattr(Draft, "set_order", set_order)


def early_fence_counts(patch):
    patch.setattr(migration, "SEEN_OFF", ())


def failed_demotion_counts(patch):
    """A node says that the role has stopped, whatever became of the demotion."""

    async def demote(agent, role, limit):
        await real(agent, role, limit)
        return ""

    real = demotion._demote
    patch.setattr(demotion, "_demote", demote)


def positions_are_cached(patch):
    """An election goes by the first position that each replica ever gave."""
    real, cache = ballot.position_on, {}

    def position_on(draft, role, node):
        return (position := real(draft, role, node)) and cache.setdefault(node, position)

    patch.setattr(ballot, "position_on", position_on)


def positions_are_ignored(patch):
    """Ordinary placement chooses among the eligible replicas."""
    real = ballot.position_on
    patch.setattr(ballot, "position_on", lambda draft, role, node: real(draft, role, node) and (99,))


def every_replica_is_eligible(patch):
    patch.setattr(ballot, "eligible_nodes", lambda draft, role: draft.node_names())


def final_position_is_not_awaited(patch):
    patch.setattr(handover, "_has_caught_up", lambda draft, role, node, source: True)


def replica_may_start_promoted(patch):
    """A node leaves a replica as it has started."""

    async def unpromote(agent, pair, replica, limit):
        return ""

    patch.setattr(supervisors, "unpromote", unpromote)


def replicas_need_a_promise(patch):
    """Safe, but it resets a host that runs nothing exclusive."""
    patch.setattr(JournalEntry, "exclusive", property(lambda self: True))


def _members_on_relisting(patch, members):
    real = listing.relisted

    def relisted(election, listed, serial):
        after = real(election, listed, serial)
        return replace(after, quorum=replace(after.quorum, members=members(election.quorum, after.quorum)))

    patch.setattr(listing, "relisted", relisted)


def set_shrinks_without_proof(patch):
    _members_on_relisting(patch, lambda before, after: after.members and after.listed)


def set_outlives_the_list(patch):
    """The record keeps its members while commits wait for no standby."""
    _members_on_relisting(patch, lambda before, after: after.members or before.members)


def _proof_by(patch, distort):
    real = Standbys._prove
    patch.setattr(Standbys, "_prove", lambda self, lead, senders: real(self, lead, distort(senders)))


def proof_needs_no_barrier(patch):
    _proof_by(patch, lambda senders: replace(senders, position=(0,)))


def list_is_in_force_at_once(patch):
    _proof_by(patch, lambda senders: replace(senders, in_force=True))


def nothing_is_proved(patch):
    """Safe, but no standby can ever take over."""
    _proof_by(patch, lambda senders: replace(senders, in_force=False))


def one_member_will_do(patch):
    def least_safe_position(draft, role):
        members = draft.election(role.name).quorum.members
        return max(filter(None, (ballot.position_on(draft, role, node) for node in members)), default=None)

    patch.setattr(ballot, "least_safe_position", least_safe_position)


def any_standby_will_do(patch):
    patch.setattr(ballot, "least_safe_position", lambda draft, role: ())


def any_data_is_adopted(patch):
    patch.setattr(adoption, "least_to_adopt", lambda draft, role: ())


def one_strip_is_enough(patch):
    cut = PowerSwitch._cut

    async def cut_any(self, node, level):
        return min([await cut(self, node, [each]) for each in level])

    patch.setattr(PowerSwitch, "_cut", cut_any)


def silence_is_power_off(patch):
    """One of two hosts takes the other for off, whatever its device says."""

    async def reach(self, node, devices):
        return ""

    async def power_off(self, node, devices, level=None):
        return Attempt(True, "", ())

    patch.setattr(PowerSwitch, "reach", reach)
    patch.setattr(PowerSwitch, "power_off", power_off)
