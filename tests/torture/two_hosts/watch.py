"""Tells how far a rejoin has got, from the hosts' disks and the survivor's etcd member."""

import json
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

from hacore.records.two_hosts import Stage
from tests.torture.two_hosts.stream import Step


def is_armed(host):
    record, session = host.record(), host.session()
    return session is not None and record.stage is Stage.PAIRED and session.armed == record.pairing


def are_paired(hosts):
    """Each could fence the other."""
    return all(map(is_armed, hosts)) and len({host.record().pairing for host in hosts}) == 1


def step_of(joiner, survivor):
    """It holds only once the survivor has gone alone."""
    joining, surviving = joiner.record(), survivor.record()
    invited = surviving.pairing and joining.pairing == surviving.pairing
    if joining.stage is not Stage.JOINING:
        return Step.PAIRED if invited else Step.BOOTING
    if not invited:
        return Step.INVITED if surviving.pairing else Step.GIVEN_WAY
    if surviving.stage is Stage.PAIRED:
        return Step.HALF_PAIRED
    return Step.VOTING if _voters(survivor) == 2 else Step.COPYING


def _voters(host):
    """It asks with the least delay, since the joiner votes for only a moment before the survivor is paired."""
    with suppress(OSError, HTTPException, ValueError), closing(HTTPConnection(host.address, 2379, timeout=0.1)) as link:
        link.request("POST", "/v3/cluster/member/list", "{}")
        return sum(not member.get("isLearner") for member in json.load(link.getresponse()).get("members", []))
    return 0
