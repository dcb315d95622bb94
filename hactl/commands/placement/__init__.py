"""The commands that ask the solver, and change nothing."""
