"""Which set of config keys this version understands.

A release that adds keys raises this number, and gives it as their `since`. Nodes report it when they enrol.
"""

VOCABULARY: int = 4

FENCING_LEVELS = 4  # Daemons know lists of fence devices, and a request's level, from this vocabulary on.
CHECK_LEVELS = 4  # An older daemon would pass OCF_CHECK_LEVEL to every action of an agent.

# A config with keys of one of these vocabularies can be stored only in this format, or a later one.
FORMAT_NEEDED = {4: 2}
