"""The channel on which nodes ask managers for time, over UDP."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hacore.config.node import PeersConfig
from hacore.host import network
from hacore.host.datagrams import (
    MAX_DATAGRAM,
    NUMBER_SIZE,
    Dropped,
    DropReason,
    Message,
    MessageKind,
    key_for,
    seal,
    unseal,
)
from hacore.host.peer_keys import ACCEPTED, parse_accepted
from hacore.host.seams import Files, Log
from hacore.records.events import Event, Level
from hacore.records.locks import PING, GrantRequest
from hacore.records.two_hosts import Statement

SHORTEST_KEY = 16
ATTEMPTS = 8  # A node tries the exchange this many times within one timeout.
REMEMBERED = 4096  # A manager remembers this many challenges.
RETRY = 2.0


class _Unusable(Exception):
    """The peer channel is set up wrongly. The message is meant for the operator."""


class Responder:
    """The manager's side of the exchange. It accepts each challenge at most once.

    It forgets the oldest challenges, which is safe: that can only make a grant request fail.
    """

    def __init__(self, grant: Callable[[GrantRequest], bool], state: Callable[[], Statement] | None = None) -> None:
        self._grant = grant
        self._state = state
        self._challenges: dict[bytes, bytes | None] = {}  # Keyed by nonce, oldest first. A used one becomes None.

    def answer(self, message: Message) -> Message:
        if message.kind is MessageKind.QUESTION and self._state is not None:
            return message._replace(kind=MessageKind.STATEMENT, statement=self._state())
        if message.kind is MessageKind.HELLO and message.grant_request == PING:
            return message._replace(kind=MessageKind.CHALLENGE)  # Nothing follows, so nothing is remembered.
        if message.kind is MessageKind.HELLO and message.nonce not in self._challenges:
            if len(self._challenges) >= REMEMBERED:
                del self._challenges[next(iter(self._challenges))]
            challenge = self._challenges[message.nonce] = os.urandom(NUMBER_SIZE)
            return message._replace(kind=MessageKind.CHALLENGE, challenge=challenge)
        if message.kind is MessageKind.GRANT_REQUEST and self._challenges.get(message.nonce) == message.challenge:
            self._challenges[message.nonce] = None
            return message._replace(
                kind=MessageKind.GRANT if self._grant(message.grant_request) else MessageKind.DENIAL
            )
        raise Dropped(DropReason.REPLAYED)


class _Request:
    """The node's side of the exchange. Each attempt has its own nonce, so a resend never looks like a replay."""

    def __init__(self, grant_request: GrantRequest) -> None:
        self._grant_request = grant_request
        self._challenged: dict[bytes, bool] = {}  # For each nonce sent, this says whether its challenge has arrived.

    def hello(self) -> Message:
        nonce = os.urandom(NUMBER_SIZE)
        self._challenged[nonce] = False
        return Message(MessageKind.HELLO, self._grant_request, nonce)

    def hear(self, message: Message) -> Message | bool:
        """Returns the next message to send, or whether the request was granted. Raises Dropped."""
        challenged = self._challenged.get(message.nonce) if message.grant_request == self._grant_request else None
        if message.kind is MessageKind.CHALLENGE and challenged is False:
            if self._grant_request == PING:
                return True  # The challenge is answer enough, and every version sends one.
            self._challenged[message.nonce] = True
            return message._replace(kind=MessageKind.GRANT_REQUEST)
        if message.kind in (MessageKind.GRANT, MessageKind.DENIAL) and challenged:
            return message.kind is MessageKind.GRANT
        raise Dropped(DropReason.REPLAYED)


class _Question:
    """Any attempt's answer will do, since each was given during the call."""

    def __init__(self) -> None:
        self._nonce = os.urandom(NUMBER_SIZE)

    def hello(self) -> Message:
        return Message(MessageKind.QUESTION, PING, self._nonce)

    def hear(self, message: Message) -> Statement:
        if message.statement is None or message.nonce != self._nonce:
            raise Dropped(DropReason.REPLAYED)
        return message.statement


class UdpPeers:
    """The real `Peers`, used by both nodes and managers.

    A fault in its set-up, such as a missing key, is logged and retried. It prevents grants, but must never take the
    daemon down.
    """

    def __init__(self, cluster: str, config: PeersConfig, files: Files, log: Log) -> None:
        self.dropped = dict.fromkeys(DropReason, 0)
        self._cluster = cluster
        self._config = config
        self._files = files
        self._log = log
        self._secret = b""
        self._accepted: list[bytes] = []
        self._complaints: set[str] = set()
        try:
            self._key(config.listen)
        except _Unusable as problem:
            self._complain(problem)

    async def ask(self, address: str, grant_request: GrantRequest, timeout: float) -> bool:
        return await self._exchange(address, _Request(grant_request), timeout) is True

    async def question(self, address: str, timeout: float) -> Statement | None:
        answer = await self._exchange(address, _Question(), timeout)
        return answer if isinstance(answer, Statement) else None

    async def _exchange(self, address: str, request: _Request | _Question, timeout: float) -> bool | Statement:
        try:
            key = self._key(address)
            async with asyncio.timeout(timeout):
                family, target = await _locate(address)
                with socket.socket(family, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as channel:
                    channel.connect(target)
                    return await self._repeat(channel, request, key, timeout / ATTEMPTS)
        except _Unusable as problem:
            self._complain(problem)
        except OSError:  # This includes TimeoutError.
            pass
        return False

    async def serve(self, grant: Callable[[GrantRequest], bool], state: Callable[[], Statement] | None = None) -> None:
        listen = self._config.listen
        while True:
            try:
                keys = [self._key(listen), *(key_for(each, self._cluster, listen) for each in self._accepted)]
                family, target = await _locate(listen)
                with socket.socket(family, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as channel:
                    channel.bind(target)
                    await self._respond(channel, Responder(grant, state), keys)
            except _Unusable as problem:
                self._complain(problem)
            except OSError as error:
                self._complain(_Unusable(f"cannot listen on {listen} ({error.strerror}); check peers.listen"))
            await asyncio.sleep(RETRY)

    async def _repeat(
        self, channel: socket.socket, request: _Request | _Question, key: bytes, interval: float
    ) -> bool | Statement:
        while True:
            _send(channel, seal(request.hello(), key))
            with suppress(TimeoutError):
                async with asyncio.timeout(interval):
                    return await self._await_verdict(channel, request, key)

    async def _await_verdict(
        self, channel: socket.socket, request: _Request | _Question, key: bytes
    ) -> bool | Statement:
        while True:
            datagram, sender = await _receive(channel)
            try:
                step = request.hear(unseal(datagram, key))
            except Dropped as dropped:
                self._count(dropped.reason, sender)
                continue
            if not isinstance(step, Message):
                return step
            _send(channel, seal(step, key))

    async def _respond(self, channel: socket.socket, responder: Responder, keys: list[bytes]) -> None:
        while True:
            datagram, sender = await _receive(channel)
            try:
                message, key = _unseal_with_any(datagram, keys)
                _send(channel, seal(responder.answer(message), key), sender)
            except Dropped as dropped:
                self._count(dropped.reason, sender)

    def _key(self, manager: str) -> bytes:
        if not self._secret:
            path = self._config.key_file
            fix = "copy it from another host of the cluster"
            try:
                secret = (self._files.read(path, 4096) or b"").strip()
                accepted = parse_accepted(self._files.read(path + ACCEPTED) or b"")
            except OSError as error:
                raise _Unusable(f"peers.key_file {path} cannot be read ({error.strerror}); {fix}") from error
            if len(secret) < SHORTEST_KEY:
                raise _Unusable(f"peers.key_file {path} is missing, or shorter than {SHORTEST_KEY} bytes; {fix}")
            self._secret, self._accepted = secret, [each for each in accepted if len(each) >= SHORTEST_KEY]
        return key_for(self._secret, self._cluster, manager)

    def _complain(self, problem: _Unusable) -> None:
        if str(problem) not in self._complaints:
            self._complaints.add(str(problem))
            self._log(Event("peers", f"A store outage cannot be ridden out: {problem}.", level=Level.ERROR))

    def _count(self, reason: DropReason, sender: Any) -> None:
        count = self.dropped[reason] = self.dropped[reason] + 1
        if str(count).rstrip("0") == "1":  # the first, the tenth, the hundredth...
            hint = " Check that peers.key_file is the same on every host." if reason is DropReason.WRONG_KEY else ""
            text = f"Dropped a peer message from {sender[0]} ({reason.replace('_', ' ')}; {count} so far).{hint}"
            self._log(Event("peers", text, level=Level.WARNING))


def _unseal_with_any(datagram: bytes, keys: list[bytes]) -> tuple[Message, bytes]:
    """Returns the key too. During a rotation the answer must have the same, since the asker accepts no other."""
    for key in keys[:-1]:
        with suppress(Dropped):
            return unseal(datagram, key), key
    return unseal(datagram, keys[-1]), keys[-1]


async def _locate(address: str) -> tuple[int, Any]:
    host, _, port = address.rpartition(":")
    host = host.strip("[]")
    numeric = network.address_of(host)
    # A wildcard would lead every node to itself, and an isolated host would grant its own requests.
    if not host or (numeric and numeric.is_unspecified) or not (port.isdecimal() and 0 < int(port) < 65536):
        raise _Unusable(f"{address} is not the address and port of one host; correct peers.listen there")
    try:
        if numeric:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM, flags=socket.AI_NUMERICHOST)
        else:
            found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_DGRAM)
    except UnicodeError as error:
        raise _Unusable(f"{address} is not a host's name; correct peers.listen there") from error
    return found[0][0], found[0][4]


def _send(channel: socket.socket, datagram: bytes, to: Any = None) -> None:
    with suppress(OSError):  # A failed send is treated like a lost datagram.
        if to is None:
            channel.send(datagram)
        else:
            channel.sendto(datagram, to)


async def _receive(channel: socket.socket) -> tuple[bytes, Any]:
    while True:
        await asyncio.sleep(0)  # a read that need not wait does not yield, so a flood would hold up the heartbeat
        with suppress(ConnectionRefusedError):  # the manager may be listening again by the next attempt
            return await asyncio.get_running_loop().sock_recvfrom(channel, MAX_DATAGRAM + 1)
