"""The config files: their types, how they are read, and how they reach the store."""
