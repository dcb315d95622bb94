"""What the manager decides about the cluster as a whole."""
