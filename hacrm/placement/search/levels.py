"""Encodes the criteria as one integer, so that comparing two costs compares the criteria in order of importance.

Each level has bits of its own, so no amount of one outweighs the level above. The least important comes first here.
"""

_COUNT = 32

LAST = 1  # a start away from where it last ran
FORCED_AVOID = LAST << _COUNT  # a start where it failed longest ago, when only avoided nodes are free
REASSIGN = FORCED_AVOID << _COUNT  # a reservation given up for another
MOVE = REASSIGN << _COUNT  # a move of a running workload
HOME = MOVE << _COUNT  # a workload that is not back on the node that it left for planned work
PREFER = HOME << _COUNT  # each point of preference that is missed
STICKY = PREFER << 96  # a move without failback, or to a node that is not trusted yet: no preference pays for it
AVOID = STICKY << _COUNT  # an arrival on an avoided node, although another is free

# The levels from here on are the needs. Only a need may cost a running resource a stop.
OVERFULL = AVOID << _COUNT  # each byte by which a node is overfull
BREACH = OVERFULL << 80  # a workload that stays against a strict rule or a drain
WAIT = BREACH << _COUNT  # a workload of the lowest priority that does not run; others cost multiples

# These masks cut a cost into three parts. The search settles them one after the other.
NEEDS = -OVERFULL
PREFERENCES = OVERFULL - HOME
EFFORT = HOME - 1

MILLICORE = 1 << 20  # a millicore counts as this many bytes when excess cpu and memory are added up
