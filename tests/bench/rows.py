"""What `make bench` prints: which samples stand side by side, and the target for each."""

from typing import NamedTuple

from tests.lab.lab import DEFAULT

LATE_HEARTBEAT = 2 * DEFAULT.lock_timeout / 10  # a whole one is missing
RACE_DELAY = 5


class Row(NamedTuple):
    group: str  # by which it is selected
    work: str
    unit: str
    ours: str  # JOB/SAMPLES
    theirs: str | None = None
    most: float | None = None  # the target, in the row's unit
    share: float | None = None  # or as a part of Pacemaker's figure
    ahead: int | None = None  # or in how many of five pairs of samples it must be the less

    @property
    def jobs(self):
        return [side.partition("/")[0] for side in (self.ours, self.theirs) if side]


def both(group, work, unit, samples, **target):
    return Row(group, work, unit, f"hacrm-{samples}", f"pacemaker-{samples}", **target)


def alone(group, work, unit, samples, most=None):
    return Row(group, work, unit, f"hacrm-{samples}", most=most)


def postgres(work, fault, ours="", theirs="", **target):
    return Row("postgres", work, "s", f"hacrm-postgres{ours}/{fault}", f"patroni-postgres{theirs}/{fault}", **target)


ROWS = [
    both("fence", "Host dies; fence device; 3.65 s of silence", "s", "fence/outage", most=4.0),
    both("fence", "The same, and it was the coordinator", "s", "fence-coordinator/outage"),
    both("fence-fast", "Host dies; fence device; 1 s of silence", "s", "fence-fast/outage", most=1.3),
    alone("pages", "The same, with 200 pages open and a client that never reads", "s", "pages/outage", 1.3),
    both(
        "two-hosts", "One of two hosts dies; 3.65 s of silence; 5 s of delay", "s", "pair/outage", most=RACE_DELAY + 6
    ),
    both("two-hosts", "The same, and it was the coordinator", "s", "pair-coordinator/outage", most=RACE_DELAY + 6),
    alone("watchdog", "Host dies; watchdog only; defaults", "s", "watchdog/outage", 17),
    alone("watchdog", "The same, and it was the manager", "s", "watchdog-manager/outage", DEFAULT.promise + 1),
    alone("watchdog", "The same, and it was etcd's leader", "s", "watchdog-etcd/outage", DEFAULT.promise + 1),
    alone("watchdog", "The same, and it was both", "s", "watchdog-coordinator/outage", DEFAULT.promise + 1),
    both("crash", "The service crashes", "s", "crash/outage", most=0.1),
    Row("crash", "The same; Pacemaker tuned", "s", "hacrm-crash/outage", "pacemaker-crash-tuned/outage", most=0.1),
    both("move", "Planned move: the outage", "s", "move/outage", ahead=4),
    both("move", "Planned move: from typing the command", "s", "move/command", share=1.5),
    Row(
        "proxy",
        "The holder's HAProxy is stopped for good; keepalived in Pacemaker's place",
        "s",
        "hacrm-proxy/outage",
        "keepalived-proxy/outage",
        most=0.5,
    ),
    postgres("PostgreSQL's host dies; watchdog only; Patroni in Pacemaker's place", "death", most=17),
    postgres("The same; Patroni tuned", "death", theirs="-tuned", most=17),
    postgres("The same; hacrm with a fence device and 3.65 s of silence", "death", "-fence", "-tuned", most=4.5),
    postgres("PostgreSQL crashes", "crash", share=0.5),
    postgres("The same; Patroni tuned", "crash", theirs="-tuned", share=0.5),
    postgres("PostgreSQL's switchover", "switchover", share=0.5),
    postgres("The same; Patroni tuned", "switchover", theirs="-tuned", share=0.5),
    both("hundred", "100 resources, from the fence to the last start", "s", "hundred/last start", share=1 / 3),
    both("plan", "Planning a node's loss; 64 nodes, 10,000 resources: CPU", "s", "plan/cpu", share=0.1),
    both("plan", "The same: peak memory", "MiB", "plan/memory", share=1),
    Row("crowded", "Moves in clusters over 99% full; beside CP-SAT", "moves", "moves/ours", "moves/cp-sat", share=1.1),
    Row("crowded", "The solver's CPU for one of them", "s", "moves/cpu"),
    alone("crowded", "The manager's CPU until the first starts; the slowest", "s", "first-starts/slowest", 0.2),
    alone("doctor", "`hactl doctor`, 500 tightly packed resources: CPU", "s", "doctor/cpu", 3),
    both("idle", "Idle node, 100 resources in the cluster: memory", "MiB", "idle/daemons memory", most=1.05 * 70),
    alone("idle", "The same: etcd's memory", "MiB", "idle/etcd memory"),
    both("idle", "The same: CPU", "% of a core", "idle/daemons cpu", share=1),
    alone("idle", "The same: etcd's CPU", "% of a core", "idle/etcd cpu"),
    both("idle", "The same: CPU with etcd's", "% of a core", "idle/whole cpu", share=1),
    Row(
        "hactl",
        "`hactl status`; beside Pacemaker's move",
        "s",
        "hacrm-answers/status",
        "pacemaker-move/command",
        share=1.5,
    ),
    alone("hactl", "`hactl status` without `hactl-preload`", "s", "answers/status alone"),
    alone("hactl", "`hactl --help`", "s", "answers/--help", 0.15),
    alone("tools", "An agent's call of `crm_master -v`", "ms", "tools/write", 50),
    alone("tools", "Of `crm_master -G`", "ms", "tools/read", 50),
    alone("tools", "Of `crm_mon`", "ms", "tools/crm_mon", 50),
    alone("simulator", "Ten simulated minutes: CPU", "s", "simulator/cpu", 2),
    alone("rounds", "200 simulated nodes, 10,000 resources: the manager's CPU for a move", "ms", "rounds/move", 30),
    alone("rounds", "For a move that is refused", "ms", "rounds/refused move", 30),
    alone("rounds", "For an attribute that no rule reads", "ms", "rounds/unread attribute", 30),
    alone("rounds", "For one that a rule of 2,000 resources reads", "ms", "rounds/read attribute", 30),
    alone("rounds", "For one that drives them off a node", "ms", "rounds/evicting attribute", 30),
    alone("stack", "Two groups in a stack: the manager's CPU for 240 instances over 40", "times", "stack/ratio", 8),
    alone("scale", "32 hosts, 1,000 resources: a host dies; fence device; defaults", "s", "scale/outage"),
    alone("scale", "Of that, from the fence to the last start", "s", "scale/last start"),
    alone("scale", "The manager's CPU for that loss", "ms", "scale/loss"),
    alone("scale", "The manager's CPU for a move, among 100 resources", "ms", "scale/move 100"),
    alone("scale", "The same, among 1,000", "ms", "scale/move 1000"),
    alone("scale", "The idle manager's CPU, with 100 resources", "% of a core", "scale/idle cpu 100"),
    alone("scale", "The same, with 1,000", "% of a core", "scale/idle cpu 1000"),
    alone("scale", "The manager's memory, with 100 resources", "MiB", "scale/memory 100"),
    alone("scale", "The same, with 1,000", "MiB", "scale/memory 1000"),
    alone("scale", "Idle writes to the store, with 100 resources", "a second", "scale/writes 100"),
    alone("scale", "The same, with 1,000", "a second", "scale/writes 1000"),
    alone("apply", "`hactl apply` of 10,000 resources: until committed", "s", "apply/command"),
    alone("apply", "The same: until each has its record", "s", "apply/recorded"),
    alone("apply", "The same: longest time between two heartbeats", "s", "apply/gap", LATE_HEARTBEAT),
]

OWN_WALLS = ("hacrm-proxy", "keepalived-proxy")  # These run in containers and in guests, and not in the lab.

# These wait for timers nearly all the time, so each list runs side by side. Every other job has the machine to itself.
SIDE_BY_SIDE = [
    [
        *(job for row in ROWS if row.group in ("watchdog", "fence") for job in row.jobs),
        "pacemaker-crash",
    ],
    ["hacrm-idle", "pacemaker-idle"],
]
