"""`process` resources: a command, and everything that it spawns."""
