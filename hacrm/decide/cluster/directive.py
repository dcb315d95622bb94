"""What concerns the cluster as a whole: cold starts and the directive."""

from msgspec.structs import replace

from hacore.config.model import Config, NodeEntry
from hacore.config.selectors import matches
from hacrm.decide.cluster import generations
from hacrm.decide.draft import Draft
from hacrm.decide.node import newcomers
from hacrm.decide.node.states import watchdog_problem


def may_manage(config: Config, node: str) -> bool:
    selectors = config.cluster.managers
    return not selectors or matches(selectors, config.nodes.get(node, NodeEntry()).labels)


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
        managers=_managers(draft),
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
    earlier = draft.state.nodes
    return bool(up) and not any(name in earlier and earlier[name].epoch == draft.node(name).epoch for name in up)


def _all_here(draft: Draft, names: list[str]) -> bool:
    def here(name: str) -> bool:
        lock = draft.live_lock(name)
        if lock is None or not draft.responsive(name) or draft.finished_round(name) is None:
            return False
        if newcomers.outlasts_the_wait(draft, name):
            return False
        return lock.terms.promise is not None or bool(watchdog_problem(draft, name))

    return not draft.manager_state.founding and all(here(name) for name in names if not draft.node(name).removal)


def _managers(draft: Draft) -> dict[str, str]:
    """Returns the managers that nodes ask for time in an outage. They must all answer, so the dead are left out."""
    state = draft.state
    able = {name: each.address for name, each in sorted(state.candidates.items()) if may_manage(state.config, name)}
    leader = state.leader.node if state.leader else None
    live = {name: address for name, address in able.items() if address and (name == leader or draft.live_lock(name))}
    # A list of one would leave nobody to end that manager's own node's epoch.
    alone = not draft.manager_state.founding and sum(may_manage(state.config, name) for name in draft.node_names()) <= 1
    return live if len(live) > 1 or alone else {}
