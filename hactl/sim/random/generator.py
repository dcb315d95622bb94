"""Turns one seed into one scenario file: a cluster, incidents, time to recover, and perhaps a brief fault."""

from random import Random

from hacore.config.model import ShutdownPolicy
from hactl.sim.random.cluster import PARTS
from hactl.sim.random.draft import ScenarioDraft
from hactl.sim.random.identity import add_identity_incidents
from hactl.sim.random.incidents import INCIDENTS
from hactl.sim.random.overlaps import add_overlaps
from hactl.sim.random.replica_incidents import add_replicas
from hactl.sim.random.sickness import add_sickness, brief_fault
from hactl.sim.random.two_hosts import SHARE, add_two_hosts
from hactl.sim.scenario.model import Table
from hactl.sim.scenario.writer import to_toml

SETTLE_WITHIN = "400s"  # The longest pause before a retry is five minutes, and so is the wait for a lost manager.
TRY_AGAIN_EVERY = "20s"


def make_up(seed: int) -> str:
    random = Random(f"scenario {seed}")
    hosts = [f"node{number}" for number in range(1, random.choice((3, 3, 3, 3, 3, 4, 5)) + 1)]
    two_hosts = Random(f"two hosts {seed}")
    only_two = two_hosts.random() < SHARE
    draft = ScenarioDraft(seed, random, hosts[:2] if only_two else hosts)
    for part in PARTS:
        part(draft)
    # A history that draws on a few kinds of incident goes deeper into them than one that has them all.
    kinds = [kind for kind in INCIDENTS if draft.chance(0.6)] or list(INCIDENTS)
    for incident in random.choices(kinds, [INCIDENTS[kind] for kind in kinds], k=random.randint(3, 10)):
        incident(draft)
        draft.now += random.uniform(0, random.choice((0.02, 0.3, 3.0, 8.0, 16.0)))
    add_overlaps(draft, Random(f"overlaps {seed}"))
    add_replicas(draft, Random(f"replicas {seed}"))
    if only_two:
        add_two_hosts(draft, two_hosts)
    else:
        draft.remedies |= dict.fromkeys(add_identity_incidents(draft, Random(f"identity {seed}")))
    add_sickness(draft, Random(f"sickness {seed}"))
    end = draft.now + random.uniform(0, 15)

    sim = {"description": f"Random history {seed}.", "hosts": draft.hosts, "seed": seed, "audit_resets": True}
    steps = [*_in_order(draft, end), _recovery(draft), *brief_fault(draft, Random(f"brief fault {seed}"))]
    return to_toml(draft.config | {"sim": sim | draft.sim | {"steps": steps}})


def _in_order(draft: ScenarioDraft, end: float) -> list[Table]:
    timed = sorted([(0.0, {}), *(each for each in draft.steps if each[0] <= end)], key=lambda each: each[0])
    ends = [time for time, _ in timed[1:]] + [end]
    return [step | {"wait": round(until - time, 3)} for (time, step), until in zip(timed, ends, strict=True)]


def _recovery(draft: ScenarioDraft) -> Table:
    """The faults end, and the operator does only what the history has made necessary."""
    lines = ["heal", *draft.remedies]
    if (lost := draft.host()) not in draft.spared and draft.chance(0.2) and not _is_waited_for(draft, lost):
        lines.insert(0, f"wreck {lost}")
    if "groups" in draft.config:
        lines.append("metric requests 50")
    if draft.unprotected:
        lines.append("vouch")
    return {"do": lines, "wait": SETTLE_WITHIN, "settled": True, "again": TRY_AGAIN_EVERY}


def _is_waited_for(draft: ScenarioDraft, host: str) -> bool:
    """Under `freeze`, the resources of a host that has left wait for it, however long that takes."""
    leaving = {f"reboot {host}", f"shutdown {host}", f"stop {host} halrm"}
    has_left = any(leaving.intersection(step.get("do", ())) for _, step in draft.steps)
    return has_left and draft.config["cluster"]["shutdown_policy"] == ShutdownPolicy.FREEZE
