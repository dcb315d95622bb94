"""What the check of outages is given, and what it finds."""

import time
from collections.abc import Mapping, Sequence
from enum import StrEnum
from math import inf
from typing import NamedTuple

TICK = 1.0  # a copy's last timestamp may be this much older than its end


class Copy(NamedTuple):
    resource: str
    node: str
    first: float
    last: float
    word: str  # its last: "alive" if it was cut short, "migrated" if it went on elsewhere; else it may have been asked


class Kind(StrEnum):
    # These name nodes. They last until the part is at work again, not just until it is started.
    OFF = "power cut"
    RESET = "reset"  # by its watchdog, which needs a reason itself
    FENCED = "fence"  # likewise. One that an operator asked for is OFF
    FROZEN = "frozen host"
    NODE = "halrm or its watchdog daemon is away"
    HAND_OVER = "restart of halrm"  # The lock is lengthened first, so this costs it only a node that is cut off.
    MANAGER = "hacrm is away"
    MEMBER = "etcd member is away"
    DRAIN = "maintenance or shutdown"
    CUT = "cut"  # between the first node and each of the others. Both TCP and a grant need both ways
    # These name resources.
    KILLED = "killed"  # or made to fail, on the given node if there is one
    ASKED = "asked"  # an operator or a config change moves, restarts or removes it
    HELD = "held"  # it is to be stopped, or must wait for an operator
    UNFIT = "unfit"  # it may not start on the given nodes. This explains no end
    # These name nothing.
    NO_STORE = "etcd has no leader"
    DISARMED = "disarmed"  # from when every node, or the given one, has heard of it, until `arm` is typed
    PAUSED = "nothing is recovered"  # from when `disarm` is typed, until the cluster is armed
    # These are the cluster's own word, and explain no end.
    SENT = "sent"  # the manager ordered these resources to this node, which explains a delay if that was then lost
    PROBED = "probed"  # every node must look for it first: it has a new definition, or its migration lost an end
    ELECTED = "elected"  # this node's manager. With none of these, any manager may have been
    LISTED = "listed"  # the first node's lock names the managers of the others. With none of these, it names all


POWER = (Kind.OFF, Kind.RESET, Kind.FENCED)


class Cause(NamedTuple):
    kind: Kind
    first: float
    last: float
    nodes: Sequence[str] = ()
    resources: Sequence[str] = ()


class Terms(NamedTuple):
    """The cluster. Every node runs a manager."""

    nodes: Sequence[str]
    members: Sequence[str]  # of etcd
    lock_timeout: float  # the shortest that the run uses
    promise: float  # the longest
    peers: bool
    settle: float  # from the end of a fault until a heartbeat lands: an election, and a new connection
    slack: float  # what a recovery may take beyond the docs' time: stops, starts and a busy machine


class Tie(NamedTuple):
    # "together", "apart" or "nodes". With "requires", "after" and "beside", the first resource follows the others, and
    # with "beside" any one of them will do. "not exclusive" ones outlive their node's lock, and "stubborn" ones end
    # only by force. With "role", one of the others holds the first.
    kind: str
    resources: Sequence[str]
    strict: bool = True
    nodes: Sequence[str] = ()  # for "nodes": where they must run, or would like to
    zones: Mapping[str, str] = {}  # for "apart" by topology: each node's
    first: float = -inf  # when the rule was in the config
    last: float = inf

    def same_place(self, node, other):
        return self.zones.get(node, node) == self.zones.get(other, other)


class Finding(NamedTuple):
    when: float
    kind: str  # "stop", "power" or "late"
    text: str

    def __str__(self):
        return f"{clock(self.when)} {self.text}"


def clock(when):
    return f"{time.strftime('%T', time.localtime(when))}.{int(when % 1 * 1000):03}"
