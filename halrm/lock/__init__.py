"""The node lock: epochs, terms and heartbeats."""
