"""What each step of a rotation writes on one host.

The stage is read from the files themselves, and each step may be written again. So a step can be cut short anywhere.
"""

from datetime import UTC, datetime
from enum import IntEnum
from pathlib import Path

from hacore.certificates import authority
from hacore.certificates.authority import Pair
from hacore.certificates.files import KeyFiles, remove, write
from hacore.host.peer_keys import ACCEPTED, FIRST, format_accepted, parse_accepted
from hactl.certificates.rotation_file import Rotation


class Stage(IntEnum):
    """A host goes on to the next stage only when every host has reached its own."""

    OLD = 0
    TRUSTING = 1  # It accepts the new keys, and shows the old ones.
    SWITCHED = 2  # It shows the new keys, and accepts the old ones too.
    DONE = 3


class Steps:
    """The methods raise OSError, and ValueError for a damaged file. A witness has no `peers_key`."""

    def __init__(self, rotation: Rotation, files: KeyFiles, peers_key: Path | None) -> None:
        self._rotation = rotation
        self._files = files
        self._peers_key = peers_key
        self._new_secret = (rotation.peers_key or "").encode()

    def fits(self) -> bool:
        """The file of an earlier rotation does not fit, so it cannot bring back keys that were replaced."""
        return bool(self._trusted() & {*self._rotation.replaces, authority.identity(self._rotation.ca)})

    def stage(self) -> Stage:
        rotation, files, peers_key = self._rotation, self._files, self._peers_key
        trusted = self._trusted()
        if authority.identity(rotation.ca) not in trusted or (
            peers_key and self._new_secret not in _secrets(peers_key)
        ):
            return Stage.OLD
        if (
            files.key.read_text() != rotation.key
            or (rotation.authority_key and files.authority_key.read_text() != rotation.authority_key)
            or (peers_key and peers_key.read_bytes() != self._new_secret)
        ):
            return Stage.TRUSTING
        return Stage.SWITCHED if len(trusted) > 1 else Stage.DONE

    def take(self, stage: Stage) -> None:
        """Writes the files of that stage. The write by which `stage` knows it comes last."""
        with self._files.locked():
            if stage is Stage.SWITCHED:
                self._switch()
            elif stage is Stage.TRUSTING:
                self._trust()
            else:
                self._drop()

    def _trust(self) -> None:
        if (peers_key := self._peers_key) is not None:
            if not (first := Path(f"{peers_key}{FIRST}")).exists():
                write(first, peers_key.read_bytes())
            write(Path(f"{peers_key}{ACCEPTED}"), format_accepted({*_secrets(peers_key), self._new_secret}))
        if authority.identity(self._rotation.ca) not in self._trusted():
            write(self._files.ca, "".join([*authority.split(self._files.ca.read_text()), self._rotation.ca]))

    def _switch(self) -> None:
        rotation, files = self._rotation, self._files
        cert = rotation.cert
        if rotation.authority_key is not None:
            # The beginning is the authority's, which does not depend on this host's clock.
            first = authority.validity(rotation.ca).first
            span = authority.host_validity(max(datetime.now(UTC), first))._replace(first=first)
            signer = Pair(rotation.ca, rotation.authority_key)
            cert = authority.reissue(signer, files.cert.read_text(), rotation.key, span)
            write(files.authority_key, rotation.authority_key)
        assert cert is not None
        files.install(Pair(cert, rotation.key))
        if self._peers_key is not None:
            write(self._peers_key, self._new_secret)

    def _drop(self) -> None:
        files, new = self._files, authority.identity(self._rotation.ca)
        if self._peers_key is not None:
            remove(Path(f"{self._peers_key}{ACCEPTED}"))
        # A crash in the switch may have left a copy of the key in the certificate's file.
        write(files.cert, "".join(authority.split(files.cert.read_text())))
        write(files.ca, next(each for each in authority.split(files.ca.read_text()) if authority.identity(each) == new))

    def _trusted(self) -> set[str]:
        return authority.identities(self._files.ca.read_text())


def _secrets(peers_key: Path) -> set[bytes]:
    """Returns every key that this host's manager answers to."""
    accepted = Path(f"{peers_key}{ACCEPTED}")
    return {peers_key.read_bytes().strip(), *parse_accepted(accepted.read_bytes() if accepted.exists() else b"")}
