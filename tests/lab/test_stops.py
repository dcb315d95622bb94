"""What counts as stopped, and in what order a node that is cut off stops things."""

import os
import re
import signal

from tests.lab.host import wait_until
from tests.lab.lab import DEFAULT, Timings

MOUNT = """
[resources.data]
type = "ocf"
agent = "heartbeat:Filesystem"
params = { device = "tmpfs", directory = "/run/data", fstype = "tmpfs" }

[rules.together]
type = "stack"
resources = ["data", "db"]
"""


def test_a_slow_database_over_a_mount_is_stopped_in_order_and_costs_no_reset(lab):
    # The database takes its whole share. On a busy machine, the mount's shell script needs seconds of the rest.
    lab = lab(timings=Timings(8, 12, 2, 1))
    lab.start(f'{lab.witness.resource("db", "stubborn")}directory = "/run/data"\nrequires = ["data"]\n{MOUNT}')
    owner = lab[lab.started("db").node]
    assert "/run/data" in owner.run("mount").stdout
    lab.isolate(owner)
    lab.started("db", on=lab.others(owner))
    assert lab.resets() == []
    assert "/run/data" not in owner.run("mount").stdout
    story = owner.log().partition("has lost its lock")[2]
    assert story.count("Running stop for tmpfs") == 1
    assert story.index("db is stopped") < story.index("Running stop for tmpfs") < story.index("data is stopped")
    assert "Couldn't unmount" not in story


def test_a_wrapper_that_was_killed_blocks_until_the_operator_does_what_status_says(lab):
    lab = lab(timings=DEFAULT)
    lab.start(f"{lab.witness.resource('app')}force = false\n")
    first = lab[lab.started("app").node]
    killed = first.pid("halrm")
    first.signal("halrm", signal.SIGKILL)
    wait_until(lambda: first.pid("halrm") not in (None, killed), "halrm to be back")
    lab.heartbeat(first)
    owner = lab.others(first)[0]
    copy = lab.place("app", owner)
    os.kill(owner.processes()[copy.pid], signal.SIGKILL)

    def way_out():
        status = lab.status()["resources"]["app"]
        return status["state"] == "error" and re.search(f"`(touch .*?)` on {owner}", status["reason"])

    command = wait_until(way_out, "the failed stop")[1]
    assert len(lab.witness.copies("app")) == 2
    owner.run("sh", "-c", command, check=True)
    lab.witness.running("app", started_after=copy.last)
    assert lab.resets() == []
