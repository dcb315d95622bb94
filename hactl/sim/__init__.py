"""The simulator: the production daemons and commands on a virtual clock, with only the seams replaced."""
