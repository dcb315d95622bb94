"""A resource goes through the phases that docs/architecture.md draws."""

import pytest

from hacrm.decide.resource import orders
from tests.unit.simulated import DB, Cluster

GUEST = '[resources.db]\ntype = "vm"\ndomain = "db"\n'


def phases(monkeypatch, config, *lines):
    """Returns the phases on which orders were decided, once the resource ran on alpha."""
    seen, real = [], orders.phase_of

    def phase_of(draft, name):
        phase = real(draft, name)
        if seen[-1:] != [phase.name]:
            seen.append(phase.name)
        return phase

    with Cluster(config, 'running = { db = "alpha" }\n[sim.faults.db]\nstart_time = "1s"') as cluster:
        cluster.boot()
        cluster.do(wait=30)
        monkeypatch.setattr(orders, "phase_of", phase_of)
        for line in lines:
            if line.startswith("hactl "):
                cluster.hactl(line.removeprefix("hactl "), wait=60)
            else:
                cluster.do(line, wait=60)
    return " ".join(seen)


@pytest.mark.parametrize(
    ("config", "lines", "expected"),
    [
        (DB, ["hactl stop db", "hactl start db"], "STOP_DUE STOPPING STOPPED PLACED STARTING RUNNING"),
        (DB, ["hactl move db beta"], "STOP_DUE STOPPING PLACED STARTING RUNNING"),
        (DB, ["power alpha off"], "RUNNING PLACED STARTING RUNNING"),
        (DB + "max_restart = 0\n", ["crash db"], "STOP_DUE STOPPING PLACED STARTING RUNNING"),
        (DB + "max_restart = 0\nmax_relocate = 0\n", ["crash db"], "STOP_DUE STOPPING GAVE_UP PLACED STARTING RUNNING"),
        (GUEST, ["hactl move db beta"], "MOVE_DUE MIGRATING STARTING RUNNING"),
    ],
)
def test_the_way_through_the_phases(monkeypatch, config, lines, expected):
    assert phases(monkeypatch, config, *lines) == expected
