"""The watchdog daemon. It imports the standard library only."""
