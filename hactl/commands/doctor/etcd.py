"""These pure checks look at what etcd's members say about themselves."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from ipaddress import ip_address
from urllib.parse import urlsplit

from hacore.cluster.attributes import labels_of
from hacore.cluster.state import State
from hacore.config.node import StoreConfig
from hacore.store.etcd.members import Member
from hacore.store.etcd.upkeep import CROWDED, ROOMY
from hactl.commands.doctor.finding import CheckResult, fine, problem, warning
from hactl.wording import listed

MIB = 1024**2
# A label names a failure domain if it ends in one of these, as `zone` and `topology.kubernetes.io/zone` do.
FAILURE_DOMAINS = ("zone", "site", "rack", "room", "region", "datacenter")


def quorum(members: Sequence[Member]) -> Iterator[CheckResult]:
    voters = [member for member in members if not member.learner]
    serving = [member for member in voters if member.status and member.status.leader]
    needed = len(voters) // 2 + 1
    count = f"{len(serving)} of etcd's {len(voters)} members are in service, and it needs {needed}"
    absent = "; ".join(f"{_name(m)}: {m.problem or 'it has no leader'}" for m in voters if m not in serving)
    if len(serving) < needed:
        yield problem(f"etcd has no quorum. {count} ({absent}).", "Start etcd on those hosts, and check the network.")
    elif absent:
        kind, margin = (problem, "no more") if len(serving) == needed else (warning, f"{len(serving) - needed} more")
        yield kind(f"{count}, so it can lose {margin} ({absent}).", "Bring those members back.")
    elif len(voters) < 3:
        yield problem(
            f"etcd has {'one member' if len(voters) == 1 else 'two members'}, so it cannot outlive the loss of one.",
            "Run three members. With two hosts, add a witness on a third machine.",
        )
    else:
        yield fine(f"{count}.")


def versions(members: Sequence[Member]) -> Iterator[CheckResult]:
    """Only two hosts run a member alone, and kill it while it serves."""
    for member in members:
        if member.status and re.fullmatch(r"3\.5\.[0-5]", member.status.version):
            text = f"etcd {member.status.version} on {_name(member)} can lose a commit while it is the only member."
            yield problem(text, "Upgrade it to 3.5.6 or newer.")


def room(members: Sequence[Member]) -> Iterator[CheckResult]:
    enlarge = "A running manager compacts and defragments it. If that is not enough, raise etcd's quota-backend-bytes."
    for member in members:
        for alarm in member.alarms:
            fix = enlarge if alarm == "NOSPACE" else "Replace that member."
            yield problem(f"etcd member {_name(member)} has raised the alarm {alarm}.", fix)
    statuses = [(member.status.size / member.status.quota, member.status) for member in members if member.status]
    if statuses:
        share, fullest = max(statuses, key=lambda each: each[0])
        text = f"etcd holds {fullest.size / MIB:.1f} MiB, which is {share:.0%} of its quota."
        yield fine(text) if share < CROWDED else (warning if share < ROOMY else problem)(text, enlarge)


def zones(members: Sequence[Member], state: State) -> Iterator[CheckResult]:
    """A member is taken to be on the node of the same name."""
    voters = [member.name for member in members if not member.learner]
    spread_by = {getattr(rule, "topology", None) for rule in state.config.rules.values()}
    places: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in sorted({*state.config.nodes, *state.enrolments}):
        for label, value in labels_of(state, name).items():
            if label in spread_by or label.rpartition("/")[2] in FAILURE_DOMAINS:
                places[label][value].append(name)
    for label, by_value in sorted(places.items()):
        if len(by_value) < 2:
            continue
        for value, names in sorted(by_value.items()):
            inside = [name for name in names if name in voters]
            if inside and len(voters) - len(inside) <= len(voters) // 2:
                yield problem(
                    f"{label} {value} holds {len(inside)} of etcd's {len(voters)} members ({listed(inside)}). If it is "
                    "lost, etcd has no majority, and nothing fails over.",
                    f"Spread the members so that no {label} holds half of them; a witness in a third is enough.",
                )


def encryption(store: StoreConfig) -> Iterator[CheckResult]:
    exposed = [url for url in store.endpoints if not _is_loopback(url)]
    danger = "Whoever can write to the store is root on every host."
    fix = "Use mutual TLS: https endpoints, with store.ca, store.cert and store.key in node.toml."
    if plain := [url for url in exposed if urlsplit(url).scheme != "https"]:
        yield warning(f"The store is reached without TLS, at {listed(plain)}. {danger}", fix)
    elif exposed and not store.cert:
        yield warning(f"This host shows the store no certificate. {danger}", fix)
    elif exposed:
        yield fine("The store is reached over mutual TLS.")


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _name(member: Member) -> str:
    return member.name or f"{member.id:x}"
