"""Judges each promotion by the positions that all replicas then had on their disks. It uses none of the product's code.

A position is the token of a promotion, and a count of writes. `checker.py` finds two primaries at once.
"""

from itertools import pairwise

from tests.torture.cluster import ADDRESS, REPLICATED, ROLE, TIMINGS
from tests.torture.outages import Cause, Finding, Kind
from tests.torture.outages.words import TICK

ADMISSION = TIMINGS.lock_timeout  # So long after it follows, a replica in touch with the store is known to be eligible.


def verdicts(copies, events, storeless, causes):
    """`storeless` has, by node, the `Spans` in which it may have been unable to report."""
    primaries = [copy for copy in copies if copy.resource == ROLE]
    addresses = [copy for copy in copies if copy.resource == ADDRESS]
    for address in addresses:
        for primary in primaries:
            apart = primary.node != address.node and primary.first < address.last and address.first < primary.last
            if apart and not _is_still_disarmed(address.node, primary.first, storeless, causes):
                text = f"{ADDRESS} was on {address.node} while {primary.node} was the primary"
                yield Finding(max(primary.first, address.first), "role", text)
    for event in (event for event in events if event["what"] == "promoted"):
        earlier = [copy for copy in primaries if copy.token < event["token"]]
        if earlier and (reason := _better(event, earlier, addresses, copies, events, storeless)):
            position = event["positions"][event["node"]]
            yield Finding(event["when"], "role", f"{event['node']} was promoted at {position}, although {reason}")


def _is_still_disarmed(node, when, storeless, causes):
    """A node that has been out of touch since the arming has made no promise, so nothing can stop its address."""
    armings = [cause.last for cause in causes if cause.kind is Kind.DISARMED and node in cause.nodes]
    return any(since - TICK < arming < when for since, _ in storeless[node].within(when, when) for arming in armings)


def _better(event, earlier, addresses, copies, events, storeless):
    """Why this replica should not have won."""
    own, last, when = event["positions"][event["node"]], earlier[-1], event["when"]
    for primary in earlier:
        served = any(each.node == primary.node and primary.first < each.first < primary.last for each in addresses)
        if served and own[0] < primary.token:
            return f"it never followed {primary.node}, which had served as the primary with token {primary.token}"
    for node, position in event["positions"].items():
        since = last.first if node == last.node else _follows_since(events, node, last.token)
        # Its whole term must have been reported, and it must have been there to be asked.
        known = since is not None and not any(
            storeless[each].within(since, since + ADMISSION) for each in (node, last.node)
        )
        if position > own and known and since + ADMISSION < last.last and not storeless[node].within(last.last, when):
            if node == last.node and last.word == "stopped":
                return f"{node} was demoted in good order at {position}"
            if any(c.resource == f"{REPLICATED}@{node}" and c.first < since and when < c.last for c in copies):
                return f"{node} had {position}"
    return None


def _follows_since(events, node, token):
    return min(
        (e["when"] for e in events if (e["what"], e["node"], e["token"]) == ("follows", node, token)), default=None
    )


def unfit(copies, events, nodes, end):
    """The role need not go to a replica that was not yet known to follow the last primary."""
    primaries = [copy for copy in copies if copy.resource == ROLE]
    for last, following in pairwise([*primaries, None]):
        since = {node: _follows_since(events, node, last.token) for node in nodes if node != last.node}
        late = [node for node, when in since.items() if when is None or when + ADMISSION > last.last]
        yield Cause(Kind.UNFIT, last.last, following.first if following else end, late, [ROLE])
