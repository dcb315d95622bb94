"""What the manager decides about each node."""
