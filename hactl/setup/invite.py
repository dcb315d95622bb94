"""`hactl invite`."""

import ssl
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import click
import msgspec

from hacore.certificates.authority import issue, signer, validity
from hacore.config.node import NodeConfig
from hacore.host.peer_keys import ACCEPTED, FIRST
from hacore.local import membership as memberships
from hacore.local.membership import Invitation, Membership
from hacore.records.codec import Damaged, decode
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Exit, Failure
from hactl.client.endpoints import trusted_endpoints
from hactl.setup import bundle, disk, roster
from hactl.setup.bundle import Bundle, Credentials
from hactl.setup.init import FOLDER, Bundles, announce, for_one_of_two, need_to_know, own_first, warnings_about
from hactl.setup.layout import Layout
from hactl.setup.members import ListedMember, MemberChangeRefused, Members, NoMajority
from hactl.setup.roster import HostEntry, Role
from hactl.setup.two_hosts import inviting as two_hosts


@command(output=Bundles, simulated=False)
@click.argument("host", metavar="NAME=ADDRESS")
@click.option(
    "--member/--no-member",
    default=None,
    help="Whether it gets an etcd member. Default: if it had one, or the store is short of three or five.",
)
@click.option("--witness", is_flag=True, help="It only votes: it gets an etcd member and runs no resources.")
@click.option("--output-dir", type=FOLDER, default=".", help="Where to write the bundle. Default: here.")
def invite(call: Call, host: str, member: bool | None, witness: bool, output_dir: Path) -> Bundles:
    """Write a bundle that adds a host, replaces a reinstalled one, or renews a witness's certificate.

    Run it on any node. The cluster does not change until that host runs `hactl join NAME.bundle`. Two hosts
    with no witness can invite only each other, until both have run `hactl prepare-third`.
    """
    if witness and member is False:
        raise Failure("A witness is an etcd member. Leave out --no-member.", Exit.USAGE)
    entry = roster.parse_entry(host)
    config = call.node_config()
    made = _like_this_host(config, entry)
    warnings = []
    authority_key = disk.read(Layout(Path(config.directory)).authority_key)
    if authority_key:
        _check_dates(made, authority_key)
    if authority_key and config.two_hosts is not None:
        both = two_hosts.both_hosts(config, entry, as_member=not witness and member is not False)
        made = _with_own_certificate(made, entry.with_role(Role.MEMBER), authority_key, [])
        made = for_one_of_two(msgspec.structs.replace(made, founders=both))
    elif authority_key:
        members = _members(made, entry if witness else None)
        if len(members) < 3:
            two_hosts.check_no_keeper(config)
        role = Role.WITNESS if witness else choose_role(entry, members, member)
        made = _with_own_certificate(made, entry.with_role(role), authority_key, members)
        warnings = _membership_warnings(made, members)
    elif member or witness or config.two_hosts or Layout(Path(config.directory)).etcd_settings.exists():
        raise Failure(
            "This host does not hold the key of the store's certificate authority. On a witness, run this on a node "
            "instead. If the etcd was not set up by `hactl init`, add members with its own tools."
        )
    path = bundle.path_for(output_dir, entry)
    bundle.save(made, path)
    return announce(call.out, Bundles(config.cluster, [bundle.describe(made, path)], warnings + warnings_about(made)))


def choose_role(entry: HostEntry, members: Sequence[ListedMember], wanted: bool | None) -> Role:
    has_one = any(each.name == entry.name for each in members)
    for each in members:
        if each.name not in ("", entry.name) and urlsplit(each.peer_urls[0]).hostname == entry.address:
            raise Failure(f"{entry.address} is the address of {each.name}. First run: hactl node remove {each.name}")
    if has_one and wanted is False:
        raise Failure(f"{entry.name} has an etcd member. To take that away, first run: hactl node remove {entry.name}")
    if wanted is None:
        wanted = has_one or len(members) in (1, 2, 4)
    return Role.MEMBER if wanted else Role.CLIENT


def _like_this_host(config: NodeConfig, entry: HostEntry) -> Bundle:
    store, peers = config.store, config.peers
    if not store.endpoints:
        raise Failure("This host's store is a SQLite file, which no other host can share. Start with `hactl init`.")
    return Bundle(
        cluster=config.cluster,
        entry=entry,
        endpoints=trusted_endpoints(config),
        credentials=Credentials(*(name and _text(name) for name in (store.ca, store.cert, store.key))),
        peers_port=int(peers.listen.rpartition(":")[2]) if peers else None,
        peers_key=_text(peers.key_file) if peers else None,
        invitation=_nodes_known(config),
        peers_accepted=disk.read(Path(peers.key_file + ACCEPTED)) if peers else None,
        peers_first=disk.read(Path(peers.key_file + FIRST)) if peers else None,
    )


def _nodes_known(config: NodeConfig) -> Invitation:
    """Reads the known nodes from this host's disk, since the store may be the very thing that was lost."""
    path = Path(config.state_dir, memberships.FILE)
    try:
        text = disk.read(path)
        known = Membership("", config.name) if text is None else decode(text.encode(), Membership)
    except Damaged as error:
        raise Failure(f"{path} cannot be read ({error}). Run this on another node.") from None
    return memberships.invitation_from(known)


def _text(name: str) -> str:
    text = disk.read(Path(name))
    if text is None:
        raise Failure(f"{name} is named in node.toml, but is missing. Run this on another node.")
    if "\N{REPLACEMENT CHARACTER}" in text:
        raise Failure(f"{name} is not text, so it cannot go into a bundle. Set up the new host by hand, as this one.")
    return text


def _check_dates(made: Bundle, authority_key: str) -> None:
    try:
        authority = signer(made.credentials.ca or "", authority_key)
        spans = {"authority": validity(authority.cert), "certificate": validity(made.credentials.cert or "")}
    except ValueError as error:
        raise Failure(
            f"This host's certificates and ca.key cannot be used ({error}). Run this on another node."
        ) from None
    for what, span in spans.items():
        if not span.covers(now := datetime.now(UTC)):
            raise Failure(
                f"This host's {what} is valid from {span.first:%F} to {span.last:%F}, but its clock says {now:%F}. "
                "Set the clock, or run `hactl cert renew` on every node. Then run this again."
            )


def _members(made: Bundle, witness: HostEntry | None) -> list[ListedMember]:
    """The store may be away for want of the witness, so one that is among the endpoints is renewed without it."""
    try:
        return Members(made.endpoints, made.credentials).current()
    except ssl.SSLError as error:
        raise Failure(f"This host's certificate or key cannot be used ({error}). Run this on another node.") from None
    except (NoMajority, MemberChangeRefused) as error:
        places = [urlsplit(url) for url in made.endpoints]
        if witness is None or witness.address not in (place.hostname for place in places):
            fix = " Run `hactl cert renew` on every node." * ("certificate" in str(error))
            raise Failure(f"The store cannot be reached: {error}.{fix}", Exit.UNREACHABLE) from None
    hosts = [HostEntry(witness.name * (each.hostname == witness.address), each.hostname or "") for each in places]
    return [ListedMember("", each.name, (each.url((places[0].port or 2379) + 1),)) for each in hosts]


def _with_own_certificate(
    made: Bundle, entry: HostEntry, authority_key: str, members: Sequence[ListedMember]
) -> Bundle:
    authority = signer(made.credentials.ca or "", authority_key)
    pair = issue(authority, entry.name, entry.address, witness=entry.role is Role.WITNESS)
    port = urlsplit(made.endpoints[0]).port or 2379
    others = [entry_of(each).url(port) for each in members if each.name != entry.name]
    own = [] if entry.role is Role.CLIENT else [entry.url(port)]
    return need_to_know(
        msgspec.structs.replace(
            made,
            entry=entry,
            endpoints=own_first(sorted({*others, *own}), entry.url(port)),
            credentials=Credentials(made.credentials.ca, *pair),
            etcd_port=port,
            authority_key=authority_key,
        )
    )


def entry_of(member: ListedMember) -> HostEntry:
    return HostEntry(member.name, urlsplit(member.peer_urls[0]).hostname or "", Role.MEMBER)


def _membership_warnings(made: Bundle, members: Sequence[ListedMember]) -> list[str]:
    if not made.votes or made.peer_url(made.entry) in (url for each in members for url in each.peer_urls):
        return []
    if (count := len(made.endpoints)) % 2 == 0:
        return [f"{count} etcd members survive no more failures than {count - 1}. Add another."]
    return []
