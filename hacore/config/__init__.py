"""The config files: their model, how they are read and checked, and how they reach the store and other hosts."""
