"""A bundle is one secret file with all that one host needs in order to join."""

from pathlib import Path

import msgspec

from hacore.frozen import Frozen
from hacore.local.membership import Invitation
from hactl.setup import envelope
from hactl.setup.roster import HostEntry, Role

FORMAT = 2  # Only a bundle for one of two hosts has it, so that an older hactl refuses just those.
KEY = "hacrm_bundle"


class Credentials(Frozen, frozen=True):
    """The certificates and the key with which a host talks to the store, as PEM text."""

    ca: str | None = None
    cert: str | None = None
    key: str | None = None


class Bundle(Frozen, frozen=True):
    """All that one host needs in order to join. Its encoded field names are a stored format."""

    cluster: str
    entry: HostEntry = msgspec.field(name="seat")
    endpoints: tuple[str, ...]
    credentials: Credentials
    # Clients use this port, and members the next. It is None if hacrm does not run the etcd.
    etcd_port: int | None = None
    # These are the first etcd members. An invitation has none, so its host must find a live store.
    founders: tuple[HostEntry, ...] = ()
    authority_key: str | None = None
    peers_port: int | None = None
    peers_key: str | None = None
    invitation: Invitation = Invitation()  # The host must wait for these nodes if it finds the store empty.
    two_hosts: bool = False  # The founders are two hosts with no witness, whose managers run the etcd members.
    # `hactl cert rotate` has left these beside the peers key.
    peers_accepted: str | None = None
    peers_first: str | None = None

    @property
    def votes(self) -> bool:
        return self.entry.role is not Role.CLIENT

    @property
    def other(self) -> HostEntry:
        """Returns the other one of two hosts."""
        return next(entry for entry in self.founders if entry.name != self.entry.name)

    @property
    def client_url(self) -> str:
        assert self.etcd_port
        return self.entry.url(self.etcd_port)

    @property
    def nodes_known(self) -> Invitation:
        """Returns the nodes that the host must wait for. A bundle of the first release names only the founders."""
        founders = (entry.name for entry in self.founders if entry.role is not Role.WITNESS)
        return msgspec.structs.replace(self.invitation, roster=tuple(sorted({*self.invitation.roster, *founders})))

    def peer_url(self, entry: HostEntry) -> str:
        assert self.etcd_port
        return entry.url(self.etcd_port + 1)


class Written(msgspec.Struct):
    name: str
    address: str
    role: Role
    file: str


def path_for(folder: Path, entry: HostEntry) -> Path:
    return folder / f"{entry.name}.bundle"


def describe(bundle: Bundle, path: Path) -> Written:
    return Written(bundle.entry.name, bundle.entry.address, bundle.entry.role, str(path))


def save(bundle: Bundle, path: Path) -> None:
    envelope.save(path, bundle, key=KEY, version=FORMAT if bundle.two_hosts else 1)


def load(path: Path) -> Bundle:
    if_damaged = "is not a bundle, or is damaged. Copy it again, or make a new one with `hactl invite`."
    return envelope.load(path, Bundle, key=KEY, newest=FORMAT, if_damaged=if_damaged)
