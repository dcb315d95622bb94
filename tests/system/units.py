"""Unit files for the tests of `systemd` resources."""

from hacore.config.model import SystemdUnit
from tests.lab.agent import resource

BEAT = "/usr/local/bin/beat"
# Writes its node and the time for as long as it lives, which is a second beyond SIGTERM. `Cluster.runs` reads that.
_BEAT = """#!/bin/bash
left=-1
trap 'left=10' TERM
while ((left--)); do echo "$HA_NODE ${EPOCHREALTIME/./}" >> "/shared/$HA_RESOURCE.beats"; sleep 0.1; done
exit 0
"""


def install(host, files):
    """In a unit's text, " | " starts a new line."""
    host.write(BEAT, _BEAT, 0o755)
    for name, text in files.items():
        host.write(f"/etc/systemd/system/{name}", text.replace(" | ", "\n") + "\n")
    host.run("systemctl daemon-reload")


def managed(unit, name=None, **policy):
    return resource(SystemdUnit(unit), name=name or unit.partition(".")[0], **policy)


def states(host, *units):
    return host.out(["systemctl", "is-active", *units], check=False).split()
