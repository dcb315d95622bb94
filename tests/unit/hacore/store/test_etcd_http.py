"""What a proxy, a wrong server or a broken network may do to a connection. The server here follows a script."""

import asyncio
import re
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import aclosing, asynccontextmanager, suppress
from types import SimpleNamespace

import pytest

from hacore.config.node import StoreConfig
from hacore.store.base import StoreError
from hacore.store.etcd import connection, pool, wire
from hacore.store.etcd.gateway import Failed, FailureKind, Gateway
from tests.lab.certificates import Authority
from tests.unit.hacore.store.servers import PATIENCE

BODY = b'{"header":{"revision":"7"}}'
OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
CLOSE = object()


def sized(body=BODY, head=OK):
    return head + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


class Script:
    """Gives each request the next list of steps: bytes to send, an event to wait for, or CLOSE."""

    def __init__(self, answers):
        self.answers = list(answers)
        self.requests = []  # This has the number of each request's connection.
        self.heads = []
        self.writers = []
        self.asked = asyncio.Event()
        self.ended = asyncio.Queue()

    async def serve(self, reader, writer):
        number = len(self.writers)
        self.writers.append(writer)
        with suppress(asyncio.IncompleteReadError, OSError):
            while not writer.is_closing():
                self.heads.append(await reader.readuntil(b"\r\n\r\n"))
                await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", self.heads[-1])[1]))
                self.requests.append(number)
                self.asked.set()
                for step in self.answers.pop(0):
                    if step is CLOSE:
                        writer.close()
                    elif isinstance(step, bytes):
                        writer.write(step)
                        await writer.drain()
                        await asyncio.sleep(0)
                    else:
                        await step.wait()
        if not writer.is_closing():
            writer.close()
        self.ended.put_nowait(number)

    async def call(self):
        return (await self.gateway.call(self.url, "kv/txn", {}, wire.Reply)).header.revision


@asynccontextmanager
async def scripted(*answers, host="127.0.0.1", tls=None, ca=None):
    script = Script(answers)
    server = await asyncio.start_server(script.serve, "127.0.0.1", 0, ssl=tls)
    script.url = f"{'https' if tls else 'http'}://{host}:{server.sockets[0].getsockname()[1]}"
    script.gateway = Gateway(StoreConfig((script.url,), ca))
    try:
        async with asyncio.timeout(PATIENCE):
            yield script
    finally:
        await script.gateway.close()
        server.close()
        for writer in script.writers:
            writer.transport.abort()


def tls_for(address, folder):
    authority, context = Authority(folder), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*authority.issue("server", address))
    return {"tls": context, "ca": str(authority.path)}


@pytest.mark.parametrize(
    ("answer", "connections"),
    [
        ([sized()], [0, 0]),
        ([bytes([byte]) for byte in sized()], [0, 0]),
        ([CHUNKED, chunk(BODY[:9]), chunk(BODY[9:]), b"0\r\nGrpc-Trailer-Content-Type: a\r\n\r\n"], [0, 0]),
        ([b"HTTP/1.1 100 Continue\r\n\r\n", sized()], [0, 0]),
        ([sized(head=OK + b"Connection: close\r\n")], [0, 1]),
        ([b"HTTP/1.0 200 OK\r\n\r\n", BODY, CLOSE], [0, 1]),
        ([sized() + sized(BODY.replace(b"7", b"9"))], [0, 1]),
    ],
)
async def test_a_connection_is_used_again_only_after_exactly_one_whole_answer(answer, connections):
    async with scripted(answer, [sized(BODY.replace(b"7", b"8"))]) as script:
        assert [await script.call(), await script.call()] == [7, 8]
        assert script.requests == connections


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ([CLOSE], "closed the connection"),
        ([OK, CLOSE], "closed the connection"),
        ([sized(BODY + b" ")[:-1], CLOSE], "closed the connection"),
        ([CHUNKED, chunk(BODY), CLOSE], "closed the connection"),
        ([b"SSH-2.0-OpenSSH\r\n"], "not etcd's"),
        ([sized(b"{}")], "not etcd's"),
        ([b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n"], "not etcd's"),
        ([sized(b"", b"HTTP/1.1 307 Elsewhere\r\nLocation: /v3/kv/txn\r\n")], "HTTP 307"),
    ],
)
async def test_a_request_without_a_good_answer_is_in_doubt_and_is_not_sent_again(answer, cause):
    async with scripted([sized()], answer, [sized()]) as script:
        await script.call()
        with pytest.raises(Failed, match=cause) as failed:
            await script.call()
        assert (failed.value.failure, script.requests) == (FailureKind.BROKEN, [0, 0])
        assert await script.call() == 7


@pytest.mark.parametrize("early", [0, len(sized()) - 3])
async def test_the_late_answer_to_a_call_that_was_given_up_reaches_no_other(early):
    late = asyncio.Event()
    async with scripted([sized()[:early], late, sized()[early:]], [sized(BODY.replace(b"7", b"8"))]) as script:
        given_up = asyncio.create_task(script.call())
        await script.asked.wait()
        given_up.cancel()
        await asyncio.wait([given_up])
        late.set()
        assert (await script.call(), script.requests, await script.ended.get()) == (8, [0, 1], 0)


@pytest.mark.parametrize("last_words", [b"", sized(b"", b"HTTP/1.1 408 Timeout\r\n")])
async def test_a_connection_that_the_server_ended_while_it_was_idle_is_not_used(last_words):
    async with scripted([sized()], [sized()]) as script:
        await script.call()
        script.writers[0].write(last_words) if last_words else script.writers[0].write_eof()
        await script.ended.get()
        assert (await script.call(), script.requests) == (7, [0, 1])


async def test_an_idle_connection_is_closed(monkeypatch):
    monkeypatch.setattr(pool, "IDLE", 0.001)
    async with scripted([sized()]) as script:
        await script.call()
        assert await script.ended.get() == 0


async def test_closing_ends_the_calls_that_wait():
    async with scripted([]) as script:
        waiting = asyncio.create_task(script.call())
        await script.asked.wait()
        await script.gateway.close()
        with pytest.raises(Failed, match="closed the connection"):
            await waiting
        with pytest.raises(StoreError, match="is closed"):
            await script.call()


@pytest.mark.parametrize("secure", [False, True])
async def test_a_watch_that_is_read_slowly_loses_nothing_before_its_end(secure, monkeypatch, tmp_path):
    monkeypatch.setattr(connection, "BACKLOG", 100)
    lines = [b'{"result":{"cancel_reason":"%d%b"}}\n' % (number, b" " * 20_000) for number in range(50)]
    seen = []
    async with scripted([CHUNKED, *map(chunk, lines), CLOSE], **tls_for("127.0.0.1", tmp_path) if secure else {}) as it:
        with pytest.raises(Failed, match="closed the connection"):
            async with aclosing(it.gateway.stream(it.url, {})) as stream:
                async for reply in stream:
                    seen.append(int(reply.cancel_reason))
                    await asyncio.sleep(0)
    assert seen == list(range(50))


@pytest.mark.parametrize("head", [OK + b"Connection: close\r\n\r\n", sized(b" " * 900_000 + BODY).partition(b"  ")[0]])
async def test_a_large_answer_over_tls_is_whole_although_the_connection_ends_with_it(head, tmp_path):
    async with scripted([head + b" " * 900_000 + BODY, CLOSE], **tls_for("127.0.0.1", tmp_path)) as script:
        assert await script.call() == 7


async def test_a_proxy_in_the_environment_is_ignored(monkeypatch):
    async with scripted() as proxy, scripted([sized()]) as script:
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
            monkeypatch.setenv(name, proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert (await script.call(), proxy.writers) == (7, [])


@pytest.fixture
def names(monkeypatch):
    """Makes store.test a name of two addresses, of which only the second has the server."""

    class Names:
        asked = 0
        answer = threading.Event()
        known = True

    def look_up(host, port, *rest, real=socket.getaddrinfo, **options):
        if host.rstrip(".") != "store.test":
            return real(host, port, *rest, **options)
        Names.asked += 1
        Names.answer.wait(PATIENCE)
        if not Names.known:
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (each, port)) for each in ("127.0.0.2", "127.0.0.1")]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return Names


async def test_one_slow_look_up_serves_all_callers_and_each_address_is_tried(names):
    async with scripted([sized()], host="store.test") as script:
        for _ in range(3):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(script.call(), 0.01)
        names.answer.set()
        assert (await script.call(), names.asked) == (7, 1)
        assert b"\r\nHost: %b\r\n" % script.url.removeprefix("http://").encode() in script.heads[0]


async def test_the_library_for_names_is_not_read_from_disk_on_the_loop(names, monkeypatch):
    """A daemon may first need a name when its own member's disk has hung."""
    importers = {}

    def find_spec(name, *_):
        importers[name] = threading.current_thread()

    monkeypatch.delitem(sys.modules, "aiohappyeyeballs", raising=False)
    monkeypatch.setattr(sys, "meta_path", [SimpleNamespace(find_spec=find_spec), *sys.meta_path])
    names.answer.set()
    async with scripted([sized()], host="store.test") as script:
        assert await script.call() == 7
    assert importers["aiohappyeyeballs"] is not threading.current_thread()


async def test_a_name_is_looked_up_again_after_a_failure_and_after_a_while(names, monkeypatch):
    monkeypatch.setattr(pool, "NAME_LIFE", 0)
    names.answer.set()
    async with scripted(*[[sized(head=OK + b"Connection: close\r\n")]] * 2, host="store.test") as script:
        names.known = False
        with pytest.raises(Failed, match="does not resolve") as failed:
            await script.call()
        names.known = True
        assert [await script.call(), await script.call()] == [7, 7]
        assert (failed.value.failure, names.asked) == (FailureKind.UNSENT, 3)


@pytest.mark.parametrize("host", ["store.test", "Store.Test."])
async def test_a_certificate_for_the_endpoints_name_is_trusted(host, names, tmp_path):
    names.answer.set()
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /O=etcd -addext subjectAltName=DNS:store.test"
    subprocess.run([*make.split(), "-keyout", "key", "-out", "cert"], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    async with scripted([sized()], host=host, tls=context, ca=str(tmp_path / "cert")) as script:
        assert await script.call() == 7


@pytest.mark.parametrize(("host", "certified"), [("127.0.0.1", "127.0.0.9"), ("store.test", "127.0.0.1")])
async def test_a_certificate_for_another_name_gets_no_request(host, certified, names, tmp_path):
    names.answer.set()
    async with scripted([sized()], host=host, **tls_for(certified, tmp_path)) as script:
        with pytest.raises(Failed, match=f"not trusted: .*mismatch.*{host}") as failed:
            await script.call()
        assert (failed.value.failure, script.requests) == (FailureKind.UNSENT, [])


@pytest.mark.parametrize("url", ["unix://etcd:1", "http://", "http://127.0.0.1:port", "http://[", "http://a\r\nb: c"])
async def test_what_a_member_advertises_may_be_no_url(url):
    with pytest.raises(Failed, match="not a URL") as failed:
        await Gateway(StoreConfig((url,))).call(url, "maintenance/status", {}, dict)
    assert failed.value.failure is FailureKind.UNSENT
