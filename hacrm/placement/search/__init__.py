"""Finds the best node for each unit. docs/solver.md has a worked example. Read the modules in this order:

- `indexed_problem` numbers the nodes, and joins the workloads that must share a node into units.
- `levels` and `costs` turn the criteria into one integer for each choice of each unit.
- `board` holds a placement and its cost, and `greedy` makes a first one.
- `optimise` picks the sets of units that might do better, and shares the step budget among them.
- `branch_and_bound` searches one such set. `bounds` and `symmetry` let it skip most branches.

`masks` and `loads` serve all of these. `reservations` corrects the problem before the search, and `dependents` checks
the result after it.
"""
