"""With every core busy, at default timings, no node loses its lock and nothing is restarted."""

import argparse
import os
import subprocess
import time
from contextlib import ExitStack

from hacore.records import keys
from hacore.store.base import StoreError
from tests.lab import isolation
from tests.lab.lab import DEFAULT, Lab

NAMES = [f"svc{number}" for number in range(12)]


def burn(stack, count):
    """Each has a session of its own, as a daemon has: the kernel shares the CPU out by session."""
    for _ in range(count):
        burner = stack.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True))
        stack.callback(burner.kill)


def ticks():
    """Idle, and all."""
    with open("/proc/stat") as file:
        counts = [int(word) for word in file.readline().split()[1:9]]
    return counts[3] + counts[4], sum(counts)


def watch(lab, seconds):
    """The longest that any lock was seen unchanged, and the mean load average."""
    seen, longest, loads, end = {}, 0.0, [], time.monotonic() + seconds
    while time.monotonic() < end:
        try:
            revisions = lab.read_state().revisions
        except StoreError:
            continue
        for key in (keys.LOCKS + host.name for host in lab.hosts):
            if key not in seen or seen[key][0] != revisions[key]:
                seen[key] = revisions[key], time.monotonic()
            longest = max(longest, time.monotonic() - seen[key][1])
        loads.append(os.getloadavg()[0])
        time.sleep(0.5)
    return longest, sum(loads) / len(loads)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--burners", type=int, default=os.cpu_count())
    options = parser.parse_args()
    isolation.enter()
    with Lab(timings=DEFAULT, tls=True, peers=True) as lab, ExitStack() as stack:
        lab.start("".join(lab.witness.resource(name, interval=0.5) for name in NAMES))
        copies = [lab.started(name) for name in NAMES]
        epochs = {name: lock.epoch for name, lock in lab.state().locks.items()}
        burn(stack, options.burners)
        before = ticks()
        longest, load = watch(lab, options.seconds)
        idle, total = (now - then for now, then in zip(ticks(), before, strict=True))
        for copy in copies:
            lab.undisturbed(copy)
        assert {name: lock.epoch for name, lock in lab.state().locks.items() if not lock.ended} == epochs
    print(f"{options.seconds:g} s with the cores {1 - idle / total:.1%} busy, at a mean load average of {load:.1f}:")
    print(f"no lock lost, no reset, no restart. The longest that a lock was seen unchanged: {longest:.1f} s")


if __name__ == "__main__":
    main()
