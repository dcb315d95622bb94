"""How a config gets from one host's files to the store, and from there to every other host."""
