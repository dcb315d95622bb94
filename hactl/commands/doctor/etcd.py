"""These pure checks look at what etcd's members say about themselves."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from ipaddress import ip_address
from urllib.parse import urlsplit

from hacore.cluster.attributes import labels_of
from hacore.cluster.state import State
from hacore.config.node import StoreConfig
from hacore.store.etcd.learnt import is_direct, why_unusable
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


def endpoints(
    members: Sequence[Member], configured: Sequence[str], answers: Mapping[str, int | str], has_learnt: bool
) -> Iterator[CheckResult]:
    """`answers` maps the configured and the learnt endpoints to the member that answers there, or to why none does."""
    ids = {member.id for member in members}
    voters = {member: [url.rstrip("/") for url in member.client_urls] for member in members if not member.learner}
    advertised = {url.rstrip("/") for member in members for url in member.client_urls}
    follows = has_learnt or is_direct(configured, [member.client_urls for member in members])
    usable = [url for urls in voters.values() for url in urls if not why_unusable(url, configured)]
    fix = f"Set store.endpoints = {json.dumps(usable)} in node.toml" if follows and usable else "Mend store.endpoints"
    fix += ", and restart the daemons."
    found = []

    foreign = [url for url in configured if isinstance(answers[url], int) and answers[url] not in ids]
    stale = [url for url in configured if isinstance(answers[url], str) and url not in advertised]
    if foreign:
        text = f"store.endpoints lists {listed(foreign)}, where an etcd answers that is no member of this store."
        found.append(problem(f"{text} Hosts that use different stores could each run a resource.", fix))
    if len(stale) == len(configured):
        text = "No member of etcd is left in store.endpoints. This host uses the ones that it has learnt"
        found.append(warning(f"{text}, and would not find a store that was restored or wiped.", fix))
    elif stale:
        text = f"store.endpoints lists {listed(stale)}, where nothing answers, and no member of etcd is known."
        found.append(warning(text, fix))
    for member, urls in voters.items():
        if follows and urls and member.id not in answers.values() and answers.keys().isdisjoint(urls):
            found.append(_unused(member, urls, configured))
    yield from found
    if not found and follows:
        yield fine("This host knows every member of etcd that has started, and follows the member list.")
    elif not found:
        yield fine(
            "store.endpoints names no member by an address of its own, as with a proxy, so the member list is not "
            "followed. Keep node.toml up to date yourself."
        )


def _unused(member: Member, urls: Sequence[str], configured: Sequence[str]) -> CheckResult:
    text = f"This host does not use etcd member {_name(member)}, at {listed(urls)}"
    if all(reasons := [why_unusable(url, configured) for url in urls]) or member.status is None:
        why = reasons[0] if all(reasons) else member.problem
        return warning(f"{text}: {why}.", "Check its advertise-client-urls, or add it to store.endpoints.")
    return warning(f"{text}: no daemon has written it down yet.", "That takes ten seconds, if halrm or hacrm runs.")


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
