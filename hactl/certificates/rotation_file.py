"""The secret file that carries a rotation's new keys to one host."""

import secrets
from collections.abc import Mapping
from pathlib import Path

import msgspec

from hacore.certificates import authority
from hacore.certificates.authority import Pair
from hacore.frozen import Frozen
from hactl.setup import envelope

FORMAT = 1
KEY = "hacrm_rotation"


class Participant(Frozen, frozen=True):
    """A host that has to take every step of a rotation."""

    uid: str = ""  # A witness has none.
    member: int = 0  # This is the id of its etcd member, if it has one.
    address: str = ""  # This is given only for a witness, whose certificate is issued elsewhere.


class Rotation(Frozen, frozen=True):
    """What one host needs. Its encoded field names are a stored format."""

    name: str
    hosts: dict[str, Participant]
    replaces: tuple[str, ...]  # These are the identities of the old authorities.
    secret: str  # With this the hosts sign their progress.
    ca: str
    key: str
    cert: str | None = None  # A witness gets this, and a node gets the other two.
    authority_key: str | None = None
    peers_key: str | None = None


def new_rotation(cluster: str, trusted: str, hosts: Mapping[str, Participant]) -> list[Rotation]:
    new, secret, peers_key = authority.new_authority(cluster), secrets.token_hex(32), secrets.token_hex(32)
    shared = Rotation("", dict(hosts), tuple(sorted(authority.identities(trusted))), secret, new.cert, "")
    return [_for_host(shared, name, new, peers_key) for name in hosts]


def _for_host(shared: Rotation, name: str, new: Pair, peers_key: str) -> Rotation:
    if address := shared.hosts[name].address:
        pair = authority.issue(new, name, address, witness=True)
        return msgspec.structs.replace(shared, name=name, key=pair.key, cert=pair.cert)
    key = authority.new_key()
    return msgspec.structs.replace(shared, name=name, key=key, authority_key=new.key, peers_key=peers_key)


def save(rotation: Rotation, path: Path) -> None:
    envelope.save(path, rotation, key=KEY, version=FORMAT)


def load(path: Path) -> Rotation:
    if_damaged = "is not from `hactl cert rotate`, or is damaged. Copy it again."
    return envelope.load(path, Rotation, key=KEY, newest=FORMAT, if_damaged=if_damaged)
