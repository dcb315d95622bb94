"""Spares the solver the workloads that are at rest, so that a plan costs time in proportion to what has changed.

- `links` finds the sets of workloads that bear on each other by more than the room that they take.
- `ledger` keeps the sets that are at rest as ballast on their nodes, and wakes those that a change concerns.
- `verdict` solves the rest, and accepts that plan only if the whole problem would get the same.
- `queues` lets one workload stand for others like it that wait for room.
- `dead_end` remembers what the last search of the whole problem found no room for.
"""
