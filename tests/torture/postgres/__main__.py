"""PostgreSQL on three lab hosts, under a writing client and a seeded stream of faults. No operator helps it."""

import sys

from tests.lab.lab import Lab
from tests.torture.postgres.run import Run, main
from tests.torture.postgres.stream import TIMINGS, Kind, blows

if __name__ == "__main__":
    sys.exit(main("postgres", __doc__, lambda: Run(Lab(timings=TIMINGS, peers=True)), blows, Kind, faults=300))
