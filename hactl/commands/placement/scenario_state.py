"""Turns a scenario file into the state that the store would hold as the scenario begins, for `hactl plan --from`."""

from hacore.cluster.state import State
from hacore.records.locks import Lock, Terms
from hacore.records.nodes import Enrolment, NodeRecord, NodeState
from hacore.records.orders import Action, Order, ProbeRound, Report, Status
from hacore.records.resources import Lifetime, Placement, ResourceRecord, Wish
from hacrm.decide.planning.dry_run import first_state
from hactl.sim.scenario.model import Scenario, capacity_of

EPOCH = "scenario"
WATCHDOG_TIMEOUT = 1.0  # Any value will do, since placement asks only whether a node has a watchdog.


def state_of(scenario: Scenario) -> State:
    """Every host that is on has its lock and has probed, and what runs is adopted. The steps play no part."""
    state = first_state(scenario.config)
    for host in scenario.hosts:
        _add_node(state, scenario, host)
    for name, resource in state.catalog.resources.items():
        wish = Wish(scenario.wishes[name], resource.state_revision) if name in scenario.wishes else None
        placement = Placement(target=scenario.running.get(name))
        state.resources[name] = ResourceRecord(Lifetime(resource.uid, wish), placement=placement)
    for name, host in scenario.running.items():
        if running := state.catalog.resources.get(name) or scenario.resource(name):
            state.orders[name] = {host: Order(0, EPOCH, Action.START, running)}
            state.reports[name] = {host: Report(EPOCH, 0, Status.RUNNING)}
    return state


def _add_node(state: State, scenario: Scenario, host: str) -> None:
    cpu, memory = capacity_of(scenario.config, host)
    state.enrolments[host] = Enrolment(host, (), 0, 0, cpu=cpu, memory=memory)
    if host in scenario.off:
        state.nodes[host] = NodeRecord(NodeState.OFFLINE)
        return
    settings = scenario.config.cluster
    state.nodes[host] = NodeRecord(NodeState.ONLINE, epoch=EPOCH, maintenance=host in scenario.maintenance)
    state.locks[host] = Lock(EPOCH, "", Terms(0, settings.lock_timeout, settings.stop_grace, WATCHDOG_TIMEOUT))
    missing = (name for name, faults in scenario.faults.items() if faults.missing and faults.on in (None, host))
    state.probe_rounds[host] = ProbeRound(EPOCH, 0, dict.fromkeys(missing, "it is not installed"))
