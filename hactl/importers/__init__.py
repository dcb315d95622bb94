"""Turns other HA managers' configs into a cluster.toml."""
