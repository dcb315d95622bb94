"""The trials that both managers go through. Each gives its samples by name; times are in seconds."""

import os
import random
import signal
import time
from collections import defaultdict
from statistics import mean

from tests.bench.cluster import RUNS, cpu_seconds, names_of, pss_mib

WEB = "web"
IDLE_WINDOW = 10  # one round of either's monitors


def bystander(cluster):
    return cluster.lab.others(cluster.coordinator())[-1]


def coordinator(cluster):
    return cluster.coordinator()


def host_dies(cluster, victim=bystander):
    """From the cut to the service's first timestamp elsewhere."""
    cluster.start([WEB])
    outages = []
    for turn in range(RUNS):
        cluster.place(WEB, host := victim(cluster))
        time.sleep(random.uniform(0.2, 1))  # anywhere between two heartbeats
        cut = cluster.cut_power(host)
        outages.append(cluster.running([WEB], since=cut)[0].first - cut)
        if turn < RUNS - 1:
            cluster.revive(host)
    return {"outage": outages}


def crash(cluster, period):
    """From SIGKILL to the next copy's first timestamp. The kills are spread evenly over the period of a monitor."""
    cluster.start([WEB])
    outages = []
    for turn in range(RUNS):
        (copy,) = cluster.running([WEB])
        pid = cluster.lab[copy.node].processes()[copy.pid]
        time.sleep((copy.first + period * (turn + 0.5) / RUNS - time.time()) % period + (1 if period <= 1 else 0))
        killed = time.time()
        os.kill(pid, signal.SIGKILL)
        time.sleep(0.2)
        outages.append(cluster.running([WEB], since=killed)[0].first - killed)
    return {"outage": outages}


def move(cluster):
    """From the old copy's last timestamp, and from the command's start, to the new copy's first.

    It matters where the coordinator is, so a sample is the mean of one tour of the hosts.
    """
    cluster.start([WEB])
    samples, tour = defaultdict(list), len(cluster.hosts)
    for _ in range(RUNS * tour):
        (old,) = cluster.running([WEB])
        target = cluster.hosts[(cluster.hosts.index(cluster.lab[old.node]) + 1) % len(cluster.hosts)]
        asked = time.time()
        cluster.move(WEB, target)
        time.sleep(0.3)
        (new,) = cluster.running([WEB], on=target)
        samples["outage"].append(new.first - cluster.lab.witness.copies(WEB)[-2].last)
        samples["command"].append(new.first - asked)
        cluster.settle()
    return {name: [mean(times[at : at + tour]) for at in range(0, len(times), tour)] for name, times in samples.items()}


def hundred(cluster):
    """One host with 100 resources dies: from the fence agent's answer to the last one's first timestamp."""
    names, host, times = names_of(100), cluster.hosts[-1], []
    cluster.start(names, prefer=host)
    for _ in range(2 * RUNS):
        counts = cluster.coordinator() is not host  # Now and then Pacemaker elects the host that has come back.
        cut = cluster.cut_power(host)
        last = max(copy.first for copy in cluster.running(names, since=cut))
        times += [last - cluster.fenced(host)] * counts
        if len(times) == RUNS:
            return {"last start": times}
        cluster.revive(host)
        cluster.running(names, on=host)
        cluster.settle()
    raise AssertionError(f"{host.name} was the coordinator too often")


def idle(cluster):
    """MiB and percent of a core, on whichever of the three nodes uses most. The services are left out."""
    cluster.start(names_of(100))
    daemons = [cluster.daemons(host) for host in cluster.hosts]
    samples = defaultdict(list)

    def each_node(gauge):
        return {part: [sum(map(gauge, node[part])) for node in daemons] for part in daemons[0]}

    time.sleep(3)
    for _ in range(RUNS):
        before = each_node(cpu_seconds)
        time.sleep(IDLE_WINDOW)
        spent = {
            part: [100 * (late - early) / IDLE_WINDOW for early, late in zip(before[part], after, strict=True)]
            for part, after in each_node(cpu_seconds).items()
        }
        for part, shares in spent.items():
            samples[f"{part} cpu"].append(max(shares))
        samples["whole cpu"].append(max(map(sum, zip(*spent.values(), strict=True))))
        for part, sizes in each_node(pss_mib).items():
            samples[f"{part} memory"].append(max(sizes))
    return samples
