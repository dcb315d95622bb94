"""Reads the hosts of a new cluster, and chooses which of them get an etcd member."""

import ipaddress
import re
from collections.abc import Sequence
from enum import StrEnum

import msgspec

from hacore.frozen import Frozen
from hactl.cli.failure import Exit, Failure, did_you_mean

NAME = r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,62}"


class Role(StrEnum):
    MEMBER = "member"  # The host is a node with an etcd member.
    CLIENT = "client"  # The host is a node without an etcd member.
    WITNESS = "witness"  # The host has an etcd member, and is not a node.


class HostEntry(Frozen, frozen=True):
    """One host of the cluster: its name, its address and its role."""

    name: str
    address: str
    role: Role = Role.CLIENT

    def at(self, port: int) -> str:
        return f"[{self.address}]:{port}" if ":" in self.address else f"{self.address}:{port}"

    def url(self, port: int) -> str:
        return f"https://{self.at(port)}"

    def with_role(self, role: Role) -> "HostEntry":
        return msgspec.structs.replace(self, role=role)


def check_name(name: str) -> str:
    if not re.fullmatch(NAME, name):
        raise _usage(
            f"{name!r} is not a valid name. Use up to 63 letters, digits and _.:-, the first a letter or digit."
        )
    return name


def parse_entry(text: str) -> HostEntry:
    name, equals, written = text.partition("=")
    if not equals:
        raise _usage(f"{text!r} has no address. Write NAME=ADDRESS, as in node1=192.0.2.1.")
    try:
        address = ipaddress.ip_address(written.removeprefix("[").removesuffix("]"))
    except ValueError:
        raise _usage(
            f"{written!r} is not an IP address. Give {name}'s own, with no port or prefix length, as in 192.0.2.1; "
            "a cluster must not depend on DNS."
        ) from None
    if address.is_unspecified or address.is_multicast or address.is_link_local or "%" in written:
        raise _usage(f"{address} cannot be a host's address. Give the fixed one at which the others reach {name}.")
    return HostEntry(check_name(name), str(address))


def parse_entries(texts: Sequence[str]) -> list[HostEntry]:
    entries: list[HostEntry] = []
    for entry in map(parse_entry, texts):
        for other in entries:
            if entry.name == other.name:
                raise _usage(f"{entry.name} is named twice. Give each host once.")
            if entry.address == other.address:
                raise _usage(f"{other.name} and {entry.name} both have the address {entry.address}.")
            if _reach(entry) != _reach(other):
                raise _usage(
                    f"{other.name} has {_reach(other)} address and {entry.name} {_reach(entry)} one, "
                    "so they could not reach each other. Give all hosts the same kind."
                )
        entries.append(entry)
    return entries


def assign_roles(entries: Sequence[HostEntry], witness: str | None, members: int | None) -> list[HostEntry]:
    """The witness and the first hosts named get the etcd members."""
    names = [entry.name for entry in entries]
    if witness is not None and witness not in names:
        raise _usage(f"The witness {witness!r} is not among the hosts.{did_you_mean(witness, names)}")
    if witness is not None and len(entries) < 3:
        raise _usage("A witness needs two other hosts.")
    if len(entries) == 2:
        raise _usage(
            "Two hosts cannot tell a dead partner from a broken cable. The best way is to add a third NAME=ADDRESS; "
            "with --witness NAME it only votes, and any small machine will do. Without one, add --two-hosts: each "
            "host then needs a fence device, and nothing fails over if that dies with its host."
        )
    count = members or max(size for size in (1, 3, 5) if size <= len(entries))
    if count > len(entries):
        raise _usage(f"{count} etcd members need {count} hosts. Name more, or leave out --members.")
    voters = sorted(names, key=lambda name: name != witness)[:count]
    roles = {name: Role.WITNESS if name == witness else Role.MEMBER for name in voters}
    return [entry.with_role(roles.get(entry.name, Role.CLIENT)) for entry in entries]


def as_two_hosts(entries: Sequence[HostEntry]) -> list[HostEntry]:
    if len(entries) != 2:
        raise _usage(f"--two-hosts is for exactly two hosts, not {len(entries)}. Name two, or leave it out.")
    return [entry.with_role(Role.MEMBER) for entry in entries]


def _reach(entry: HostEntry) -> str:
    address = ipaddress.ip_address(entry.address)
    return "a loopback" if address.is_loopback else f"an IPv{address.version}"


def _usage(message: str) -> Failure:
    return Failure(message, Exit.USAGE)
