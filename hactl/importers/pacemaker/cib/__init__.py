"""Reads a CIB, the XML document that holds a Pacemaker cluster's config. It knows nothing of cluster.toml."""
