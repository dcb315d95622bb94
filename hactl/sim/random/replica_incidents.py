"""Makes up what happens to replicas and roles. To add a kind of incident, add a function to INCIDENTS."""

from random import Random

from hactl.sim.random.cluster import is_valid
from hactl.sim.random.draft import Part, ScenarioDraft
from hactl.sim.random.incidents import HOST_FAULTS, strike
from hactl.sim.random.postgres import incidents_of
from hactl.sim.random.replicas import CACHE, PROXY, REPLICATED_PARTS, ROLE, STORE, node_rule, replica_count
from hactl.sim.scenario.edits import merged
from hactl.sim.scenario.model import Table

SHARE = 0.4  # This share of all histories has replicas.


def add_replicas(draft: ScenarioDraft, random: Random) -> None:
    """Adds replicas to the cluster, and their incidents both among the draft's and after them."""
    if random.random() >= SHARE:
        return
    earlier, draft.random = draft.random, random
    first, end = min((time for time, _ in draft.steps), default=draft.now), draft.now
    for part in REPLICATED_PARTS:
        part(draft)
    kinds = INCIDENTS | (ROLE_INCIDENTS if STORE in draft.resources else {})
    if draft.resources.get(STORE, {}).get("type") == "postgres":
        kinds |= incidents_of(STORE)
    chosen = random.choices(list(kinds), list(kinds.values()), k=random.randint(3, 9))
    among = random.randint(0, len(chosen) // 2)
    for incident, time in zip(chosen, sorted(random.uniform(first, end) for _ in range(among)), strict=False):
        draft.now = time
        incident(draft)
    # After a rest, the judge can tell what the cluster must know, and so holds it to more.
    draft.now = end + draft.pick((0, 45))
    if draft.now > end and draft.chance(0.7):
        draft.do("noise mild", after=-45)
    for incident in chosen[among:]:
        incident(draft)
        draft.now += random.uniform(0, draft.pick((0.3, 3.0, 16.0, 40.0)))
    draft.random = earlier


def _replicated(draft: ScenarioDraft) -> str:
    return draft.pick([name for name in (PROXY, STORE) if name in draft.resources])


def _part(draft: ScenarioDraft) -> str:
    name = _replicated(draft)
    others = [each for each in (CACHE, "vip") if each in draft.resources] + [ROLE] * (name == STORE)
    return draft.pick((name, f"{name}@{draft.host()}", f"{name}@{draft.host()}", *others))


def _host_fault(draft: ScenarioDraft) -> None:
    draft.pick(HOST_FAULTS)(draft)


def _fail(draft: ScenarioDraft) -> None:
    draft.do(f"{draft.pick(('crash', 'crash', 'hang', 'by-hand stop'))} {_part(draft)}")


def _stop_and_start(draft: ScenarioDraft) -> None:
    name = _part(draft)
    draft.for_a_while([f"hactl stop {name}"], [f"hactl start {name}"])


def _ignore(draft: ScenarioDraft) -> None:
    name = _part(draft)
    draft.unprotected = True
    draft.remedies[f"hactl start {name}"] = None
    draft.for_a_while([f"hactl ignore {name}"], [f"hactl start {name}"])


def _restart(draft: ScenarioDraft) -> None:
    draft.do(f"hactl restart {_part(draft)}")


def _start_by_hand(draft: ScenarioDraft) -> None:
    draft.do(f"by-hand start {_replicated(draft)} {draft.host()}")


def _set_attribute(draft: ScenarioDraft) -> None:
    host = draft.host()
    draft.for_a_while(
        [f"hactl node set {host} uplink=down{' --until-reboot' * draft.chance(0.5)}"],
        [f"hactl node unset {host} uplink"],
    )


def _recount(draft: ScenarioDraft) -> None:
    draft.change(set={"resources": {_replicated(draft): {"replicas": replica_count(draft)}}})


def _redefine(draft: ScenarioDraft) -> None:
    name, edition = _replicated(draft), len(draft.steps)
    changes = {"process": {"command": ["serve", name, f"v{edition}"]}, "ocf": {"params": {"edition": edition}}}
    change = changes.get(draft.resources[name]["type"], {"priority": 3})
    if not draft.unprotected:
        draft.change(set={"resources": {name: change}})


def _change_exclusive(draft: ScenarioDraft) -> None:
    if CACHE in draft.resources:
        draft.resources[CACHE]["exclusive"] = exclusive = not draft.resources[CACHE]["exclusive"]
        draft.unprotected = True
        draft.change(set={"resources": {CACHE: {"exclusive": exclusive}}})


def _add_rule(draft: ScenarioDraft) -> None:
    if not any(name.startswith("home") for name in draft.config.get("rules", ())) and "late" not in repr(draft.steps):
        rule: Table = {"rules": {"late": node_rule(draft)}}
        if is_valid(merged(draft.config, rule)):
            draft.change(set=rule)


def _lag(draft: ScenarioDraft) -> None:
    """A lag matters only if the role changes hands meanwhile."""
    replicas = [f"{STORE}@{host}" for host in draft.some(draft.hosts, 1, 2)]
    verb, after = draft.pick(("lag", "lag", "lag", "garble")), draft.random.uniform(0.2, 4)
    draft.do(*(f"{verb} {each} on" for each in replicas))
    draft.now += after
    draft.do(*(f"{verb} {each} off" for each in replicas), after=20 + draft.fault_duration())
    draft.pick((_host_fault, _host_fault, _move, _fail, _drain))(draft)


def _contest(draft: ScenarioDraft) -> None:
    """Puts the role on a known host, sets other replicas back, takes the role away, and disturbs the election."""
    primary = draft.host()
    others = [host for host in draft.hosts if host != primary]
    draft.do(f"hactl move {ROLE} {primary}")
    draft.now += draft.pick((1, 22, 22, 22))
    for host in draft.some(others, 1, len(others)):
        _set_back(draft, host)
    draft.now += draft.pick((0.3, 2, 2, 16))
    replica, target = f"{STORE}@{primary}", draft.pick(others)
    fault, cure, free_after = draft.pick(
        (
            (f"power {primary} off", f"power {primary} on", 16),
            (f"network {primary} off", f"network {primary} on", 16),
            (f"pause {primary} halrm", f"resume {primary} halrm", 16),
            (f"reboot {primary}", f"power {primary} on", 0),
            (f"hactl node maintenance {primary} on", f"hactl node maintenance {primary} off", 0),
            (f"hactl stop {replica}", f"hactl start {replica}", 0),
            (f"hactl move {ROLE} {target}", f"lag {STORE} off", 0),
            (f"{draft.pick(('crash', 'empty', 'hang', 'hactl restart'))} {replica}", f"lag {STORE} off", 0),
        )
    )
    draft.spared.add(primary)
    draft.do(fault)
    draft.do(cure, after=draft.pick((0, 30, 30)) + draft.fault_duration())
    draft.now += free_after + draft.random.uniform(0, draft.pick((0.05, 1.0)))
    if draft.chance(0.3):
        strike(draft)
    elif draft.chance(0.5):
        _set_back(draft, draft.host())
    draft.now += draft.pick((0, 10, 30))


def _set_back(draft: ScenarioDraft, host: str) -> None:
    replica = f"{STORE}@{host}"
    lag = f"lag {replica} on", f"lag {replica} off"
    fault, cure = draft.pick(
        (
            *(lag, lag, lag, lag),
            (f"garble {replica} on", f"garble {replica} off"),
            (f"hactl stop {replica}", f"hactl start {replica}"),
            (f"power {host} off", f"power {host} on"),
            (f"network {host} off", f"network {host} on"),
            (f"{draft.pick(('crash', 'empty'))} {replica}", f"lag {replica} off"),
        )
    )
    draft.do(fault)
    draft.do(cure, after=draft.pick((0, 20, 20, 40)) + draft.fault_duration())


def _empty(draft: ScenarioDraft) -> None:
    draft.do(f"empty {STORE}@{draft.host()}")


def _move(draft: ScenarioDraft) -> None:
    host = draft.host()
    draft.do(draft.pick((f"hactl move {ROLE} {host}", f"hactl move {ROLE} {host}", f"hactl promote {STORE} {host}")))
    if draft.chance(0.3):
        draft.do(f"lag {STORE}@{host} on", after=draft.random.uniform(0, 1))
        draft.do(f"lag {STORE}@{host} off", after=1 + draft.fault_duration())
    elif draft.chance(0.4):
        strike(draft)


def _drain(draft: ScenarioDraft) -> None:
    command = f"hactl node maintenance {draft.host()}"
    draft.for_a_while([f"{command} on"], [f"{command} off"])


def _accept_loss(draft: ScenarioDraft) -> None:
    draft.do(f"hactl promote {STORE} {draft.host()} --accept-loss")


def _promote_by_hand(draft: ScenarioDraft) -> None:
    draft.unprotected = True
    draft.do(f"by-hand start {ROLE} {draft.host()}")


INCIDENTS: dict[Part, float] = {
    _host_fault: 14,
    _fail: 8,
    _drain: 4,
    _stop_and_start: 4,
    _ignore: 1,
    _restart: 2,
    _start_by_hand: 1,
    _set_attribute: 2,
    _recount: 2,
    _redefine: 2,
    _change_exclusive: 2,
    _add_rule: 2,
}
ROLE_INCIDENTS: dict[Part, float] = {_contest: 30, _lag: 8, _move: 8, _empty: 3, _accept_loss: 1, _promote_by_hand: 1}
