"""Makes up sick nodes, and the brief fault from which everything must come back by itself."""

from random import Random

from hactl.sim.random.draft import ScenarioDraft
from hactl.sim.scenario.model import Table

SHARE = 0.3  # This share of all histories has sick nodes, and as many end with a brief fault.
REST = 65.0  # After so long without a failure, the first pause in error is the shortest again.
BRIEF = 59.0
BACK_WITHIN = "120s"


def add_sickness(draft: ScenarioDraft, random: Random) -> None:
    """Gives resources node checks, and spreads sickness and restarts over the incidents that the draft has."""
    if random.random() >= SHARE:
        return
    earlier, end, draft.random = draft.random, draft.now, random
    for table in draft.config["resources"].values():
        if draft.chance(0.5):
            table["node_check"] = {"tcp": "127.0.0.1:80", "failures": draft.pick((1, 3))}
        if draft.chance(0.2):
            table["failback_delay"] = draft.pick(("3s", "20s"))
    for _ in range(random.randint(1, 4)):
        draft.now = random.uniform(0, end)
        draft.for_a_while(*_sickness(draft))
        if draft.chance(0.3):
            draft.do(f"hactl restart {draft.resource()}", after=random.uniform(0, 10))
    draft.random, draft.now = earlier, end


def brief_fault(draft: ScenarioDraft, random: Random) -> list[Table]:
    """Returns steps for a cluster that has settled: a fault of under a minute, and two minutes to come back from it."""
    if random.random() >= SHARE:
        return []
    earlier, draft.random = draft.random, random
    lasts = round(random.uniform(1, BRIEF), 3)
    if draft.chance(0.4):
        # Something outside is away, so these exit soon after each start.
        crashes, count = [f"crash {name}" for name in draft.some(list(draft.resources), 1, 3)], int(lasts)
        steps: list[Table] = [{"do": crashes, "wait": round(lasts / count, 3)} for _ in range(count)]
        cure: list[str] = []
    else:
        fault, cure = _sickness(draft) if draft.chance(0.8) else (["store off"], ["store on"])
        steps = [{"do": fault, "wait": lasts}]
    draft.random = earlier
    return [{"do": ["forgive"], "wait": REST}, *steps, {"do": cure, "wait": BACK_WITHIN, "settled": True}]


def _sickness(draft: ScenarioDraft) -> tuple[list[str], list[str]]:
    hosts = draft.hosts if draft.chance(0.4) else draft.some(draft.hosts, 1, 2)
    verb, fault, cure = draft.pick(
        (("checks", "fail", "pass"), ("checks", "fail", "pass"), ("checks", "hang", "pass"), ("carrier", "off", "on"))
    )
    return [f"{verb} {host} {fault}" for host in hosts], [f"{verb} {host} {cure}" for host in hosts]
