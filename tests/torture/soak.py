"""Under steady churn, the daemons' memory and file descriptors and the store's size stay flat."""

import argparse
import itertools
import os
import random
import signal
import time
from contextlib import suppress
from pathlib import Path

from hacore.records import keys
from hacore.records.codec import encode
from hacore.records.requests import Move, Request
from hacore.store.base import Put, StoreError
from hacore.store.etcd import EtcdStore
from tests.lab import isolation
from tests.lab.host import DAEMONS
from tests.lab.lab import DEFAULT, Lab
from tests.torture.priority import favour_daemons

NAMES = [f"svc{number}" for number in range(20)]
MIB = 1024**2
SAMPLES = 60
# By how much the last third's peak may pass the middle third's. In the first, the bounded histories fill up.
LEEWAY = {"MiB": 1.0, "descriptors": 4, "keys": 50}


def config(lab, version):
    policy = f"max_restart = 1000\npriority = {version % 2}\n"
    return "".join(lab.witness.resource(name, interval=1) + policy for name in NAMES)


def churn(lab, rng, second):
    """A move every second, a crash every five, a new config every ten, and a status every thirty."""
    host = rng.choice(lab.hosts)
    request = Put(f"{keys.REQUESTS}{second:012x}", encode(Request(Move(rng.choice(NAMES), host.name))))
    with suppress(StoreError):
        lab.with_store(lambda store: store.commit([], [request]))
    if second % 5 == 0:
        copy = lab.witness.copies(rng.choice(NAMES))[-1]
        with suppress(KeyError, ProcessLookupError):
            os.kill(lab[copy.node].processes()[copy.pid], signal.SIGKILL)
    if second % 10 == 0:
        lab.write_config(config(lab, second // 10 + 1), f"# {second}", hosts=lab.hosts[:1])
        lab.hosts[0].hactl("apply", "--force", "--no-wait", status=None)
    if second % 30 == 0:
        host.hactl("status", status=None)


def sample(lab, pids):
    """By what is measured, its unit and its host."""
    found = {}
    for (host, daemon), pid in pids.items():
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        found[daemon, "MiB", host] = pages * os.sysconf("SC_PAGE_SIZE") / MIB
        found[daemon, "descriptors", host] = len(os.listdir(f"/proc/{pid}/fd"))
    for member in lab.until(lambda _: lab.with_store(EtcdStore.members), "etcd's members"):
        if member.status:
            found["etcd's file", "MiB", member.name] = member.status.size / MIB
    found["the store", "keys", "all"] = len(lab.until(lambda _: lab.with_store(lambda s: s.read("")), "a read").entries)
    return found


def peaks(samples):
    """Of each third of the run."""
    third = len(samples) // 3
    parts = samples[:third], samples[third : 2 * third], samples[2 * third :]
    return {key: [max(each.get(key, 0) for each in part) for part in parts] for key in sorted(samples[0])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1800)
    seconds = parser.parse_args().seconds
    isolation.enter()
    with Lab(timings=DEFAULT, tls=True, peers=True) as lab:
        favour_daemons(lab)
        lab.start(config(lab, 0))
        for name in NAMES:
            lab.started(name)
        pids = {(host.name, daemon): host.pid(daemon) for host in lab.hosts for daemon in DAEMONS}
        rng, samples, began = random.Random(1), [], time.monotonic()
        for second in itertools.takewhile(lambda _: time.monotonic() < began + seconds, itertools.count()):
            churn(lab, rng, second)
            if time.monotonic() - began >= len(samples) * seconds / SAMPLES:
                samples.append(sample(lab, pids))
            time.sleep(1 - (time.monotonic() - began) % 1)
        for name in NAMES:
            lab.started(name)
        assert lab.resets() == []
        starts, configs = len(lab.witness.copies()), lab.until(lambda state: state.head, "the config").revision
    print(f"{seconds:g} s, {starts} starts, {configs} configs. The peak in each third of the run:")
    grown = []
    for (what, unit, host), (first, middle, last) in peaks(samples).items():
        print(f"{what:15} {unit:12} {host:6} {first:8.1f} {middle:8.1f} {last:8.1f}")
        if last > middle + LEEWAY[unit]:
            grown.append(f"{what} on {host} ({unit})")
    assert not grown, f"still growing: {grown}"


if __name__ == "__main__":
    main()
