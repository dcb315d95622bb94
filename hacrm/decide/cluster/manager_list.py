"""Chooses the managers that nodes list in their locks, and so ask for time in an outage of the store.

Every listed manager must grant, so one that would not answer is left out. But only a listed manager may end an epoch
once its promise has run out. So where the rest might all be lost, the list gets a limit, after which any manager may.
Whatever is chosen here is safe, since a node and the managers go by the list in that node's lock.
"""

from collections.abc import Callable
from math import ceil

from hacore.records import keys
from hacore.records.locks import LIMIT, Ending, Leaving
from hacore.records.nodes import NodeState
from hacrm.decide.draft import Draft

KNOWS_LIMITS = 3  # Daemons understand a list's limit from this vocabulary on.
# A limit is both the longest outage that is ridden out, and the extra wait if every listed manager is lost.
SHORT_LIMIT = 4  # This many times `lock_timeout`, if one manager is left, and another's host is up.
REBOOT_LIMIT = 300  # This many seconds, if one is left, and the other managers' hosts are down.
LONG_LIMIT = 3600  # This many seconds, if several are left, and another does not answer although its host is up.


def review(draft: Draft, may_manage: Callable[[str], bool]) -> dict[str, str]:
    """Returns the list for the directive. Call this after the nodes have been reviewed."""
    candidates = {name: each.address for name, each in sorted(draft.state.candidates.items()) if may_manage(name)}
    listed = {name: address for name, address in candidates.items() if address and _would_answer(draft, name)}
    hosts = [name for name in draft.node_names() if may_manage(name)]
    others_up = [name for name in hosts if name not in listed and draft.responsive(name)]
    hung = [name for name in others_up if candidates.get(name)]
    # If as many do not answer as are listed, the listed ones may be the smaller site. They count as a list of one.
    if len(listed) > max(1, len(hung)):
        return (_limited(draft, listed, LONG_LIMIT) if hung else None) or listed
    if not listed or draft.manager_state.founding:
        return {}
    if len(hosts) <= 1:
        return listed
    # A limit would hold up a manager that is at work. With an empty list, it may end an epoch without delay.
    if any(_may_be_at_work(draft, name) for name in candidates if name not in listed):
        return {}
    return _limited(draft, listed, 0 if others_up else REBOOT_LIMIT) or {}


def _limited(draft: Draft, listed: dict[str, str], seconds: int) -> dict[str, str] | None:
    """Returns the list with a limit, or None while some host is too old for that."""
    if any(each.vocabulary < KNOWS_LIMITS for each in draft.state.enrolments.values()):
        return None
    return listed | {LIMIT: str(max(seconds, ceil(SHORT_LIMIT * draft.settings.lock_timeout)))}


def _would_answer(draft: Draft, name: str) -> bool:
    state = draft.state
    if state.leader is not None and state.leader.node == name:
        return True
    if name in state.absences.silent or name in state.absences.unreached:
        return False
    if _has_left(draft, name, Leaving.SHUTDOWN, Leaving.REBOOT):
        # A candidacy that is newer than the release shows that the host is back, even if halrm is not.
        return state.revisions[keys.CANDIDATES + name] > state.revisions[keys.LOCKS + name]
    return draft.responsive(name) or _has_left(draft, name, Leaving.STOP)


def _may_be_at_work(draft: Draft, name: str) -> bool:
    """Whether a candidate that cannot be listed might still be running, and able to commit."""
    if draft.state.leader is not None and draft.state.leader.node == name:
        return True
    if name in draft.state.absences.silent or draft.node(name).state is NodeState.UNKNOWN:
        return False
    if name in draft.state.absences.unreached:
        return draft.responsive(name)
    return not _has_left(draft, name, Leaving.SHUTDOWN, Leaving.REBOOT)


def _has_left(draft: Draft, name: str, *how: Leaving) -> bool:
    lock = draft.state.locks.get(name)
    return lock is not None and lock.ended is Ending.RELEASED and lock.leaving in how
