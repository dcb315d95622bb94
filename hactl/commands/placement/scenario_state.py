"""Turns a scenario file into the state that the store would hold as the scenario begins, for `hactl plan --from`."""

from msgspec.structs import replace

from hacore.cluster.attributes import score_name
from hacore.cluster.state import State
from hacore.config.model import Primary
from hacore.config.replicas import replica_name, role_name
from hacore.records.attributes import Attribute, Attributes
from hacore.records.locks import Lock, Terms
from hacore.records.nodes import Enrolment, NodeRecord, NodeState
from hacore.records.orders import Action, Order, ProbeRound, Report, Status
from hacore.records.resources import Election, Lifetime, Placement, ResourceRecord, Wish
from hacrm.decide.planning.dry_run import first_state
from hactl.commands.placement.arming import WATCHDOG_TIMEOUT
from hactl.sim.scenario.model import Scenario, capacity_of

EPOCH = "scenario"
TERM = 1


def state_of(scenario: Scenario) -> State:
    """Every host that is on has its lock and has probed, and what runs is adopted. The steps play no part."""
    state = first_state(scenario.config)
    for host in scenario.hosts:
        _add_node(state, scenario, host)
    if state.catalog.replicas:
        state.use_config(None, scenario.config)  # The catalog now has replicas for these nodes.
    # Nothing in a state is changed in place, so the resources of one host share these.
    placements = {host: Placement(target=host) for host in (None, *scenario.hosts)}
    reports = {host: {host: Report(EPOCH, 0, Status.RUNNING)} for host in scenario.hosts}
    resources = state.catalog.resources
    wishes = {part: wanted for name, wanted in scenario.wishes.items() for part in state.catalog.parts(name)}
    for name, resource in resources.items():
        wanted = wishes.get(name)
        wish = Wish(wanted, resource.state_revision) if wanted else None
        placement = placements[scenario.running.get(name)]
        state.resources[name] = ResourceRecord(Lifetime(resource.uid, wish), placement=placement)
    for name, host in scenario.running.items():
        if running := resources.get(name) or scenario.resource(name):
            state.orders[name] = {host: Order(0, EPOCH, Action.START, running)}
            state.reports[name] = reports[host]
    for name in state.catalog.replicas:
        if role_name(name) in resources and (primary := scenario.running.get(role_name(name))):
            _add_followers(state, scenario, name, primary)
    return state


def _add_followers(state: State, scenario: Scenario, name: str, primary: str) -> None:
    """Every replica that runs has the primary's data. For an OCF agent, a promotion score says so."""
    hosts = [host for host in scenario.hosts if replica_name(name, host) in scenario.running]
    election = Election(primary, TERM, following=tuple(host for host in hosts if host != primary))
    state.orders[role_name(name)] = {primary: replace(state.orders[role_name(name)][primary], id=TERM)}
    state.resources[role_name(name)] = replace(state.resources[role_name(name)], election=election)
    for host in hosts if state.config.resources[name].primary == Primary() else ():
        known = state.node_attributes.get(host, Attributes(owner=host))
        state.node_attributes[host] = replace(known, values={**known.values, score_name(name): Attribute("1", name)})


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
