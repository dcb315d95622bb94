"""Makes up replicas, roles, what runs beside them, and what is not exclusive."""

from copy import deepcopy
from random import Random

from hactl.sim.random.cluster import is_valid
from hactl.sim.random.draft import Part, ScenarioDraft
from hactl.sim.random.postgres import as_postgres
from hactl.sim.scenario.edits import merged
from hactl.sim.scenario.model import Table

PROXY = "proxy"  # It has replicas, and no role.
STORE = "kv"
ROLE = f"{STORE}/primary"
CACHE = "cache"  # It has one copy, which is not exclusive.
TIMES = ("300ms", "1500ms", "4s")


def _service(draft: ScenarioDraft, name: str) -> Table:
    run: Table = draft.pick(
        (
            {"type": "process", "command": ["serve", name]},
            {"type": "systemd", "unit": f"{name}.service"},
            {"type": "ocf", "agent": "heartbeat:Dummy", "params": {"name": name}},
        )
    )
    policies: tuple[tuple[float, Table], ...] = (
        (0.15, {"priority": draft.pick((1, 2))}),
        (0.15, {"failback": False}),
        (0.2, {"max_restart": draft.pick((0, 2))}),
        (0.25, {"start_timeout": "6s", "stop_timeout": "6s", "unknown_timeout": "8s"}),
        (0.4, {"check": {"tcp": "127.0.0.1:7000", "interval": "2s", "timeout": "1s", "failures": 2}}),
        (0.3 * ("memory" in draft.config["nodes"][draft.hosts[0]]), {"memory": "1GiB"}),
    )
    for probability, policy in policies:
        if draft.chance(probability):
            run |= policy
    return run


def replica_count(draft: ScenarioDraft) -> int | str:
    return draft.pick((0, 0, 0, 2, 3)) or "all"


def _add(draft: ScenarioDraft, part: Table) -> None:
    if is_valid(candidate := merged(draft.config, part)):
        draft.config = candidate
        for name, table in part.get("resources", {}).items():
            if name not in draft.removed:
                draft.resources[name] = draft.resources.get(name, {}) | deepcopy(table)


def _proxy(draft: ScenarioDraft) -> None:
    if draft.chance(0.5):
        _add(draft, {"resources": {PROXY: _service(draft, PROXY) | {"replicas": replica_count(draft)}}})


def _store(draft: ScenarioDraft) -> None:
    if PROXY in draft.resources and draft.chance(0.3):
        return
    table: Table = _service(draft, STORE) | {"replicas": replica_count(draft)}
    if table["type"] == "ocf" and draft.chance(0.7):
        table["primary"] = True
        if draft.chance(0.5):
            table["params"]["notify"] = True
    else:
        keys = ["promote", "demote", "is_primary", *(key for key in ("position", "follow") if draft.chance(0.85))]
        table["primary"] = {key: ["kvctl", key] for key in keys}
    # The choice has dice of its own, so that the histories without PostgreSQL do not depend on it.
    _add(draft, {"resources": {STORE: as_postgres(table, Random(f"postgres {draft.seed}"))}})


def _cache(draft: ScenarioDraft) -> None:
    if draft.chance(0.35):
        _add(draft, {"resources": {CACHE: _service(draft, CACHE) | {"exclusive": False}}})


def _anchors(draft: ScenarioDraft) -> list[str]:
    own = [name for name in (PROXY, STORE, CACHE, "vip") if name in draft.resources]
    return own + [ROLE] * 2 * (STORE in own)


def _neighbours(draft: ScenarioDraft) -> None:
    """Ties resources to the replicas, directly and in chains."""
    older = [name for name in draft.config["resources"] if name[0] == "r" and name not in draft.removed]
    for name, run in (("vip", {"type": "ip", "address": "192.0.2.200/24"}), ("app", _service(draft, "app"))):
        if draft.chance(0.6):
            anchors = sorted(set(draft.some(_anchors(draft), 1, draft.pick((1, 1, 2)))))
            _add(draft, {"resources": {name: run | {draft.pick(("beside", "beside", "beside", "requires")): anchors}}})
    if older and draft.chance(0.25):
        _add(draft, {"resources": {draft.pick(older): {"beside": [draft.pick(_anchors(draft))]}}})
    if PROXY in draft.resources and STORE in draft.resources and draft.chance(0.4):
        _add(draft, {"resources": {PROXY: {draft.pick(("beside", "requires", "after")): [STORE]}}})
    if draft.chance(0.2):
        base = draft.pick([name for name in _anchors(draft) if name not in (CACHE, "vip")])
        layers = {name: _service(draft, name) for name in ("fs", "share")}
        _add(draft, {"resources": layers, "rules": {"layers": {"type": "stack", "resources": [base, *layers]}}})


def node_rule(draft: ScenarioDraft) -> Table:
    name = draft.pick([name for name in _anchors(draft) if name != CACHE])
    where: Table = draft.pick(
        (
            {"nodes": {host: draft.pick((1, 2)) for host in draft.some(draft.hosts, 1, 3)}},
            {"selector": draft.pick(("zone=a", "zone!=a", "uplink!=down"))},
        )
    )
    return {"type": "node-affinity", "resources": [name], "strict": draft.chance(0.35)} | where


def _rules(draft: ScenarioDraft) -> None:
    for number in range(draft.pick((0, 0, 1, 2))):
        _add(draft, {"rules": {f"home{number}": node_rule(draft)}})


def _faults(draft: ScenarioDraft) -> None:
    for name in dict.fromkeys(_anchors(draft)):
        fault: Table = {key: draft.pick(TIMES) for key in ("start_time", "stop_time") if draft.chance(0.3)}
        if draft.chance(0.2):
            fault |= draft.pick(
                ({"start_failures": draft.pick((1, 2, 5))}, {"stop_fails": True}, {"crash_after": "6s"})
            )
            fault |= {"on": draft.host()} if draft.chance(0.6) else {}
        if name == STORE:
            extras: Table = {"remembers_role": True, "follow_failures": 3, "follow_time": draft.pick(TIMES)}
            fault |= {key: value for key, value in extras.items() if draft.chance(0.35)}
        if fault:
            draft.sim["faults"][name] = fault


def _already_running(draft: ScenarioDraft) -> None:
    if "running" not in draft.sim:
        return
    for name in (PROXY, STORE):
        hosts = draft.some(draft.hosts, 1, 5) if name in draft.resources else []
        draft.sim["running"] |= {f"{name}@{host}": host for host in hosts}
        if name == STORE and hosts and draft.chance(0.7):
            draft.sim["running"][ROLE] = hosts[0]


REPLICATED_PARTS: tuple[Part, ...] = (_proxy, _store, _cache, _neighbours, _rules, _faults, _already_running)
