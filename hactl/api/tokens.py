"""Tokens, of which the store keeps only a hash. They are long and random, so a quick hash is enough."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from hashlib import sha256

from hacore.frozen import Frozen
from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.store.base import Entry
from hactl.api.contract.roles import Role

PREFIX = "hacrm_"  # By this, people and scanners know one that has leaked.


class Token(Frozen, frozen=True):
    name: str
    role: Role
    hash: str
    created: float  # Both times are in seconds since 1970.
    expires: float
    by: str


def new_secret() -> str:
    return PREFIX + secrets.token_hex(32)


def hash_of(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()


def tokens_in(entries: Mapping[str, Entry]) -> Iterator[tuple[Token, int]]:
    """Yields each token with its record's revision. One that cannot be read lets nobody in."""
    for key in sorted(key for key in entries if key.startswith(keys.TOKENS)):
        with suppress(Damaged):
            if key == keys.TOKENS + (token := decode(entries[key].value, Token)).name:
                yield token, entries[key].revision
