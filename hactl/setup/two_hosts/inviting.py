"""What `hactl invite` does on one of two hosts, and checks before there may be a third."""

from urllib.parse import urlsplit

from hacore.cluster.two_hosts import hosts_of_two
from hacore.config.node import NodeConfig
from hactl.cli.failure import Exit, Failure
from hactl.setup.roster import HostEntry, Role
from hactl.setup.two_hosts.looking import cluster_state


def both_hosts(config: NodeConfig, invited: HostEntry, *, as_member: bool) -> tuple[HostEntry, ...]:
    """Returns the two hosts as node.toml has them. Anything but one of them, at its own address, is refused."""
    assert config.peers and config.two_hosts
    own, other = config.name, config.two_hosts.other
    addresses = {own: _host_of(config.peers.listen), other: _host_of(config.two_hosts.address)}
    if invited.name not in addresses:
        raise Failure(
            f"{own} and {other} are two hosts with no witness. To add {invited.name}, first run `hactl prepare-third` "
            f"on each of them. A host that replaces {other} must take its name."
        )
    if not as_member:
        raise Failure(f"{invited.name} is a node with an etcd member. Leave out --witness and --no-member.", Exit.USAGE)
    if invited.address != (address := addresses[invited.name]):
        stays = own if invited.name == other else other
        raise Failure(
            f"{invited.name} has the address {address}. To replace it by a host at {invited.address}, shut it down. "
            f"Then, on {stays}, change two_hosts.address in node.toml, restart hacrm and halrm, and run this again."
        )
    return tuple(HostEntry(name, address, Role.MEMBER) for name, address in sorted(addresses.items()))


def check_no_keeper(config: NodeConfig) -> None:
    """A keeper that made its member the only one, beside two other voters, would split the store."""
    if names := hosts_of_two(cluster_state(config)):
        raise Failure(
            f"{names[0]} still acts as one of two hosts with no witness. First run `hactl prepare-third` there. "
            f"If it is gone for good, run: hactl node remove {names[0]} --force"
        )


def _host_of(address: str) -> str:
    return urlsplit(f"//{address}").hostname or ""
