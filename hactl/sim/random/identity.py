"""Makes up removals, reinstalled hosts, clones, and stores that are restored or wiped."""

from random import Random

from hactl.sim.random.draft import ScenarioDraft

SHARE = 0.25  # This share of all histories gets such incidents.
SETTLED_IN = 10.0  # By then a host that met no fault has enrolled, and knows the others.


def add_identity_incidents(draft: ScenarioDraft, random: Random) -> list[str]:
    """Adds these incidents to those that the draft has. Returns what the recovery then has to do."""
    if random.random() >= SHARE:
        return []
    end, draft.random = draft.now, random
    kinds = draft.pick(((_remove, _reinstall, _clone), (_remove, _clone), (_rewind,)))
    for _ in range(1 if _rewind in kinds else random.randint(1, 3)):
        draft.now = random.uniform(min(SETTLED_IN, end), end)
        draft.pick(kinds)(draft)
        end = max(end, draft.now)
    draft.now, draft.unprotected = end, True
    return ["readmit"]


def _remove(draft: ScenarioDraft) -> None:
    """The first host is spared, for a cluster whose every node is removed has no manager to let one back in."""
    host = draft.pick(draft.hosts[1:])
    draft.spared.add(draft.hosts[0])
    if draft.chance(0.5):
        switch = draft.pick(("power", "network"))
        draft.for_a_while([f"{switch} {host} off"], [f"{switch} {host} on"])
        draft.now += draft.fault_duration() / 2
    draft.do(f"hactl node remove {host}{' --force' * draft.chance(0.7)}")
    if draft.chance(0.6):
        draft.now += draft.fault_duration()
        draft.do(f"join {host}")


def _reinstall(draft: ScenarioDraft) -> None:
    host = draft.pick(draft.hosts[1:])
    draft.do(f"reinstall {host}")
    if draft.chance(0.7):
        draft.now += draft.fault_duration()
        draft.do(f"hactl node remove {host} --force")


def _clone(draft: ScenarioDraft) -> None:
    """A clone may outlive its original and take its place. Fence devices and migrations would not know of that.

    Nor would an election, which counts on a node's name for its data unless the service is PostgreSQL.
    """
    host = draft.host()
    if any(each.get("primary") and each["type"] != "postgres" for each in draft.config["resources"].values()):
        return
    if "fence" not in draft.config.get("nodes", {}).get(host, {}) and "'vm'" not in repr((draft.config, draft.steps)):
        draft.for_a_while([f"clone {host} on"], [f"clone {host} off"])


def _rewind(draft: ScenarioDraft) -> None:
    """Restores or wipes the store.

    That comes after the last change of the config, since later ones would build on it.
    """
    edits = [time for time, step in draft.steps if "do" not in step]
    draft.now = max(draft.now, SETTLED_IN, *edits) + 1
    draft.do("store snapshot")
    draft.do(f"hactl move {draft.resource()} {draft.host()}", after=0.1)
    draft.now += 1 + draft.fault_duration()
    if draft.chance(0.6):
        switch, host = draft.pick(("power", "network")), draft.host()
        draft.for_a_while([f"{switch} {host} off"], [f"{switch} {host} on"])
        draft.now += draft.random.uniform(0, 2)
    draft.do(f"store {draft.pick(('restore', 'restore', 'wipe'))}")
    if draft.chance(0.3):
        draft.do(f"reinstall {draft.pick(draft.hosts[1:])}", after=draft.pick((0.0, 0.5)))
