"""Says which certificates of the cluster are about to expire, and what to do about each."""

from collections.abc import Iterator, Mapping
from time import gmtime, strftime
from typing import NamedTuple

from msgspec.structs import replace

from hacore.cluster.state import State
from hacore.cluster.tombstones import is_removed
from hacore.records.nodes import Certificates

NOTICE = 30 * 86400.0
FOREIGN = "hacrm cannot renew it: get a new one from whoever runs that etcd, and replace the file."
_RENEW = "Run `hactl cert renew` on {}."
_MEMBER = "On a witness, renew it with `hactl invite --witness` and `hactl join`; on a node, with `hactl cert renew`."


class Concern(NamedTuple):
    text: str
    fix: str


def reported(state: State) -> dict[str, Certificates]:
    """Returns what each node has last said. What one without a lock saw of etcd's members may be long out of date."""
    live = {name for name, lock in state.locks.items() if lock.ended is None}
    return {
        name: each.certificates if name in live else replace(each.certificates, members={})
        for name, each in sorted(state.enrolments.items())
        if each.certificates and not is_removed(state, name)
    }


def of_members(nodes: Mapping[str, Certificates]) -> dict[str, float]:
    """The nodes look at different times, so the latest date is the one that holds."""
    return dict(sorted(member for node in nodes.values() for member in node.members.items()))


def concerns(nodes: Mapping[str, Certificates], now: float, but: str = "") -> Iterator[Concern]:
    """The dates of the node `but` are left out."""
    for name, node in nodes.items():
        fix = _RENEW.format(name) if node.renews else FOREIGN
        if node.problem:
            yield Concern(
                f"{name} cannot renew its certificate: {node.problem}.", "Mend that, and run `hactl cert renew` there."
            )
        for what, until in ((f"The certificate of {name}", node.own), (f"The authority on {name}", node.authority)):
            if until is not None and until - now < NOTICE and name != but:
                yield Concern(f"{what} {ending(until, now)}.", fix)
    own = {node.own for node in nodes.values()}
    for url, until in of_members(nodes).items():
        if until - now < NOTICE and until not in own:
            fix = _MEMBER if any(node.renews for node in nodes.values()) else FOREIGN
            yield Concern(f"The certificate of the etcd member at {url} {ending(until, now)}.", fix)
    if rotating := [name for name, node in nodes.items() if node.rotating]:
        text = f"The rotation of the keys is unfinished on {', '.join(rotating)}, so the old keys still work."
        yield Concern(text, "Run `hactl cert rotate FILE` there again.")


def ending(until: float, now: float) -> str:
    return f"{'expires' if until > now else 'expired'} on {day(until)}"


def day(moment: float) -> str:
    return strftime("%Y-%m-%d", gmtime(moment))
