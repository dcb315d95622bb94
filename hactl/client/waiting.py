"""Waits for a goal, and works out how long that may reasonably take."""

from collections.abc import Callable, Sequence

from hacore.cluster.catalog import digest_of
from hacore.cluster.state import State
from hacore.cluster.status import live_locks
from hacore.config.model import Vm
from hacore.host.seams import Clock
from hactl.client.goals import Progress
from hactl.client.reading import LiveState

Goal = Callable[[State], Progress]
Names = Callable[[State], Sequence[str]]

SLACK = 60.0


async def wait_for(
    view: LiveState,
    clock: Clock,
    goal: Goal,
    names: Names,
    *,
    deadline: float | None,
    on_progress: Callable[[list[str], Progress], None],
) -> Progress:
    """Returns the goal's progress once it is final, or when time is up. Raises StoreError if the store stays away.

    Without a `deadline`, it gives up only when no resource that matters has changed for longer than any step may take.
    `on_progress` is called after each look, with the resources that `names` gives and those that are still busy.
    """
    last_seen, give_up_at = None, 0.0
    errors: dict[str, tuple[str, str]] = {}
    while True:
        state = view.state
        progress = goal(state)
        _keep_errors(state, progress, errors)
        watched = [*names(state), *progress.busy]
        on_progress(watched, progress)
        if progress.final:
            return progress
        related = _related(state, watched)
        seen = [(record.status.state, record.status.node) for record in map(state.resources.get, related) if record]
        if deadline is not None:
            give_up_at = deadline
        elif seen != last_seen:
            last_seen, give_up_at = seen, clock.now() + _longest_step(state, related)
        if clock.now() >= give_up_at:
            return progress
        await view.advance(give_up_at - clock.now() + 1e-6)


def _keep_errors(state: State, progress: Progress, errors: dict[str, tuple[str, str]]) -> None:
    """A resource that has reached `error` has failed the command, although the manager goes on to retry it.

    `errors` has the digest of each definition that failed, and the words. They do not count against a new definition,
    which a group's instances get one at a time.
    """
    errors |= {name: (state.resources[name].failures.definition, text) for name, text in progress.given_up.items()}
    resources = state.catalog.resources
    given_up = {
        name: text
        for name, (digest, text) in errors.items()
        if name in resources and digest_of(resources[name]) == digest
    }
    progress.busy = [name for name in progress.busy if name not in given_up]
    progress.failures += [text for name, text in given_up.items() if name not in progress.given_up]


def _related(state: State, names: list[str]) -> list[str]:
    """Returns the resources, and all that they may have to wait for. No names stand for every resource."""
    catalog = state.catalog
    found = list(dict.fromkeys(names or catalog.resources))
    seen = set(found)
    for name in found:
        resource = catalog.resources.get(name)
        needed = resource.requires + resource.after + resource.beside if resource else ()
        near = [*catalog.followers.get(name, ()), *(part for each in needed for part in catalog.parts(each))]
        for other in near + [each for unit in catalog.partners.get(name, ()) for each in unit]:
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found


def _longest_step(state: State, names: list[str]) -> float:
    """Returns how long a resource may stay in one state while nothing is wrong."""
    resources = [state.catalog.resources[name] for name in names if name in state.catalog.resources]
    resources += [order.resource for name in names for order in state.orders.get(name, {}).values()]
    away = {name for name in names if name in state.resources and state.resources[name].placement.home}
    steps = (
        (each.start_timeout + 2 * each.stop_timeout + each.unknown_timeout) * (each.max_restart + 1)
        + (each.migrate_timeout if isinstance(each.run, Vm) and each.live_migration else 0)
        + (each.failback_delay if each.name in away else 0)
        for each in resources
    )
    promises = (lock.terms.promise or 0.0 for lock in live_locks(state).values())
    return max(steps, default=0.0) + max(promises, default=0.0) + state.config.cluster.join_wait + SLACK
