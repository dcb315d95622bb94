"""Makes up the two changes that come closest to a second copy: a migration that outlives its target, and a new name."""

from random import Random

from hactl.sim.random.draft import ScenarioDraft

SHARE = 0.15  # Each of the two changes comes in this share of all histories.


def add_overlaps(draft: ScenarioDraft, random: Random) -> None:
    """Adds these changes after the incidents that the draft has."""
    earlier, draft.random = draft.random, random
    guests = [name for name, table in draft.resources.items() if table["type"] == "vm"]
    if guests and draft.chance(SHARE):
        _late_migration(draft, draft.pick(guests))
    if draft.chance(SHARE):
        _rename(draft)
    # No promise covers a guest whose migration has lost its target.
    draft.unprotected = draft.unprotected or "'vm'" in repr((draft.config, draft.steps))
    draft.random = earlier


def _late_migration(draft: ScenarioDraft, guest: str) -> None:
    target = draft.host()
    if guest in draft.config["resources"]:
        draft.sim["faults"].setdefault(guest, {})["connect_time"] = draft.pick(("5s", "25s"))
    draft.do(f"hactl move {guest} {target}")
    draft.now += draft.random.uniform(0.5, 3)
    if draft.chance(0.25):
        draft.for_a_while(*([f"libvirt {host} {switch}" for host in draft.hosts] for switch in ("off", "on")))
    else:
        draft.do(f"power {target} off")
        draft.do(f"power {target} on", after=1)
        if draft.chance(0.7):
            draft.do(f"stop {target} halrm", after=1.5)
    draft.now += 20 + draft.fault_duration()


def _rename(draft: ScenarioDraft) -> None:
    rules = repr([draft.config.get("rules"), *(step.get("set", {}).get("rules") for _, step in draft.steps)])
    needed = {
        name for table in draft.resources.values() for key in ("requires", "after") for name in table.get(key, ())
    }
    if "ignore" in repr(draft.steps):  # Such a new name waits until somebody stops the ignored copy.
        needed |= {name for name, table in draft.resources.items() if table["type"] in ("process", "ocf")}
    if free := [name for name in draft.resources if name not in needed and repr(name) not in rules]:
        draft.now = max([draft.now, *(time for time, step in draft.steps if "do" not in step)]) + 0.1
        old = draft.pick(free)
        table = draft.resources[f"new-{old}"] = draft.resources.pop(old)
        draft.change(set={"resources": {f"new-{old}": table}}, unset=[f"resources.{old}"])
        draft.removed.add(old)
        draft.now += draft.fault_duration()
