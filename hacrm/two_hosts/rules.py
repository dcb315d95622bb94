"""When a host's member pairs, goes alone or gives way. It does no I/O, and `model/two_hosts.pml` models it.

A member may go alone only if it has every commit. It knows that while it is *armed*: the other host has promised this
very session not to go alone first, unless this host is off. A boot begins a new session, so it ends that knowledge.
"""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from hacore.local.two_hosts import MemberRecord, Session, Takeover
from hacore.records.locks import Ending
from hacore.records.two_hosts import Stage, Statement

NewId = Callable[[], str]

OVERRULING = 1000


class Standing(NamedTuple):
    """How this host stands: what its disk says, and what it has learnt in this boot."""

    record: MemberRecord
    session: Session

    @property
    def armed(self) -> bool:
        return self.record.stage is Stage.PAIRED and self.session.armed == self.record.pairing


def statement_of(name: str, standing: Standing, *, leaving: bool) -> Statement:
    record, session = standing
    serving = record.stage is Stage.ALONE and session.serving
    own = Statement(name, session.boot, session.id, record.stage, record.rank, record.pairing, session.addressee)
    return replace(own, serving=serving, leaving=leaving, following=session.started == record.data)


def heard(standing: Standing, own: Statement, other: Statement, new_id: NewId) -> Standing:
    """Takes in the other host's answer. Answers must be taken one at a time, in the order in which they were given."""
    if other.addressee == own.session:
        standing = standing._replace(session=replace(standing.session, welcomed=True))
    match own.stage, other.stage:
        case Stage.ALONE, Stage.ALONE:
            # An operator has let one go on while the other was off. The winner serves once the loser has given way.
            return standing if _outranks(own, other) else _given_way(standing)
        case Stage.ALONE, _:
            return serving(standing)
        case Stage.PAIRED, Stage.ALONE:
            return _given_way(standing)
        case Stage.JOINING, Stage.ALONE:
            if other.addressee != own.session or other.pairing in (0, own.pairing) or own.leaving:
                return standing
            return standing._replace(record=replace(standing.record, pairing=other.pairing, data=new_id()))
        case _ if own.leaving:
            return standing
        case _ if Stage.PAIRED in (own.stage, other.stage) and own.pairing == other.pairing:
            return _with_partner(standing, own, other, new_id)
        case Stage.PAIRED, Stage.JOINING:
            return _alone(standing, None, new_id, complete=standing.armed)
        case Stage.JOINING, Stage.PAIRED:
            return standing
        case _:
            return _alone(standing, None, new_id, complete=False) if _outranks(own, other) else standing


def _with_partner(standing: Standing, own: Statement, other: Statement, new_id: NewId) -> Standing:
    record, session = standing
    if own.stage is Stage.JOINING:
        record = replace(record, stage=Stage.PAIRED, rank=other.rank)
    if other.leaving:
        return _alone(Standing(record, session), None, new_id, complete=True)
    # The other host has not gone alone so far, and an earlier promise of its holds for as long as it is paired.
    armed = record.pairing if other.stage is Stage.PAIRED and other.addressee == own.session else session.armed
    return Standing(record, replace(session, addressee=other.session, met=other.boot, armed=armed))


def _outranks(own: Statement, other: Statement) -> bool:
    return (own.serving, own.rank, other.name) > (other.serving, other.rank, own.name)


def _given_way(standing: Standing) -> Standing:
    record, session = standing
    founding = record.takeover is not None and record.takeover.founding
    joining = MemberRecord() if founding else MemberRecord(Stage.JOINING, record.rank, fallback=record.data)
    return Standing(joining, replace(session, addressee="", armed=0, serving=False))


def _alone(standing: Standing, ending: Ending | None, new_id: NewId, *, complete: bool) -> Standing:
    """Data that may not be complete gains many ranks, since the other host may have gained some unseen."""
    record, session = standing
    data, fallback = (record.fallback, "") if record.stage is Stage.JOINING else (record.data, record.fallback)
    takeover = Takeover(ending, "" if complete or not data else new_id(), founding=not data)
    alone = MemberRecord(
        Stage.ALONE, record.rank + (1 if complete else OVERRULING), 0, data or new_id(), fallback, takeover
    )
    return Standing(alone, replace(session, addressee="", armed=0, serving=True))


def switched_off(standing: Standing, addressee: str, new_id: NewId) -> Standing:
    """Takes in that the other host's power was off. `addressee` is as it was before the device was first called.

    If the host has come back since, and has got a promise, that is old news.
    """
    if not standing.armed or standing.session.addressee != addressee:
        return standing
    return _alone(standing, Ending.FENCED, new_id, complete=True)


def vouched_for(standing: Standing, new_id: NewId) -> Standing:
    """Takes in an operator's word that the other host is off."""
    if standing.record.stage is Stage.ALONE:
        return standing
    return _alone(standing, Ending.CONFIRMED, new_id, complete=standing.armed)


def may_run_member(standing: Standing, other: Statement | None) -> bool:
    """After a boot, the member waits until the other host has heard this one.

    Until then that host may be about to go alone, and to end this node's epoch as one from before a power cut.
    """
    record, session = standing
    if record.stage is Stage.ALONE:
        return session.serving
    invited = bool(record.data) and other is not None and other.pairing == record.pairing
    return session.welcomed and (record.stage is Stage.PAIRED or invited)


def serving(standing: Standing) -> Standing:
    """A member that was alone before this boot may run again, since the other host lays no claim to the store."""
    return standing._replace(session=replace(standing.session, serving=True))


def taken_over(standing: Standing) -> Standing:
    return standing._replace(record=replace(standing.record, takeover=None))


def inviting(standing: Standing, learner: int, session: str) -> Standing:
    return Standing(replace(standing.record, pairing=learner), replace(standing.session, addressee=session))


def abandoned(standing: Standing) -> Standing:
    """The other member got its vote, but went away before the two were paired. It is not armed, so needs no fence."""
    record = replace(standing.record, pairing=0, takeover=Takeover())
    return Standing(record, replace(standing.session, addressee=""))


def paired(standing: Standing, other: Statement) -> Standing:
    """A commit has needed the invited member, which therefore has every earlier one."""
    record, session = standing
    session = replace(session, met=other.boot, armed=record.pairing, serving=False, welcomed=True)
    return Standing(replace(record, stage=Stage.PAIRED), session)
