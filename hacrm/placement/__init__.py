"""Where resources go, and in which order they move. Pure."""
