"""The files that `hactl cert rotate` puts beside `peers.key_file`. Their names are that file's, with a suffix."""

from collections.abc import Iterable
from contextlib import suppress

ACCEPTED = ".accepted"  # During a rotation, a manager also answers to the keys in this file.
FIRST = ".first"  # This keeps the cluster's first key, so that PostgreSQL's replication password does not change.


def parse_accepted(content: bytes) -> list[bytes]:
    secrets = []
    for line in content.split():
        with suppress(ValueError):
            secrets.append(bytes.fromhex(line.decode()))
    return secrets


def format_accepted(secrets: Iterable[bytes]) -> str:
    return "".join(f"{secret.hex()}\n" for secret in sorted(secrets))
