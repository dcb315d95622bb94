"""Makes up what happens. To add a kind of incident, add a function to INCIDENTS."""

from hacore.config.quantities import parse_duration
from hacore.records.locks import Terms
from hactl.sim.random.cluster import GROUP, new_resource
from hactl.sim.random.draft import Part, ScenarioDraft

DAEMONS = ("halrm", "halrm", "hacrm", "hacrm", "watchdog")


def _power_cut(draft: ScenarioDraft) -> None:
    hosts = draft.hosts if draft.chance(0.1) else [draft.host()]
    draft.do(*(f"power {host} off" for host in hosts))
    for host in hosts:
        draft.do(f"power {host} on", after=draft.fault_duration())


def _unplug(draft: ScenarioDraft) -> None:
    hosts = draft.some(draft.hosts, 1, draft.pick((1, 1, 2, 5)))
    draft.for_a_while([f"network {host} off" for host in hosts], [f"network {host} on" for host in hosts])


def _cut_links(draft: ScenarioDraft) -> None:
    side = draft.some(draft.hosts, 1, 2)
    pairs = [(one, other) for one in side for other in draft.hosts if other not in side and draft.chance(0.85)]
    how, inward = draft.pick(("off", "one-way")), draft.chance(0.4)
    links = [f"link {other} {one}" if inward else f"link {one} {other}" for one, other in pairs]
    draft.for_a_while([f"{link} {how}" for link in links], [f"{link} on" for link in links])


def _store_outage(draft: ScenarioDraft) -> None:
    draft.for_a_while([f"store {draft.pick(('off', 'off', 'full'))}"], ["store on"])


def _turns(draft: ScenarioDraft) -> str:
    return f" after={draft.random.randint(1, draft.pick((8, 40, 150)))}" if draft.chance(0.7) else ""


def _pause(draft: ScenarioDraft) -> None:
    daemon = f"{draft.host()} {draft.pick(DAEMONS)}"
    draft.for_a_while([f"pause {daemon}{_turns(draft)}"], [f"resume {daemon}"])


def _kill(draft: ScenarioDraft) -> None:
    daemon = draft.pick(DAEMONS)
    draft.do(*(f"kill {host} {daemon}{_turns(draft)}" for host in draft.some(draft.hosts, 1, draft.pick((1, 3)))))


def _strike_mid_work(draft: ScenarioDraft) -> None:
    work = draft.pick((_move, _move, _move, _stop_and_start, _maintenance, _disarm, _leave, _redefine, _retime))
    work(draft)
    strike(draft)


def strike(draft: ScenarioDraft) -> None:
    """Strikes daemons in the middle of a piece of work, and not while they idle."""
    for host in draft.some(draft.hosts, 1, 3):
        daemon, turns = f"{host} {draft.pick(('halrm', 'hacrm'))}", f"after={draft.random.randint(1, 70)}"
        if draft.chance(0.5):
            draft.do(f"kill {daemon} {turns}")
        else:
            draft.for_a_while([f"pause {daemon} {turns}"], [f"resume {daemon}"])
    if draft.chance(0.4):
        draft.now += draft.random.uniform(0, draft.pick((0.05, 2.0)))
        draft.pick((_unplug, _cut_links, _power_cut, _store_outage))(draft)


def _close_call(draft: ScenarioDraft) -> None:
    """A host comes back just as its lock or its promise runs out, while managers may be slow."""
    host, settings = draft.host(), draft.config["cluster"]
    lock, grace = parse_duration(settings.get("lock_timeout", 8)), parse_duration(settings.get("stop_grace", 2))
    away = draft.pick((lock, lock + grace, Terms(0, lock, grace, 2.0).promise or 0)) + draft.random.uniform(-1.5, 0.5)
    fault, cure = draft.pick(
        ((f"network {host} off", f"network {host} on"), (f"pause {host} halrm{_turns(draft)}", f"resume {host} halrm"))
    )
    draft.do(fault)
    draft.do(cure, after=away)
    for manager in draft.some(draft.hosts, 0, 3):
        draft.do(f"pause {manager} hacrm after={draft.random.randint(1, 40)}", after=away - draft.random.random())
        draft.do(f"resume {manager} hacrm", after=away + draft.fault_duration())
    draft.now += away * draft.pick((0, 0.5, 1))


def _restart(draft: ScenarioDraft) -> None:
    draft.do(f"restart {draft.host()} {draft.pick(DAEMONS)}")


def _leave(draft: ScenarioDraft) -> None:
    host = draft.host()
    draft.spared.add(host)
    fault, cure = draft.pick(
        (
            (f"reboot {host}", f"power {host} on"),
            (f"shutdown {host}", f"power {host} on"),
            (f"stop {host} halrm", f"start {host} halrm"),
        )
    )
    draft.for_a_while([fault], [cure])


def _resource_fails(draft: ScenarioDraft) -> None:
    name = draft.resource()
    draft.do(f"{draft.pick(('crash', 'crash', 'hang', 'by-hand stop'))} {name}")


def _start_by_hand(draft: ScenarioDraft) -> None:
    name = draft.pick(list(draft.config["resources"]))
    if name in draft.resources:
        draft.unprotected = True
        draft.do(f"by-hand start {name} {draft.host()}")


def _blind_monitors(draft: ScenarioDraft) -> None:
    host = draft.host()
    draft.for_a_while([f"monitors {host} off"], [f"monitors {host} on"])


def _dead_fence_device(draft: ScenarioDraft) -> None:
    draft.do(f"fence-device {draft.host()} off")


def _move(draft: ScenarioDraft) -> None:
    draft.do(f"hactl move {draft.resource()} {draft.host()}{' --offline' * draft.chance(0.2)}")


def _stop_and_start(draft: ScenarioDraft) -> None:
    name, verb = draft.resource(), draft.pick(("stop", "stop", "ignore"))
    draft.unprotected |= verb == "ignore"
    draft.for_a_while([f"hactl {verb} {name}"], [f"hactl {draft.pick(('start', 'start', 'start', 'clear'))} {name}"])


def _maintenance(draft: ScenarioDraft) -> None:
    command = f"hactl node maintenance {draft.host()}"
    draft.for_a_while([f"{command} on{' --force' * draft.chance(0.3)}"], [f"{command} off"])


def _disarm(draft: ScenarioDraft) -> None:
    draft.unprotected = True
    draft.remedies["hactl arm --force"] = None
    draft.for_a_while([f"hactl disarm --mode {draft.pick(('freeze', 'ignore'))}"], ["hactl arm --force"])


def _stop_cluster(draft: ScenarioDraft) -> None:
    draft.remedies["hactl cluster start"] = None
    draft.for_a_while(["hactl cluster stop"], ["hactl cluster start"])


def _fence(draft: ScenarioDraft) -> None:
    draft.do(f"hactl node fence {draft.host()}")


def _add_resource(draft: ScenarioDraft) -> None:
    number = len(draft.resources) + len(draft.removed) + 1
    draft.resources[f"r{number}"] = resource = new_resource(draft, number)
    draft.change(set={"resources": {f"r{number}": resource}})


def _remove_resource(draft: ScenarioDraft) -> None:
    """Removes a resource, but not an ignored one, which would be left running with nothing to stop it."""
    name = draft.resource()
    needed = [need for each in draft.resources.values() for need in each.get("requires", []) + each.get("after", [])]
    ruled = [each for rule in draft.config.get("rules", {}).values() for each in rule["resources"]]
    if len(draft.resources) > 1 and name not in needed + ruled and not draft.unprotected:
        del draft.resources[name]
        draft.removed.add(name)
        draft.change(unset=[f"resources.{name}"])


def _redefine(draft: ScenarioDraft) -> None:
    name, edition = draft.resource(), len(draft.steps)
    changes = {
        "process": {"command": ["serve", name, f"v{edition}"]},
        "ocf": {"params": {"edition": edition}},
        "systemd": {"unit": f"{name}-v{edition}.service"},
    }
    policy = draft.pick(({"priority": draft.pick((0, 3))}, {"state": draft.pick(("started", "stopped"))}))
    change = policy if draft.unprotected else changes.get(draft.resources[name]["type"], policy)
    draft.change(set={"resources": {name: change}})


def _scale(draft: ScenarioDraft) -> None:
    group = draft.config.get("groups", {}).get(GROUP)
    for _ in range(draft.pick((1, 2, 3)) if group else 0):
        count = draft.pick((1, 2, 3))
        if "autoscale" in group:
            draft.do(f"metric requests {draft.pick((5, 500))}")
        elif draft.chance(0.5):
            draft.do(f"hactl scale {GROUP} {count}")
        else:
            draft.change(set={"groups": {GROUP: {"instances": count}}})
        draft.now += draft.random.uniform(0, 5)


def _retemplate(draft: ScenarioDraft) -> None:
    if "groups" in draft.config and not draft.unprotected:
        app = {"command": ["serve", "{{address}}", f"v{len(draft.steps)}"]}
        draft.change(set={"groups": {GROUP: {"members": {"app": app}}}})


def _remake_group(draft: ScenarioDraft) -> None:
    """Makes a new group with the name and the pool of one whose instances may still be running."""
    if "groups" in draft.config and not draft.unprotected:
        draft.change(unset=[f"groups.{GROUP}"])
        draft.now += draft.random.uniform(0.01, 2.0)
        draft.change(set={"groups": draft.config["groups"]})


def _retime(draft: ScenarioDraft) -> None:
    draft.change(set={"cluster": {"lock_timeout": draft.pick(("6s", "8s", "14s"))}})


def _relabel(draft: ScenarioDraft) -> None:
    draft.change(set={"nodes": {draft.host(): {"labels": {"zone": draft.pick("ab")}}}})


HOST_FAULTS = (_power_cut, _power_cut, _unplug, _unplug, _cut_links, _pause, _kill, _close_call, _leave, _store_outage)
INCIDENTS: dict[Part, float] = {
    _power_cut: 8,
    _unplug: 10,
    _cut_links: 7,
    _store_outage: 5,
    _pause: 10,
    _kill: 8,
    _strike_mid_work: 14,
    _close_call: 8,
    _restart: 3,
    _leave: 6,
    _resource_fails: 5,
    _start_by_hand: 2,
    _blind_monitors: 2,
    _dead_fence_device: 1,
    _move: 12,
    _stop_and_start: 5,
    _maintenance: 4,
    _disarm: 3,
    _stop_cluster: 1,
    _fence: 1,
    _add_resource: 2,
    _remove_resource: 2,
    _redefine: 3,
    _scale: 20,
    _retemplate: 6,
    _remake_group: 3,
    _retime: 2,
    _relabel: 1,
}
