"""Makes up a PostgreSQL database, and what happens only to that."""

from random import Random

from hactl.sim.random.draft import Part, ScenarioDraft
from hactl.sim.random.incidents import strike
from hactl.sim.scenario.model import Table

MODES = ("on", "on", "strict", "off")
SHARE = 0.4  # This share of the resources with a role is PostgreSQL.


def as_postgres(table: Table, random: Random) -> Table:
    """Returns the table of a resource with a role, or perhaps that of a database with the same policies."""
    if random.random() >= SHARE:
        return table
    policies = {key: value for key, value in table.items() if key not in ("command", "unit", "agent", "params")}
    del policies["primary"]
    return policies | {"type": "postgres", "cluster": "15/main", "sync": random.choice(MODES)}


def incidents_of(name: str) -> dict[Part, float]:
    def change_sync(draft: ScenarioDraft) -> None:
        draft.change(set={"resources": {name: {"sync": draft.pick(MODES)}}})
        if draft.chance(0.5):
            draft.now += draft.random.uniform(0, 0.5)
            strike(draft)

    def reinit(draft: ScenarioDraft) -> None:
        draft.do(f"hactl reinit {name}@{draft.host()}")
        if draft.chance(0.5):
            draft.now += draft.random.uniform(0, 3)
            strike(draft)

    def install(draft: ScenarioDraft) -> None:
        host = draft.host()
        draft.unprotected = True
        draft.do(f"power {host} off")
        draft.do(f"power {host} on", f"initdb {name}@{host}", after=draft.fault_duration())

    def die_as_the_list_changes(draft: ScenarioDraft) -> None:
        """A standby leaves or joins the list, and a moment later the primary is lost."""
        primary, standby, other = (draft.some(draft.hosts, 3, 3) * 2)[:3]  # There may be only two.
        draft.do(f"hactl move {name}/primary {primary}")
        draft.now += 12
        draft.do(f"lag {name}@{standby} on")
        draft.now += draft.pick((2.9, 6))
        if draft.chance(0.5):
            draft.do(f"lag {name}@{standby} off", f"lag {name}@{other} on")
        draft.now += draft.random.uniform(0, draft.pick((1.2, 4)))
        fault, cure = draft.pick((("power {} off", "power {} on"), ("network {} off", "network {} on")))
        draft.do(fault.format(primary))
        draft.do(cure.format(primary), f"lag {name} off", after=20 + draft.fault_duration())
        draft.now += draft.pick((0, 20, 40))

    return {change_sync: 8, reinit: 5, install: 3, die_as_the_list_changes: 16}
