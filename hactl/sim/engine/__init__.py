"""Virtual time, and the event loops that run on it."""
