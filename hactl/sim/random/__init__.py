"""Generates random histories. Each is an ordinary scenario, so that a failure can be replayed from a file."""
