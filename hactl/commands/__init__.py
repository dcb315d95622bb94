"""The commands that read or change a cluster."""
