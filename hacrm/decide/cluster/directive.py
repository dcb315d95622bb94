"""What concerns the cluster as a whole: cold starts and the directive."""

from msgspec.structs import replace

from hacore.cluster.managers import may_manage
from hacrm.decide.cluster import generations, manager_list
from hacrm.decide.draft import Draft
from hacrm.decide.node import newcomers
from hacrm.decide.node.states import watchdog_problem


def review_cluster(draft: Draft) -> None:
    """Call this after the nodes have been reviewed."""
    names = draft.node_names()
    generations.review_gathering(draft)
    if _is_cold(draft, names):
        wait_for_nodes(draft)
    until = draft.manager_state.join_until
    if until is not None and (draft.now >= until or _all_here(draft, names)):
        draft.manager_state = replace(draft.manager_state, join_until=None, founding=False)
    draft.directive = replace(
        draft.directive,
        managers=manager_list.review(draft, lambda name: may_manage(draft.state, name)),
        cloned=tuple(name for name in names if draft.node(name).clone),
        roster=tuple(sorted(draft.state.enrolments)),
        unaccounted=tuple(sorted({*names, *draft.manager_state.awaited} - draft.state.enrolments.keys())),
        promise=generations.usual_promise(draft),
        complete_in="" if generations.is_gathering(draft) else draft.manager_state.generation,
        newcomers=newcomers.limits(draft),
    )


def wait_for_nodes(draft: Draft) -> None:
    draft.manager_state = replace(draft.manager_state, join_until=draft.now + draft.settings.join_wait)


def _is_cold(draft: Draft, names: list[str]) -> bool:
    """Whether this is a cold start: some nodes are up, and every one of them has a new epoch."""
    up = [name for name in names if draft.responsive(name)]
    if draft.manager_state.founding and draft.manager_state.join_until is None:
        return bool(up)  # An older manager may have stored the nodes' records, and then not the wait.
    earlier = draft.state.nodes
    return bool(up) and not any(name in earlier and earlier[name].epoch == draft.node(name).epoch for name in up)


def _all_here(draft: Draft, names: list[str]) -> bool:
    def here(name: str) -> bool:
        lock = draft.live_lock(name)
        if lock is None or not draft.responsive(name) or draft.finished_round(name) is None:
            return False
        if newcomers.outlasts_the_wait(draft, name):
            return False
        return lock.terms.armed or bool(watchdog_problem(draft, name))

    return not draft.manager_state.founding and all(here(name) for name in names if not draft.node(name).removal)
