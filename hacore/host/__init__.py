"""Access to the machine: clocks, files, the log, processes, the peer channel, and a daemon's start and exit.

`seams.py` defines the interfaces that the simulator replaces, and `real.py` puts the real ones together.
"""
