"""Every measurement by name. Each runs in walls of its own: `python -m tests.bench.jobs NAME [FILE]`."""

import json
import sys
from functools import partial
from pathlib import Path

from tests.bench import commands, crowded, pages, proxy, rounds, scale, tools, trials
from tests.bench.ours import Hacrm, HacrmPair
from tests.bench.pacemaker import Pacemaker
from tests.bench.rows import OWN_WALLS, RACE_DELAY
from tests.lab import isolation
from tests.lab.lab import DEFAULT, Lab


def on(build, trial, *arguments):
    def job():
        with build() as cluster:
            return trial(cluster, *arguments)

    return job


def manager(cluster):
    host = cluster.lab.manager()
    cluster.lab.lead_etcd(cluster.lab.others(host)[0])
    return host


def etcd_leader(cluster):
    cluster.lab.lead_etcd(host := cluster.lab.others(cluster.lab.manager())[-1])
    return host


WATCHDOG_ONLY = partial(Hacrm, fence=False)
TUNED = partial(Pacemaker, silence=1, monitor=1, tuned=True)
OUR_PAIR = partial(HacrmPair, silence=3.65, delay=RACE_DELAY)
THEIR_PAIR = partial(Pacemaker, silence=3.65, hosts=2, delay=RACE_DELAY)
LARGE = partial(Hacrm, hosts=32, managers=5, interval=60)

JOBS = {
    "hacrm-fence": on(partial(Hacrm, silence=3.65), trials.host_dies),
    "pacemaker-fence": on(Pacemaker, trials.host_dies),
    "hacrm-fence-coordinator": on(partial(Hacrm, silence=3.65), trials.host_dies, trials.coordinator),
    "pacemaker-fence-coordinator": on(Pacemaker, trials.host_dies, trials.coordinator),
    "hacrm-fence-fast": on(partial(Hacrm, silence=1), trials.host_dies),
    "pacemaker-fence-fast": on(TUNED, trials.host_dies),
    "hacrm-pair": on(OUR_PAIR, trials.host_dies),
    "pacemaker-pair": on(THEIR_PAIR, trials.host_dies),
    "hacrm-pair-coordinator": on(OUR_PAIR, trials.host_dies, trials.coordinator),
    "pacemaker-pair-coordinator": on(THEIR_PAIR, trials.host_dies, trials.coordinator),
    "hacrm-watchdog": on(WATCHDOG_ONLY, trials.host_dies),
    "hacrm-watchdog-manager": on(WATCHDOG_ONLY, trials.host_dies, manager),
    "hacrm-watchdog-etcd": on(WATCHDOG_ONLY, trials.host_dies, etcd_leader),
    "hacrm-watchdog-coordinator": on(WATCHDOG_ONLY, trials.host_dies, trials.coordinator),
    "hacrm-crash": on(Hacrm, trials.crash, 1),
    "pacemaker-crash": on(Pacemaker, trials.crash, 10),
    "pacemaker-crash-tuned": on(TUNED, trials.crash, 1),
    "hacrm-pages": on(partial(Hacrm, silence=1), pages.host_dies),
    "hacrm-move": on(Hacrm, trials.move),
    "pacemaker-move": on(Pacemaker, trials.move),
    "hacrm-hundred": on(partial(Hacrm, silence=3.65), trials.hundred),
    "pacemaker-hundred": on(partial(TUNED, monitor=10), trials.hundred),
    "hacrm-idle": on(Hacrm, trials.idle),
    "pacemaker-idle": on(Pacemaker, trials.idle),
    "hacrm-plan": commands.plan_with_hactl,
    "pacemaker-plan": commands.plan_with_crm_simulate,
    "moves": crowded.moves,
    "hacrm-first-starts": crowded.first_starts,
    "hacrm-doctor": crowded.doctor,
    "hacrm-answers": on(Hacrm, commands.answers),
    "hacrm-tools": on(partial(Lab, timings=DEFAULT, tls=True), tools.calls),
    "hacrm-simulator": commands.ten_simulated_minutes,
    "hacrm-rounds": rounds.events,
    "hacrm-stack": rounds.stack,
    "hacrm-scale": on(LARGE, scale.large_cluster),
    "hacrm-apply": on(Hacrm, scale.large_config),
    "hacrm-proxy": proxy.with_hacrm,
    "keepalived-proxy": proxy.with_keepalived,
}

if __name__ == "__main__":
    if sys.argv[1] not in OWN_WALLS:
        isolation.enter()
    samples = json.dumps(JOBS[sys.argv[1]]())
    Path(sys.argv[2]).write_text(samples) if sys.argv[2:] else print(samples)
