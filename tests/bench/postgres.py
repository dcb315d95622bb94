"""PostgreSQL's outages under hacrm and under Patroni: `python -m tests.bench.postgres NAME [FILE]`.

An outage is the longest gap between two acknowledged rows. A row that is acknowledged and then lost fails the job.
"""

import json
import os
import signal
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

from tests.bench.our_postgres import OurPostgres
from tests.bench.patroni import DEFAULTS, SMALLEST, Patroni
from tests.lab import isolation

SAMPLES = int(os.environ.get("SAMPLES") or 3)
CALM = 2.0  # of writing after each fault, so that a second stall counts too


def switchover(side, primary):
    side.switch(primary)


def crash(side, primary):
    os.kill(side.postgres.postmaster(primary), signal.SIGKILL)
    time.sleep(0.1)  # Its backends outlive it for a moment, and their rows must not be taken for the recovery.


def death(side, primary):
    side.cut_power(primary)


def outages(side, faults):
    """The faults are spread evenly over the period at which the manager looks, since that decides much of an outage."""
    samples = defaultdict(list)
    side.start()
    with side.writer() as writer:
        for fault, turn in ((fault, turn) for fault in faults for turn in range(SAMPLES)):
            primary = side.victim() if fault is death else side.settle()
            writer.wait()
            side.pause(primary, (turn + 0.5) / SAMPLES)
            began = time.time()
            fault(side, primary)
            writer.wait()
            time.sleep(CALM)
            writer.wait()
            samples[fault.__name__].append(writer.longest_gap(since=began))
            lost = writer.numbers() - side.postgres.rows(side.postgres.primary())
            assert not lost, f"acknowledged rows were lost in a {fault.__name__}: {sorted(lost)}"
            if not primary.on and turn < SAMPLES - 1:
                side.revive(primary)
    return samples


ALL = (switchover, crash, death)  # A death comes last, since its last host is not brought back.
JOBS = {
    "hacrm-postgres": (OurPostgres, ALL),
    "hacrm-postgres-fence": (partial(OurPostgres, silence=3.65, fence=True), [death]),
    "patroni-postgres": (partial(Patroni, DEFAULTS), ALL),
    "patroni-postgres-tuned": (partial(Patroni, SMALLEST), ALL),
}


def main(job, file=None):
    build, faults = JOBS[job]
    side = build()
    with side.lab:
        try:
            samples = json.dumps(outages(side, faults))
        except AssertionError:
            for host in side.lab.hosts:
                print(f"The end of the logs of {host}:\n{side.postgres.log(host)[-3000:]}")
            raise
    Path(file).write_text(samples) if file else print(samples)


if __name__ == "__main__":
    isolation.enter()
    main(*sys.argv[1:])
