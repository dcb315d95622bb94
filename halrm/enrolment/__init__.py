"""How a host becomes a node of the cluster, and stays one."""
