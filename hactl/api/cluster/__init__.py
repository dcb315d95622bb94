"""What the service knows of the cluster, and does to it."""
