"""The secret file that carries a rotation's new keys to one host."""

import hashlib
import secrets
from collections.abc import Mapping
from pathlib import Path

import msgspec

from hacore.certificates import authority
from hacore.certificates.authority import Pair
from hacore.frozen import Frozen
from hactl.cli.failure import Exit, Failure
from hactl.setup import disk
from hactl.setup.bundle import LARGEST

FORMAT = 1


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


class _Envelope(msgspec.Struct):
    hacrm_rotation: int
    sha256: str
    content: msgspec.Raw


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
    content = msgspec.json.encode(rotation)
    envelope = _Envelope(FORMAT, hashlib.sha256(content).hexdigest(), msgspec.Raw(content))
    disk.write(path, msgspec.json.encode(envelope).decode() + "\n", disk.SECRET)


def load(path: Path) -> Rotation:
    try:
        with path.open("rb") as file:
            envelope = msgspec.json.decode(file.read(LARGEST), type=_Envelope)
        if envelope.hacrm_rotation > FORMAT:
            raise Failure(f"{path} was made by a newer hacrm. Upgrade this host first.", Exit.USAGE)
        if hashlib.sha256(envelope.content).hexdigest() != envelope.sha256:
            raise ValueError
        return msgspec.json.decode(envelope.content, type=Rotation)
    except OSError as error:
        raise Failure(f"{path} cannot be read: {error.strerror}.", Exit.USAGE) from None
    except (msgspec.MsgspecError, ValueError, RecursionError):
        raise Failure(f"{path} is not from `hactl cert rotate`, or is damaged. Copy it again.", Exit.USAGE) from None
