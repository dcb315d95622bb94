"""The node daemon: acts on one host."""
