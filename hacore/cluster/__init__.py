"""The cluster as the store describes it, and what is derived from that. Nothing here decides anything."""
