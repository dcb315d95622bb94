"""Makes up the cluster at time 0. To add a kind of thing, add a function to PARTS."""

from copy import deepcopy

from hacore.config.mistakes import InvalidConfig
from hacore.config.model import ShutdownPolicy
from hacore.config.reader import MAIN, parse
from hactl.sim.random.draft import Part, ScenarioDraft
from hactl.sim.scenario.edits import merged
from hactl.sim.scenario.model import Table
from hactl.sim.scenario.writer import to_toml

GROUP = "pool"


def new_resource(draft: ScenarioDraft, number: int) -> Table:
    run: Table = draft.pick(
        (
            {"type": "process", "command": ["serve", f"r{number}"]},
            {"type": "systemd", "unit": f"r{number}.service"},
            {"type": "ip", "address": f"192.0.2.{number}/24"},
            {"type": "ocf", "agent": "heartbeat:Dummy"},
            {"type": "vm", "domain": f"r{number}"},
            {"type": "vm", "domain": f"r{number}"},
        )
    )
    policies: tuple[tuple[float, Table], ...] = (
        (0.08, {"state": "stopped"}),
        (0.15, {"priority": draft.pick((1, 2))}),
        (0.15, {"failback": False}),
        (0.2, {"max_restart": draft.pick((0, 2)), "max_relocate": draft.pick((0, 1, 2))}),
        (0.15, {"on_stop_failure": "fence"}),
        (0.25, {"start_timeout": "6s", "stop_timeout": "6s", "migrate_timeout": "8s", "unknown_timeout": "8s"}),
        (0.2, {"check": {"tcp": f"127.0.0.1:{8000 + number}", "interval": "2s", "timeout": "1s", "failures": 2}}),
        (0.6 * ("memory" in draft.config["nodes"][draft.hosts[0]]), {"memory": f"{draft.pick((1, 2, 3, 5))}GiB"}),
    )
    for probability, policy in policies:
        if draft.chance(probability):
            run |= policy
    return run


def _settings(draft: ScenarioDraft) -> None:
    settings: Table = {
        "shutdown_policy": draft.pick(list(ShutdownPolicy)).value,
        "join_wait": draft.pick(("2s", "10s")),
    }
    if draft.chance(0.25):
        settings |= {"lock_timeout": draft.pick(("6s", "12s")), "stop_grace": draft.pick(("1s", "3s"))}
    if draft.chance(0.3):
        settings |= {"scheduler": draft.pick(("static", "dynamic")), "rebalance_on_start": draft.chance(0.5)}
    settings |= {"shutdown_timeout": draft.pick(("15s", "40s")), "reboot_wait": draft.pick(("10s", "60s"))}
    draft.config["cluster"] = settings | {"max_migrations": draft.pick((1, 2))}
    draft.sim["boot_time"] = draft.pick(("2s", "8s", "20s"))
    draft.sim["noise"] = "harsh" if draft.chance(0.5) else "mild"


def _nodes(draft: ScenarioDraft) -> None:
    tight, fenced = draft.chance(0.35), draft.chance(0.3)
    draft.config["nodes"] = {}
    for number, host in enumerate(draft.hosts):
        entry: Table = {"labels": {"zone": "ab"[number % 2]}}
        if tight:
            entry["memory"] = f"{draft.pick((4, 6, 8))}GiB"
        if fenced and draft.chance(0.8):
            entry["fence"] = {"agent": "fence_ipmilan", "action": draft.pick(("reboot", "reboot", "off"))}
        draft.config["nodes"][host] = entry


def _resources(draft: ScenarioDraft) -> None:
    for number in range(1, draft.random.randint(2, 6) + 1):
        resource = new_resource(draft, number)
        if draft.resources and draft.chance(0.2):
            resource[draft.pick(("requires", "after"))] = [draft.resource()]
        draft.resources[f"r{number}"] = resource
    draft.config["resources"] = deepcopy(draft.resources)


def _group(draft: ScenarioDraft) -> None:
    """Adds a group whose pool is no larger than it must be, so that addresses change hands under the invariant."""
    if not draft.chance(0.2):
        return
    members = {
        "ip": {"type": "ip", "address": "{{address}}/24"},
        "app": {"type": "process", "command": ["serve", "{{address}}"], "requires": ["ip"]},
    }
    group: Table = {"instances": 2, "min": 1, "max": 3, "pools": {"address": "198.51.100.1-198.51.100.3"}}
    if draft.chance(0.4):
        group["autoscale"] = {"metric": "requests", "above": 100, "below": 20, "window": "2s", "cooldown": "4s"}
    draft.config["groups"] = {GROUP: group | {"members": members}}


def new_rule(draft: ScenarioDraft) -> Table:
    names = list(draft.resources)
    strict = draft.chance(0.6)
    together = {"type": "resource-affinity", "resources": draft.some(names, 2, 3), "strict": strict}
    near = {"type": "node-affinity", "resources": draft.some(names, 1, 2), "strict": strict}
    rule: Table = draft.pick(
        (
            {"type": "stack", "resources": sorted(draft.some(names, 2, 3))},
            together | {"affinity": "positive"},
            together | {"affinity": "negative"},
            together | {"affinity": draft.pick(("positive", "negative")), "topology": "zone"},
            near | {"nodes": {host: draft.pick((1, 2)) for host in draft.some(draft.hosts, 1, 3)}},
            near | {"selector": draft.pick(("zone=a", "zone!=a"))},
        )
    )
    return rule


def _rules(draft: ScenarioDraft) -> None:
    for number in range(draft.pick((0, 0, 1, 2, 3))):
        candidate = merged(draft.config, {"rules": {f"rule{number}": new_rule(draft)}})
        if is_valid(candidate):
            draft.config = candidate


def is_valid(config: Table) -> bool:
    try:
        parse({MAIN: to_toml(config)})
    except InvalidConfig:
        return False
    return True


def _faults(draft: ScenarioDraft) -> None:
    faults = {}
    members = [f"{GROUP}/{index}/{each}" for index in (1, 2) for each in ("ip", "app") if "groups" in draft.config]
    for name in (*draft.resources, *members):
        fault: Table = {}
        for key in ("start_time", "stop_time", "migrate_time"):
            if draft.chance(0.35):
                fault[key] = draft.pick(("300ms", "1500ms", "4s", "9s"))
        if draft.chance(0.25):
            fault |= draft.pick(
                (
                    {"start_failures": draft.pick((1, 2, 5))},
                    {"migrate_failures": draft.pick((1, 3))},
                    {"stop_fails": True},
                    {"stop_fails": True},
                    {"crash_after": draft.pick(("1s", "6s"))},
                )
            )
            fault |= {"on": draft.host()} if draft.chance(0.5) else {}
        if fault:
            faults[name] = fault
    draft.sim["faults"] = faults


def _already_running(draft: ScenarioDraft) -> None:
    """The cluster cannot know of such a copy before its host has enrolled, so no fault comes that early."""
    if draft.chance(0.25):
        draft.sim["running"] = {name: draft.host() for name in draft.some(list(draft.resources), 1, 3)}
        draft.sim["noise"] = "mild"
        draft.config["cluster"]["join_wait"] = "10s"
        draft.now = draft.calm_until = 12.0
    else:
        draft.now = draft.pick((0.05, 3.0, 12.0, 12.0))


PARTS: tuple[Part, ...] = (_settings, _nodes, _resources, _group, _rules, _faults, _already_running)
