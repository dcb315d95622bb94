"""The bridge to the solver: it states the problem, and turns the plan into targets."""
