"""Turns a CIB into the tables of cluster.toml. `steps.py` has the order of the work."""
