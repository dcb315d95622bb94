"""The peers' channel on loopback."""

import asyncio
import hmac
import os
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hacore.config.node import PeersConfig
from hacore.host import peers
from hacore.host.datagrams import Dropped, DropReason, Message, MessageKind, key_for, seal, unseal
from hacore.host.files import DiskFiles
from hacore.host.peers import Responder, UdpPeers
from hacore.records.locks import PING, GrantRequest
from hacore.records.two_hosts import Stage, Statement

SECRET = b"0123456789abcdef"
REQUEST = GrantRequest("node1", "epoch1")
PATIENT = 30.0
HELLO = Message(MessageKind.HELLO, REQUEST, bytes(16))


def bound():
    channel = socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
    channel.bind(("127.0.0.1", 0))
    return channel


def address_of(channel):
    return f"127.0.0.1:{channel.getsockname()[1]}"


async def until(condition):
    async with asyncio.timeout(PATIENT):
        while not condition():
            await asyncio.sleep(0.005)


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.events, self.grant_requests, self.tasks = [], [], []
        self.wire = bound()
        with bound() as free:
            self.address, self.target = address_of(free), free.getsockname()
        self.key = key_for(SECRET, "c", self.address)
        self.node, self.manager = self.peers(), self.peers()

    def peers(self, cluster="c", secret=SECRET + b"\n", listen=None):
        (self.folder / "key").write_bytes(secret)
        config = PeersConfig(listen or self.address, str(self.folder / "key"))
        return UdpPeers(cluster, config, DiskFiles(), self.events.append)

    def spawn(self, work):
        self.tasks.append(asyncio.create_task(work))
        return self.tasks[-1]

    async def serve(self):
        self.spawn(
            self.manager.serve(
                lambda grant_request: self.grant_requests.append(grant_request) or grant_request == REQUEST
            )
        )
        await asyncio.sleep(0)

    async def receive(self):
        return await asyncio.wait_for(asyncio.get_running_loop().sock_recvfrom(self.wire, 2000), PATIENT)

    async def exchange(self, message):
        self.wire.sendto(seal(message, self.key), self.target)
        return unseal((await self.receive())[0], self.key)


@pytest.fixture
async def bench(tmp_path):
    bench = Bench(tmp_path)
    yield bench
    for task in bench.tasks:
        task.cancel()
    await asyncio.gather(*bench.tasks, return_exceptions=True)
    bench.wire.close()


async def test_a_request_is_granted_or_denied_quietly(bench):
    await bench.serve()
    assert await bench.node.ask(bench.address, REQUEST, PATIENT)
    assert not await bench.node.ask(bench.address, GrantRequest("node1", "older"), PATIENT)
    assert (bench.grant_requests, bench.events) == ([REQUEST, GrantRequest("node1", "older")], [])


async def test_nobody_listening_is_no_grant(bench):
    assert not await bench.node.ask(bench.address, REQUEST, 0.05)


@pytest.mark.parametrize("other", [{"cluster": "other"}, {"secret": b"x" * 32}])
async def test_another_key_or_cluster_is_dropped_and_counted(bench, other):
    await bench.serve()
    assert not await bench.peers(**other).ask(bench.address, REQUEST, 0.05)
    await until(lambda: bench.manager.dropped[DropReason.WRONG_KEY])
    assert not bench.grant_requests
    assert "key_file" in bench.events[0].text


async def test_bad_datagrams_are_dropped_and_counted_without_flooding_the_log(bench):
    await bench.serve()
    good = seal(HELLO, bench.key)
    for_another_manager = seal(HELLO, key_for(SECRET, "c", "127.0.0.1:1"))
    for datagram in [b"", good[:-1], good + b"x", bytes(9000), bytes(100), *[for_another_manager] * 9]:
        bench.wire.sendto(datagram, bench.target)
    await until(lambda: sum(bench.manager.dropped.values()) == 14)
    assert bench.manager.dropped == {"truncated": 2, "oversized": 2, "malformed": 1, "wrong_key": 9, "replayed": 0}
    assert (bench.grant_requests, len(bench.events)) == ([], 4)


async def test_a_recorded_request_is_worthless_even_after_the_manager_restarts(bench):
    await bench.serve()
    grant_request = (await bench.exchange(HELLO))._replace(kind=MessageKind.GRANT_REQUEST)
    grant = await bench.exchange(grant_request)
    assert grant.kind is MessageKind.GRANT
    for message in (HELLO, grant_request, grant):
        bench.wire.sendto(seal(message, bench.key), bench.target)
    await until(lambda: bench.manager.dropped[DropReason.REPLAYED] == 3)
    bench.tasks[0].cancel()
    await asyncio.wait(bench.tasks)
    await bench.serve()
    await bench.exchange(HELLO)
    bench.wire.sendto(seal(grant_request, bench.key), bench.target)
    await until(lambda: bench.manager.dropped[DropReason.REPLAYED] == 4)
    assert bench.grant_requests == [REQUEST]


async def test_only_a_grant_for_this_very_request_counts(bench):
    address = address_of(bench.wire)
    key = key_for(SECRET, "c", address)
    asking = bench.spawn(bench.node.ask(address, REQUEST, PATIENT))
    datagram, node = await bench.receive()
    hello = unseal(datagram, key)
    grant = hello._replace(kind=MessageKind.GRANT)
    for datagram in [
        seal(hello._replace(kind=MessageKind.CHALLENGE), key),
        seal(grant._replace(nonce=bytes(16)), key),
        seal(grant._replace(grant_request=GrantRequest("node1", "older")), key),
        seal(grant, bench.key),
        seal(hello, key),
        seal(hello._replace(kind=MessageKind.DENIAL), key),
    ]:
        bench.wire.sendto(datagram, node)
    assert not await asking
    assert (bench.node.dropped[DropReason.REPLAYED], bench.node.dropped[DropReason.WRONG_KEY]) == (3, 1)


@pytest.mark.parametrize(
    "lost", [MessageKind.HELLO, MessageKind.CHALLENGE, MessageKind.GRANT_REQUEST, MessageKind.GRANT]
)
async def test_a_lost_datagram_is_made_good(bench, lost, monkeypatch):
    monkeypatch.setattr(peers, "ATTEMPTS", 600)
    address = address_of(bench.wire)
    key, responder, losses = key_for(SECRET, "c", address), Responder(lambda _: True), []

    def loses(message):
        return message.kind is lost and not losses and not losses.append(message)

    async def lossy_manager():
        while True:
            datagram, node = await bench.receive()
            if not loses(message := unseal(datagram, key)) and not loses(answer := responder.answer(message)):
                bench.wire.sendto(seal(answer, key), node)

    bench.spawn(lossy_manager())
    assert await bench.node.ask(address, REQUEST, PATIENT)
    assert losses


def test_a_forgotten_challenge_is_never_accepted():
    responder = Responder(lambda _: True)
    grant_request = responder.answer(HELLO)._replace(kind=MessageKind.GRANT_REQUEST)
    for _ in range(peers.REMEMBERED):
        responder.answer(HELLO._replace(nonce=os.urandom(16)))
    assert responder.answer(HELLO).challenge != grant_request.challenge
    with pytest.raises(Dropped):
        responder.answer(grant_request)


async def test_a_short_key_is_said_once_and_can_be_mended(bench):
    await bench.serve()
    node = bench.peers(secret=b"short")
    assert not await node.ask(bench.address, REQUEST, PATIENT)
    assert ["shorter than 16" in event.text for event in bench.events] == [True]
    (bench.folder / "key").write_bytes(SECRET)
    assert await node.ask(bench.address, REQUEST, PATIENT)


@pytest.mark.parametrize("address", ["0.0.0.0:{}", "[::]:{}", "127.0.0.1", "127.0.0.1:99999"])
async def test_an_address_that_names_no_single_manager_is_refused(bench, address):
    assert not await bench.node.ask(address.format(bench.target[1]), REQUEST, PATIENT)
    assert "peers.listen" in bench.events[0].text


async def test_a_port_that_is_taken_is_logged(bench):
    bench.spawn(bench.peers(listen=address_of(bench.wire)).serve(lambda _: True))
    await until(lambda: bench.events)
    assert "cannot listen" in bench.events[0].text


@settings(max_examples=500, deadline=None)
@given(st.integers(0, 110), st.integers(0, 110), st.binary(max_size=1300))
def test_no_altered_datagram_is_accepted(start, length, junk):
    good = seal(HELLO, SECRET)
    if (altered := good[:start] + junk + good[start + length :]) == good:
        assert unseal(altered, SECRET) == HELLO
    else:
        with pytest.raises(Dropped):
            unseal(altered, SECRET)


@settings(max_examples=300, deadline=None)
@given(st.integers(0, 255), st.binary() | st.text('[]{}":,node1\\').map(str.encode))
def test_authentic_nonsense_is_dropped_too(kind, body):
    signed = b"HAP1" + bytes([kind]) + len(body).to_bytes(2) + bytes(32) + body
    with pytest.raises(Dropped):
        unseal(signed + hmac.digest(SECRET, signed, "sha256"), SECRET)


async def test_a_limit_is_no_address_so_a_node_that_asks_it_gets_no_grant(bench):
    await bench.serve()
    assert not await bench.node.ask("300", REQUEST, PATIENT)


async def test_a_ping_is_answered_without_asking_for_time_and_only_under_the_right_key(bench):
    assert not await bench.node.ask(bench.address, PING, 0.05)
    await bench.serve()
    assert await bench.node.ask(bench.address, PING, PATIENT)
    assert not await bench.peers(secret=b"x" * 32).ask(bench.address, PING, 0.05)
    assert not bench.grant_requests


async def test_a_statement_counts_only_for_the_question_that_it_answers(bench):
    statement = Statement("n" * 63, "b" * 36, "session", Stage.PAIRED, 3, 2**64 - 1)
    asking = bench.spawn(bench.node.question(address_of(bench.wire), PATIENT))
    key = key_for(SECRET, "c", address_of(bench.wire))
    datagram, sender = await bench.receive()
    answer = Responder(bool, lambda: statement).answer(unseal(datagram, key))
    stale = answer._replace(nonce=bytes(16), statement=Statement("old", "", "", Stage.ALONE, 0, 0))
    for each in (datagram, seal(stale, key), seal(answer, key)):
        bench.wire.sendto(each, sender)
    assert await asking == statement


async def test_during_a_rotation_a_manager_grants_to_either_key_and_to_no_other(bench):
    new = b"fedcba9876543210"
    (bench.folder / "key.accepted").write_text(f"nonsense\n00\n{new.hex()}\n")
    bench.manager = bench.peers()
    await bench.serve()
    for secret in (SECRET, new):
        assert await bench.peers(secret=secret).ask(bench.address, REQUEST, PATIENT)
    bench.spawn(bench.peers(secret=new[::-1] + b"x").ask(bench.address, REQUEST, PATIENT))
    await until(lambda: bench.manager.dropped[DropReason.WRONG_KEY])
    assert len(bench.grant_requests) == 2
