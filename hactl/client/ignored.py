"""What ignored resources need. The cluster leaves that in place, so a command that does not has to warn."""

from collections.abc import Collection, Iterable

from hacore.cluster.state import State
from hacore.cluster.status import wish_of
from hacore.config.model import Wanted
from hactl.wording import listed


def running_ignored(state: State) -> list[str]:
    resources = (state.catalog.resources.get(name) for name in sorted(state.orders))
    return [
        each.name
        for each in resources
        if each is not None and (wish_of(each, state.resources.get(each.name)) or each.state) is Wanted.IGNORED
    ]


class IgnoredNeeds:
    """Notes what each running, ignored resource requires, directly or not. Do that before the command changes it."""

    def __init__(self, state: State) -> None:
        self._needs: dict[str, set[str]] = {}
        self.add(state)

    def add(self, state: State) -> None:
        for name in running_ignored(state):
            self._needs.setdefault(name, set()).update(_requirements(state, name))

    @property
    def any(self) -> bool:
        return any(self._needs.values())

    def warnings(self, disturbed: Iterable[str], verb: str, *, managed: Collection[str] = ()) -> list[str]:
        """`verb` says what becomes of the `disturbed` resources. The command ends the ignoring of the `managed`."""
        names = set(disturbed)
        return [
            f"{name} is ignored and may be running, but this {verb} {listed(sorted(hit))}, which it requires."
            for name, needs in self._needs.items()
            if name not in managed and (hit := needs & names)
        ]


def _requirements(state: State, name: str) -> set[str]:
    found, resources = {name}, state.catalog.resources
    for each in (queue := [name]):
        near = [state.catalog.on_node(anchor, node) for anchor in resources[each].beside for node in state.orders[each]]
        anywhere = [part for one in resources[each].requires for part in state.catalog.replicas.get(one, (one,))]
        for required in near + anywhere:
            if required not in found and required in resources and required in state.orders:
                found.add(required)
                queue.append(required)
    return found - {name}
