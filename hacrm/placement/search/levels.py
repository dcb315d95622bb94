"""The criteria as one number. Each level has bits of its own, so no amount of one outweighs the level above."""

_COUNT = 32

LAST = 1  # a start away from where it last ran
FORCED_AVOID = LAST << _COUNT  # a start on an avoided node, when no other is free
REASSIGN = FORCED_AVOID << _COUNT  # a reservation given up for another
MOVE = REASSIGN << _COUNT
HOME = MOVE << _COUNT
PREFER = HOME << _COUNT
STICKY = PREFER << 96  # a move of something without failback: no preference pays for it
AVOID = STICKY << _COUNT

# From here up are needs. Only a need may cost a running resource a stop.
OVERFULL = AVOID << _COUNT  # for each byte
BREACH = OVERFULL << 80  # of a strict rule, or of a drain
WAIT = BREACH << _COUNT  # at the lowest priority

# The parts of a cost, as masks. The search settles them one after the other.
NEEDS = -OVERFULL
PREFERENCES = OVERFULL - HOME
EFFORT = HOME - 1

MILLICORE = 1 << 20  # as many bytes, when excess of both is added up
