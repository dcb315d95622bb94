"""Reviews the nodes, and passes over those of which nothing has changed since a review that changed nothing."""

from hacore.records import keys
from hacore.records.nodes import NodeState
from hacrm.decide.cluster import directive
from hacrm.decide.cluster.generations import is_gathering
from hacrm.decide.cluster.hold import holding_back
from hacrm.decide.draft import Draft
from hacrm.decide.facts import Facts
from hacrm.decide.node import states
from hacrm.decide.planning.node_infos import node_info_of
from hacrm.placement.model import NodeInfo


class NodeSurvey:
    def __init__(self) -> None:
        self._shared: tuple[object, ...] = ()
        self._catalog: object = None
        self._calm: dict[str, tuple[object, ...]] = {}  # Each calm node's review has read these records and facts.
        self._node_infos: dict[str, NodeInfo] = {}
        self._directed: tuple[object, ...] = ()

    def review(self, draft: Draft, facts: Facts) -> None:
        """Reviews each node, and then the cluster as a whole."""
        changed = self._review_nodes(draft, facts) or _read_for_the_directive(draft) != self._directed
        if changed or holding_back(draft) or is_gathering(draft):
            directive.review_cluster(draft)
            self._directed = _read_for_the_directive(draft)

    def _review_nodes(self, draft: Draft, facts: Facts) -> bool:
        state, changed = draft.state, False
        shared = (draft.manager_state.generation, set(state.damaged), draft.node_names())
        if shared != self._shared or draft.catalog is not self._catalog:
            self._shared, self._catalog, self._calm, self._node_infos = shared, draft.catalog, {}, {}
            changed = True
        for name in draft.node_names():
            read = (
                draft.changed_nodes.get(name) or state.nodes.get(name),
                state.locks.get(name),
                state.enrolments.get(name),
                state.probe_rounds.get(name),
                state.boot_attributes.get(name),
                state.node_attributes.get(name),
                state.clones.get(name),
                facts.fence_problems.get(name),
                name in facts.silent,
            )
            if self._calm.get(name) != read or name in draft.ended_locks:
                changed = True
                self._calm.pop(name, None)
                self._node_infos.pop(name, None)
                states.review_node(draft, name, facts)
                if _is_calm(draft, name):
                    self._calm[name] = read
        return changed

    def node_infos(self, draft: Draft) -> dict[str, NodeInfo]:
        """Call this after `review`."""
        kept, newcomers = self._node_infos, draft.directive.newcomers
        node_infos = {
            name: (name not in newcomers and kept.get(name)) or node_info_of(draft, name) for name in draft.node_names()
        }
        self._node_infos = {name: node_infos[name] for name in self._calm if name not in newcomers}
        return node_infos


def _read_for_the_directive(draft: Draft) -> tuple[object, ...]:
    """Returns what the directive rests on, apart from the nodes and the config."""
    state = draft.state
    departed = [name for name in state.candidates if draft.live_lock(name) is None]
    revisions = [state.revisions.get(prefix + name) for name in departed for prefix in (keys.CANDIDATES, keys.LOCKS)]
    return draft.directive, state.identity, state.leader, state.absences, dict(state.candidates), revisions


def _is_calm(draft: Draft, name: str) -> bool:
    """The review of any other node also depends on the time, on orders, or on other nodes."""
    record = draft.node(name)
    changing = name in draft.changed_nodes or name in draft.ended_locks or name in draft.state.clones
    return not (changing or record.state is NodeState.UNKNOWN or record.clone or record.fence is not None)
