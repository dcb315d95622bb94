"""`hactl token create`, `list` and `revoke`."""

import re

import click
from msgspec import Struct

from hacore.host.seams import Host
from hacore.records import keys
from hacore.store.base import AtRevision, Delete, Put, get
from hactl.api.contract.roles import Role
from hactl.api.tokens import Token, hash_of, new_secret, tokens_in
from hactl.cli.call import Call
from hactl.cli.command import Duration, command
from hactl.cli.failure import Exit, Failure, unknown
from hactl.cli.output import Styled, Tone
from hactl.client.reading import with_retries
from hactl.commands.words import moment

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")


class TokenStatus(Struct):
    name: str
    role: Role
    created: float  # Both times are in seconds since 1970.
    expires: float
    by: str


class NewToken(TokenStatus):
    token: str


class Tokens(Struct):
    tokens: list[TokenStatus]


class Revoked(Struct):
    revoked: str


@command(output=NewToken, simulated=False)
@click.argument("name")
@click.option("--role", type=click.Choice([role.value for role in Role]), required=True, help="What it may do.")
@click.option("--expires", type=Duration(), default="90d", show_default=True, help="It ends after this long.")
async def create(call: Call, name: str, role: str, expires: float) -> NewToken:
    """Make a token for hacrm-api and its page, and print it. It is shown only this once.

    Events name NAME as the one who asked. A viewer may look. An operator may also start, stop, restart, move, clear,
    scale and do maintenance. An admin may change the config, and so is root on every host.
    """
    if not NAME.fullmatch(name):
        raise Failure(f"{name!r} cannot name a token. Use up to 64 letters, digits and _.@- as in alice.", Exit.USAGE)
    if not expires:
        raise Failure("That token would have expired already. Give --expires a time such as 12h or 90d.", Exit.USAGE)
    host, secret = await call.host(), new_secret()
    now = host.clock.wall()
    token = Token(name, Role(role), hash_of(secret), now, now + expires, f"{host.user()} on {host.config.name}")
    if not await with_retries(host, lambda: _put(host, token)):
        raise Failure(f"There is a token named {name}. Choose another name, or run `hactl token revoke {name}` first.")
    call.out.line(secret)
    call.out.complain(f"This token is not shown again. It expires at {moment(token.expires, local=True)}.")
    if token.role is Role.ADMIN:
        call.out.warn("An admin can change what every host runs. Guard this token as you guard root's password.")
    return NewToken(name, token.role, now, token.expires, token.by, secret)


async def _put(host: Host, token: Token) -> bool:
    """Returns whether the token is stored. An earlier attempt, whose reply was lost, may have stored it."""
    host.format.see(keys.FORMAT, await get(host.store, keys.FORMAT))
    if why := host.format.too_new:
        raise Failure(f"Nothing was changed, because {why}.")
    key = keys.TOKENS + token.name
    if await host.store.commit([AtRevision(key, 0)], [Put(key, host.format.encode(token))]):
        return True
    return any(each == token for each, _ in tokens_in((await host.store.read(key)).entries))


@command(output=Tokens, simulated=False)
async def list_(call: Call) -> Tokens:
    """List the tokens, without their secrets."""
    host = await call.host()
    tokens = [each for each, _ in tokens_in((await with_retries(host, lambda: host.store.read(keys.TOKENS))).entries)]

    def end(token: Token) -> Styled:
        when = moment(token.expires, local=True)
        return Styled(f"{when} (expired)", Tone.WARNING) if token.expires <= host.clock.wall() else Styled(when)

    if tokens:
        call.out.table(("token", "role", "expires", "made by"), [(t.name, t.role, end(t), t.by) for t in tokens])
    else:
        call.out.line("There are no tokens. `hactl token create` makes one.")
    return Tokens([TokenStatus(each.name, each.role, each.created, each.expires, each.by) for each in tokens])


@command(output=Revoked, simulated=False)
@click.argument("name")
async def revoke(call: Call, name: str) -> Revoked:
    """End a token on every host, and close the pages that use it. A change that it has begun goes on."""
    host = await call.host()
    entries = (await with_retries(host, lambda: host.store.read(keys.TOKENS))).entries
    if (key := keys.TOKENS + name) not in entries:
        raise unknown("token", name, (each.removeprefix(keys.TOKENS) for each in entries))
    # The guard keeps an attempt that lands late from ending a new token of the same name.
    await with_retries(host, lambda: host.store.commit([AtRevision(key, entries[key].revision)], [Delete(key)]))
    call.out.line(f"The token {name} is revoked.")
    return Revoked(name)
