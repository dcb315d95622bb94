"""Finds out who is asking: by the kernel's word on the local socket, and otherwise by a token."""

import asyncio
import grp
import os
import pwd
from contextlib import suppress
from typing import NamedTuple

from hacore.host.logging import harmless
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.events import Event, Level
from hacore.store.base import AtRevision
from hacore.store.mirror import Changes, Mirror
from hacore.waiting import Signal
from hactl.api.contract.roles import GROUPS, Role
from hactl.api.http.refusal import Refusal
from hactl.api.tokens import Token, hash_of, tokens_in
from hactl.commands.words import moment

MOST_FAILURES = 10  # One address may fail to sign in so often in each window.
WINDOW = 60.0
MOST_ADDRESSES = 1000  # Further addresses share one count.
NEW_TOKEN = 0.3  # A token that was just made takes less than this to get here.
GROUPS_KEPT = 2.0
DIRECTORY_WAIT = 5.0


class Peer(NamedTuple):
    """The other end of a connection. It has a uid if it came through the local socket."""

    address: str
    uid: int | None = None


class Caller(NamedTuple):
    name: str  # Events show this.
    role: Role
    user: str | None = None  # This is set for a local user.
    expires: float | None = None
    guards: tuple[AtRevision, ...] = ()  # These hold for as long as the token is not revoked.

    def require(self, role: Role, what: str) -> None:
        if not self.role.covers(role):
            has = f"{self.name} has the role {self.role}"
            raise Refusal(403, f"{what} needs the role {role}, and {has}. {_how_to_get(role, self.user)}")


def revoked() -> Refusal:
    return Refusal(401, "This token is not known, or was revoked. Root can make one with `hactl token create`.")


def _how_to_get(role: Role, user: str | None) -> str:
    if user is None:
        return f"Root can make a token for that: `hactl token create NAME --role {role}`."
    if role not in GROUPS:
        return "Run it as root."
    return f"Run it as root, or have root run `usermod -aG {GROUPS[role]} {user}`."


class Callers:
    """Knows the store's tokens, the local users' groups, and who has failed to sign in lately."""

    def __init__(self, host: Host) -> None:
        self.moved = Signal()
        self.mirror = Mirror(host.store, keys.API, self._take)
        self._host = host
        self._tokens: dict[str, tuple[Token, int]] = {}
        self._users: dict[int, tuple[float, asyncio.Task[tuple[str, Role | None]]]] = {}
        self._failures: dict[str, int] = {}
        self._window = 0.0

    async def sign_in(self, peer: Peer, authorization: str | None) -> Caller:
        """A valid token always gets in, so that nobody can lock out those who share their address."""
        if authorization is None:
            return await self.again(peer, None)
        digest = _hash_in(authorization)
        if digest not in self._tokens and self._failed(peer.address) < MOST_FAILURES:
            await self.moved.until(lambda: digest in self._tokens, NEW_TOKEN)
        if not self.mirror.loaded:
            raise Refusal(503, "No token can be checked, because the store has not answered since hacrm-api started.")
        try:
            return await self.again(peer, authorization)
        except Refusal:
            self._note_failure(peer.address)
            raise

    async def again(self, peer: Peer, authorization: str | None) -> Caller:
        """Returns who this is now. A stream asks before each message."""
        if authorization is None:
            if peer.uid is None:
                raise Refusal(401, "Send a token, as `Authorization: Bearer TOKEN`. `hactl token create` makes one.")
            return await self._local(peer.uid)
        if (found := self._tokens.get(_hash_in(authorization))) is None:
            raise revoked()
        token, revision = found
        if token.expires <= self._host.clock.wall():
            when = moment(token.expires, local=True)
            raise Refusal(401, f"This token expired at {when}. Root can make another with `hactl token create`.")
        guard = AtRevision(keys.TOKENS + token.name, revision)
        return Caller(f"{token.name} (token)", token.role, None, token.expires, (guard,))

    async def _local(self, uid: int) -> Caller:
        now = self._host.clock.now()
        asked, lookup = self._users.get(uid, (now, None))
        if lookup is None or (lookup.done() and now - asked > GROUPS_KEPT):
            lookup = asyncio.create_task(self._host.machine.offload(lambda: _name_and_role(uid)))
            self._users[uid] = now, lookup
        if not lookup.done() and not (await asyncio.wait([lookup], timeout=DIRECTORY_WAIT))[0]:
            raise Refusal(503, "The directory of users does not answer, so your groups are not known. Run it as root.")
        name, role = lookup.result()
        if role is None:
            groups = " or ".join(GROUPS.values())
            raise Refusal(403, f"{name} is not in the group {groups}. {_how_to_get(Role.VIEWER, name)}")
        return Caller(name, role, name)

    def _failed(self, address: str) -> int:
        if (window := self._host.clock.now()) - self._window >= WINDOW:
            self._window, self._failures = window, {}
        return self._failures.get(self._counted_as(address), 0)

    def _counted_as(self, address: str) -> str:
        return address if address in self._failures or len(self._failures) < MOST_ADDRESSES else "many addresses"

    def _note_failure(self, address: str) -> None:
        count = self._failed(address) + 1
        self._failures[address := self._counted_as(address)] = count
        if count == MOST_FAILURES:
            text = f"{count} requests from {address} had a token that is unknown, revoked or expired"
            self._host.log(Event("api-refused", text, level=Level.WARNING))
        if count > MOST_FAILURES:
            raise Refusal(
                429, f"Over {MOST_FAILURES} bad tokens have come from your address in a minute. Send a valid one."
            )

    def _take(self, changes: Changes) -> None:
        if any(key.startswith(keys.TOKENS) for key, _ in changes):
            self._tokens = {token.hash: (token, revision) for token, revision in tokens_in(self.mirror.entries)}
        self.moved.notify()


def _hash_in(authorization: str) -> str:
    scheme, _, secret = authorization.strip().partition(" ")
    return hash_of(secret.strip()) if scheme.lower() == "bearer" else ""


def _name_and_role(uid: int) -> tuple[str, Role | None]:
    """Asks the directory and not the process, so that a user who is taken out of a group loses the role at once."""
    name, groups = f"uid {uid}", []
    with suppress(KeyError, OSError):
        user = pwd.getpwuid(uid)
        name, groups = harmless(user.pw_name), os.getgrouplist(user.pw_name, user.pw_gid)
    if uid in (0, os.geteuid()):  # These can read the store's keys anyway.
        return name, Role.ADMIN
    for role, group in reversed(GROUPS.items()):
        with suppress(KeyError):
            if grp.getgrnam(group).gr_gid in groups:
                return name, role
    return name, None
