"""Checks that one of two hosts may do without its keeper."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from hacore.cluster.two_hosts import hosts_of_two
from hacore.config.node import NodeConfig
from hacore.records.two_hosts import Stage
from hactl.cli.failure import Exit, Failure
from hactl.setup import disk, units
from hactl.setup.bundle import Credentials
from hactl.setup.members import ListedMember, MemberChangeRefused, Members, NoMajority
from hactl.setup.two_hosts import keeper
from hactl.setup.two_hosts.looking import cluster_state


def other_endpoint(config: NodeConfig) -> str:
    assert config.two_hosts
    own = urlsplit(config.store.endpoints[0])
    return f"{own.scheme}://{config.two_hosts.address.rpartition(':')[0]}:{own.port or 2379}"


def check(config: NodeConfig) -> None:
    """The pair must be whole, unless it has come apart since the other host was prepared, and so cannot heal."""
    assert config.two_hosts
    record, other, store = keeper.record_of(config), config.two_hosts.other, _members(config)
    if record.stage is Stage.JOINING or record.takeover is not None:
        raise _not_whole(keeper.obstacle(config) or "this host's copy of the store is not ready")
    if record.stage is Stage.PAIRED and _has_booted_in_vain(config, store):
        return
    try:
        members = store.current()
    except (NoMajority, MemberChangeRefused) as error:
        raise _not_whole(keeper.obstacle(config) or f"the store does not work ({error})", Exit.UNREACHABLE) from None
    state = cluster_state(config)
    if record.stage is Stage.ALONE and (other not in state.locks or other in hosts_of_two(state)):
        raise _not_whole(f"only this host holds the store, until {other} is back and runs hacrm")
    if record.stage is Stage.PAIRED and not _both_vote(members, config):
        raise _not_whole(f"{config.name} and {other} do not both have a vote in etcd")
    for name in (config.name, other) if record.stage is Stage.PAIRED else (config.name,):
        if name not in state.locks or state.locks[name].ended is not None:
            raise _not_whole(f"{name} holds no lock; see `systemctl status halrm` there")


def _has_booted_in_vain(config: NodeConfig, store: Members) -> bool:
    """After a boot the keeper starts no member until it has met the other keeper, which may have retired."""
    if units.show(units.ETCD, "ActiveState") != "active":
        with suppress(NoMajority, MemberChangeRefused):
            return _both_vote(store.as_seen_by(other_endpoint(config)), config) and not keeper.other_answers(config)
    return False


def _both_vote(members: list[ListedMember], config: NodeConfig) -> bool:
    assert config.two_hosts
    return {each.name for each in members if not each.learner} >= {config.name, config.two_hosts.other}


def _members(config: NodeConfig) -> Members:
    store = config.store
    texts = (disk.read(Path(name)) if name else None for name in (store.ca, store.cert, store.key))
    return Members(store.endpoints, Credentials(*texts))


def _not_whole(why: str, status: Exit = Exit.FAILED) -> Failure:
    return Failure(f"Nothing was changed, because both hosts must be up and hold the store: {why}.", status)
