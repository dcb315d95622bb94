"""Which set of config keys this version understands.

A release that adds keys raises this number, and gives it as their `since`. Nodes report it when they enrol.
"""

VOCABULARY: int = 2
