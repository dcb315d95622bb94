"""`systemd` resources: a unit, with all the units that it stands for."""

from halrm.agents.systemd.agent import SystemdAgent

__all__ = ["SystemdAgent"]
