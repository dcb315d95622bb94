"""`systemd` resources: a unit, with all the units that it stands for."""
