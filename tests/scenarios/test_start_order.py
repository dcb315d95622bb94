"""Starts go by priority, also when their orders take several commits."""

from tests.unit.simulated import Cluster


def stopped(name, priority=0):
    return f'[resources.{name}]\ntype = "process"\ncommand = ["{name}"]\nstate = "stopped"\npriority = {priority}\n'


def test_an_urgent_start_whose_name_sorts_last_does_not_wait_behind_hundreds():
    slow = [f"s{number}" for number in range(300)]
    faults = "".join(f'[sim.faults.{name}]\nstart_time = "50s"\n' for name in slow)
    with Cluster("".join(map(stopped, slow)) + stopped("zz", 5), faults, hosts=("alpha",)) as cluster:
        cluster.boot()
        cluster.hactl("start --no-wait zz " + " ".join(slow))
        assert cluster.running() == {"zz": ["alpha"]}
        assert "start queue of alpha" in cluster.status().resources["s299"].reason
