"""The service's limits and guards, over real sockets, on a store in memory."""

import asyncio
import json
import socket
import ssl
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from io import StringIO

import pytest

from hacore.config.distribution.apply import apply_given
from hacore.config.mistakes import InvalidConfig
from hacore.config.node_reader import parse_node
from hacore.host.pid_file import CannotStart
from hacore.host.real import open_host
from hacore.records import keys
from hacore.records.codec import decode, encode
from hacore.records.events import Event, EventBatch
from hacore.records.requests import Answer
from hacore.records.resources import Lifetime, ResourceRecord, ShownStatus
from hacore.store.base import Delete, DeletePrefix, Put, StoreError
from hactl.api import remote
from hactl.api.cluster import changes
from hactl.api.contract.documents import ChangeStatus
from hactl.api.contract.roles import Role
from hactl.api.http import connections, replies, requests
from hactl.api.http.sockets import Certificate, local_socket
from hactl.api.server import Server
from hactl.api.service import Service
from hactl.api.tokens import Token, hash_of
from hactl.cli.call import Call, NoKeys
from hactl.cli.output import Output
from tests.lab.certificates import Authority

NODE = 'name = "n"\nrun_dir = "run"\nstate_dir = "state"\n[store]\npath = "store.db"\n'
STOP = json.dumps({"resources": ["web"]})


class Flaky:
    """A store that can be away, keep its watches quiet, or lose the reply to a commit."""

    def __init__(self, store):
        self.real, self.away, self.quiet, self.lost_replies = store, False, False, 0
        self.reads, self.configs_come = [], asyncio.Event()
        self.configs_come.set()

    def _check(self):
        if self.away:
            raise StoreError("it is away")

    async def read(self, prefix, *arguments):
        self._check()
        self.reads.append(prefix)
        if prefix.startswith(keys.BLOBS):
            await self.configs_come.wait()
        return await self.real.read(prefix, *arguments)

    async def commit(self, *arguments, **options):
        self._check()
        revision = await self.real.commit(*arguments, **options)
        if self.lost_replies:
            self.lost_replies -= 1
            raise StoreError("no reply")
        return revision

    async def watch(self, *arguments):
        async for batch in self.real.watch(*arguments):
            self._check()
            if not self.quiet:
                yield batch


class Served:
    def __init__(self, host, service, port, logged):
        self.host, self.service, self.port, self.logged, self.tls = host, service, port, logged, None
        self.store = service.host.store

    async def configure(self, revision, argument):
        async def no_mistakes(_):
            return []

        text = f'[resources.job]\ntype = "process"\ncommand = ["serve", "{argument}"]\n'
        await apply_given(self.host, {"cluster.toml": text}, revision - 1, True, no_mistakes)
        await self.service.view.changed.until(
            lambda: (head := self.service.view.state.head) and head.revision == revision
        )

    async def tell(self, number, *texts):
        batch = EventBatch(number, tuple(Event("failed", text) for text in texts))
        await self.store.commit([], [Put(keys.numbered(keys.EVENTS, number), encode(batch))])
        await self.service.view.changed.until(
            lambda: any(e.time == number for e in self.service.timeline.past().events)
        )

    async def send(self, line, token="ann", body="", headers=""):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port, ssl=self.tls, limit=2**16)
        headers += f"Authorization: Bearer {token}\r\n" * bool(token)
        headers += "" if "Content-Length" in headers or "chunked" in headers else f"Content-Length: {len(body)}\r\n"
        writer.write(f"{line} HTTP/1.1\r\nHost: here\r\nConnection: close\r\n{headers}\r\n{body}".encode())
        return reader, writer

    async def ask(self, *arguments, **options):
        reader, writer = await self.send(*arguments, **options)
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        body = await reader.readexactly(int(head.partition("Content-Length: ")[2].split()[0]))
        writer.close()
        return int(head.split()[1]), json.loads(body)

    async def page(self, token="ann"):
        reader, writer = await self.send("GET /v1/live", token)
        assert b" 200 " in await reader.readuntil(b"\r\n\r\n")
        return reader, writer


@asynccontextmanager
async def serving(folder, tls=None):
    logged = []
    async with open_host(parse_node(f"{folder}/node.toml", NODE, "n"), "test", logged.append) as host:
        for name in ("ann", "bob"):
            token = Token(name, Role.OPERATOR, hash_of(name), 0, 2**40, "")
            await host.store.commit([], [Put(keys.TOKENS + name, encode(token))])
        store = Flaky(host.store)
        with socket.create_server(("127.0.0.1", 0)) as channel, local_socket(folder) as local:
            service = Service(replace(host, store=store))
            task = asyncio.create_task(
                Server(service).run([connections.Listener(channel, tls), connections.Listener(local)])
            )
            await service.callers.moved.until(lambda: service.callers.mirror.loaded)
            await service.view.changed.until(lambda: service.view.mirror.loaded)
            try:
                async with asyncio.timeout(120):
                    yield Served(host, service, channel.getsockname()[1], logged)
            finally:
                task.cancel()
                with suppress(asyncio.CancelledError):
                    await task
    assert not [each for each in logged if each.kind == "internal-error"]


async def closed(reader):
    with suppress(ConnectionError):
        while await reader.read(2**20):
            pass


async def until(ask, wanted):
    while not wanted(reply := await ask()):
        await asyncio.sleep(0.05)
    return reply


async def test_bad_tokens_are_limited_and_lock_nobody_out(tmp_path):
    async with serving(tmp_path) as api:
        answers = await asyncio.gather(*(api.ask("GET /v1/status", f"guess{n}") for n in range(13)))
        assert sorted(status for status, _ in answers) == [401] * 10 + [429] * 3
        assert (await api.ask("GET /v1/status"))[0] == 200
        assert [each.kind for each in api.logged] == ["api-refused"] and "guess" not in api.logged[0].text


@pytest.mark.parametrize(
    "header", ["Origin: https://other.example", "Origin: null", "Origin: http://[", "Sec-Fetch-Site: same-site"]
)
async def test_another_sites_page_is_refused_even_with_a_token(tmp_path, header):
    async with serving(tmp_path) as api:
        assert (await api.ask("POST /v1/stop", body=STOP, headers=f"{header}\r\n"))[0] == 403
        assert (await api.ask("GET /v1/status", headers="Origin: http://here\r\n"))[0] == 200


async def test_a_body_that_is_too_large_or_too_slow_is_refused(tmp_path, monkeypatch):
    async with serving(tmp_path) as api:
        status, error = await api.ask("POST /v1/stop", headers=f"Content-Length: {2**20 + 1}\r\n")
        assert status == 413 and "1MiB" in error["error"].replace(" ", "")
        chunk = f"{2**20 + 1:x}\r\n{' ' * (2**20 + 1)}\r\n0\r\n\r\n"
        assert (await api.ask("POST /v1/stop", body=chunk, headers="Transfer-Encoding: chunked\r\n"))[0] == 413
        assert (await api.ask("POST /v1/stop", body="[" * 100_000))[0] == 400
        monkeypatch.setattr(requests, "BODY_WAIT", 0.05)
        assert (await api.ask("POST /v1/stop", headers="Content-Length: 5\r\n"))[0] == 408


async def test_pages_are_limited_and_idle_connections_push_out_none(tmp_path, monkeypatch):
    for name, value in {"MOST_FOR_ONE": 2, "MOST_REQUESTS": 3, "MOST_CONNECTIONS": 6, "IDLE": 1000}.items():
        monkeypatch.setattr(connections, name, value)
    async with serving(tmp_path) as api:
        pages = [await api.page(), await api.page()]
        status, error = await api.ask("GET /v1/status")
        assert status == 429 and "limit" in error["error"]
        pages.append(await api.page("bob"))
        assert (await api.ask("GET /v1/status", "bob"))[0] == 503
        idle = [await asyncio.open_connection("127.0.0.1", api.port) for _ in range(10)]
        await closed(idle[6][0])
        pages.pop()[1].close()
        await until(lambda: api.ask("GET /v1/status", "bob"), lambda reply: reply[0] == 200)
        monkeypatch.setattr(connections, "IDLE", 0)
        await closed(idle[-1][0])
        await api.store.commit([], [Put(keys.RESOURCES + "news", encode(ResourceRecord(Lifetime("1"), ShownStatus())))])
        for reader, _ in pages:
            await reader.readuntil(b'"news"')


async def test_a_client_that_never_reads_is_closed_and_holds_up_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "MOST_FOR_ONE", 1)
    async with serving(tmp_path) as api:
        for number in range(30):
            record = ResourceRecord(Lifetime("1"), ShownStatus(reason="x" * 500_000))
            await api.store.commit([], [Put(f"{keys.RESOURCES}r{number}", encode(record))])
        await until(lambda: api.ask("GET /v1/status", "bob"), lambda reply: len(reply[1].get("resources", ())) == 30)
        monkeypatch.setattr(replies, "WRITE_WAIT", 2)
        deaf = await api.page()
        assert (await until(lambda: api.ask("GET /v1/caller", "bob"), lambda reply: reply[0] != 429))[0] == 200
        await until(lambda: api.ask("GET /v1/caller"), lambda reply: reply[0] == 200)
        await closed(deaf[0])


async def test_a_revoked_token_changes_nothing_although_this_host_has_not_heard(tmp_path):
    async with serving(tmp_path) as api:
        api.store.quiet = True
        await api.store.commit([], [Delete(keys.TOKENS + "ann")])
        assert (await api.ask("POST /v1/stop", body=STOP))[0] == 401
        assert not (await api.store.read(keys.CHANGES)).entries


async def test_a_change_whose_record_was_written_without_a_reply_is_still_made_once(tmp_path):
    async with serving(tmp_path) as api:
        api.store.lost_replies = 10**6
        assert (await api.ask("POST /v1/stop", body=STOP, headers="Idempotency-Key: k\r\n"))[0] == 503
        assert not api.logged
        api.store.lost_replies = 0
        for _ in range(2):
            status, change = await api.ask("POST /v1/stop", body=STOP, headers="Idempotency-Key: k\r\n")
            assert status == 409 and "no resource named 'web'" in change["error"]
        assert [each.kind for each in api.logged] == ["api-change"]


async def requested(api):
    """Begins a stop, for which no manager is there. Returns the ids of the change and of its request."""
    await api.configure(1, "x")
    change = (await api.ask("POST /v1/stop?wait=0", body='{"resources": ["job"], "no_wait": true}'))[1]
    (key,) = (await until(lambda: api.store.read(keys.REQUESTS), lambda read: read.entries)).entries
    return change["id"], key.removeprefix(keys.REQUESTS)


async def test_a_change_is_not_ok_before_it_is_finished(tmp_path):
    async with serving(tmp_path) as api:
        change, request = await requested(api)
        await api.store.commit([], [Put(keys.ANSWERS + request, encode(Answer(True, "job: to be stopped")))])
        await api.store.commit([], [Put("elsewhere", b"")])  # The end now waits a moment for this revision.

        def is_finished(reply):
            assert reply[1]["ok"] == reply[1]["finished"] == (reply[1]["exit"] == 0)
            return reply[1]["finished"]

        await until(lambda: api.ask(f"GET /v1/changes/{change}?wait=0"), is_finished)


async def test_a_request_is_withdrawn_when_its_attached_author_leaves(tmp_path):
    async with serving(tmp_path) as api:
        change, request = await requested(api)
        for token in ("bob", "ann"):
            assert (await api.store.read(keys.REQUESTS)).entries
            reader, writer = await api.send(f"GET /v1/changes/{change}/live?attached=yes", token)
            await reader.readuntil(b"data: ")
            writer.close()
            ended = (await api.ask(f"GET /v1/changes/{change}?wait={1.3 if token == 'bob' else 50}"))[1]
        assert ended["finished"] and "withdrawn" in ended["error"] and "has left" in ended["error"]
        assert not decode((await api.store.read(keys.ANSWERS)).entries[keys.ANSWERS + request].value, Answer).accepted


async def test_a_new_run_tells_the_other_hosts_that_its_earlier_changes_were_cut_short(tmp_path):
    async with serving(tmp_path) as api:
        for node in ("m", "n"):
            record = changes.StoredChange(ChangeStatus(node, "stop", [], "ann", node, 0), Role.OPERATOR, "", "earlier")
            await api.store.commit([], [Put(keys.CHANGES + node, encode(record))])
    async with serving(tmp_path) as api:
        read = await until(lambda: api.store.read(keys.CHANGES), lambda read: "stopped during" in str(read))
        assert [
            decode(read.entries[keys.CHANGES + node].value, changes.StoredChange).status.finished for node in "mn"
        ] == [False, True]


async def test_a_large_cluster_allows_fewer_changes_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "MOST_RECORDS", 1)
    async with serving(tmp_path) as api:
        await requested(api)
        assert [(await api.ask("POST /v1/stop?wait=0", body='{"resources": ["job"]}'))[0] for _ in "ab"] == [202, 429]


async def test_only_the_newest_changes_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "KEPT", 1)
    async with serving(tmp_path) as api:

        async def change():
            await api.ask("POST /v1/stop", body=STOP)
            return set((await api.store.read(keys.CHANGES)).entries)

        first = await change()
        assert len(await until(change, first.isdisjoint)) <= 3


async def test_without_the_store_the_status_is_stale_and_nothing_is_changed(tmp_path):
    async with serving(tmp_path) as api:
        api.store.away = True
        _, status = await until(lambda: api.ask("GET /v1/status"), lambda reply: reply[1]["stale"])
        assert "may be out of date" in status["warnings"][0]
        for line in ("POST /v1/stop", "POST /v1/plan/stop"):
            assert (await api.ask(line, body=STOP))[0] == 503
        assert (await api.ask("GET /v1/events"))[0] == 503
        api.store.away = False
        await until(lambda: api.ask("GET /v1/status"), lambda reply: not reply[1]["stale"])


async def test_a_secret_stays_blank_although_it_left_the_config_before_anybody_looked(tmp_path):
    async with serving(tmp_path) as api:
        for revision in (1, 2):
            await api.configure(revision, f"s3cr3t-{revision}")
            await api.service.view.loaded()
        await api.tell(1, "refused s3cr3t-1")
        assert (await api.ask("GET /v1/events"))[1]["events"][0]["text"] == "refused ***"


async def test_nothing_is_shown_before_the_config_that_it_may_quote_has_come(tmp_path):
    async with serving(tmp_path) as api:
        api.store.configs_come.clear()
        await api.configure(1, "s3cr3t-1")
        await api.tell(1, "refused s3cr3t-1")
        asyncio.get_running_loop().call_later(1.2, api.store.configs_come.set)
        assert (await api.ask("GET /v1/events"))[1]["events"][0]["text"] == "refused ***"


async def test_a_damaged_config_is_read_once_and_one_that_was_wiped_is_not_shown(tmp_path):
    async with serving(tmp_path) as api:
        api.store.configs_come.clear()
        await api.configure(1, "x")
        await api.store.commit([], [DeletePrefix(keys.BLOBS)])
        api.store.configs_come.set()
        assert "revision 1 cannot be read" in str((await api.ask("GET /v1/status"))[1]["warnings"])
        await api.configure(2, "y")
        assert list((await api.ask("GET /v1/status"))[1]["resources"]) == ["job"]
        assert len([each for each in api.store.reads if each.startswith(keys.BLOBS)]) == 2
        await api.store.commit([], [Delete(keys.CONFIG)])
        await until(lambda: api.ask("GET /v1/status"), lambda reply: not reply[1]["resources"])


async def test_without_root_each_event_is_followed_once_through_a_burst_and_an_outage(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "AGAIN", 0.01)
    out, err = StringIO(), StringIO()

    async def shown(stream, text):
        while text not in stream.getvalue():
            await asyncio.sleep(0.01)

    async with serving(tmp_path) as api:
        await api.tell(1, "too-old", "e0")
        arguments = {"follow": True, "resources": (), "nodes": (), "count": 1}
        task = asyncio.create_task(remote.run(Call(Output(out, err), None), "events", arguments, NoKeys("", tmp_path)))
        await shown(out, "e0")
        api.store.away = True
        await api.host.store.commit([], [Put(keys.LIVE + "news", b"")])  # The watch now notices.
        await shown(err, "Still trying")
        api.store.away = False
        await api.tell(2, *(f"e{number}" for number in range(1, 30)))
        await api.tell(3, "e30")
        await shown(out, "e30")
        task.cancel()
        await asyncio.wait([task])
    assert [line.split()[-1] for line in out.getvalue().splitlines()] == [f"e{number}" for number in range(31)]


async def test_all_events_are_encoded_once_for_all_who_ask(tmp_path):
    async with serving(tmp_path) as api:
        await api.tell(1, "it failed")
        first, second = (api.service.encode(api.service.timeline.past(), Role.VIEWER) for _ in range(2))
        await api.tell(2, "it is back")
        assert first is second and len((await api.ask("GET /v1/events"))[1]["events"]) == 2


async def test_a_new_certificate_is_used_at_once_and_half_of_one_is_not(tmp_path):
    old, new = Authority(tmp_path / "old"), Authority(tmp_path / "new")
    cert, key = old.issue("api", "127.0.0.1")
    config = parse_node("/node.toml", f'{NODE}[api]\nlisten = "192.0.2.1:1"\ncert = "{cert}"\nkey = "{key}"\n', "n")
    async with serving(tmp_path, Certificate(config, config.api).context) as api:
        with pytest.raises((ConnectionError, asyncio.IncompleteReadError)):
            await api.ask("GET /v1/caller")
        for authority, path, replacement in zip((old, new), (cert, key), new.issue("api", "127.0.0.1"), strict=True):
            replacement.rename(path)
            api.tls = ssl.create_default_context(cafile=authority.path)
            assert (await api.ask("GET /v1/caller"))[0] == 200
    key.write_text("")
    with pytest.raises(CannotStart, match=r"Check api\.cert and api\.key"):
        Certificate(config, config.api)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('listen = "192.0.2.1:8470"\ntls = false', "api.tls: tokens would cross the network"),
        ('listen = "0.0.0.0:8470"\ntls = false', "api.tls"),
        ('listen = "[::]:8470"\ntls = false', "api.tls"),
        ('listen = "192.0.2.1:8470"', "api.cert"),
        ('listen = "192.0.2.1:8470"\ncert = "a"', "api.key"),
        ("tls = false", "api.listen"),
    ],
)
def test_plain_http_is_refused_beyond_loopback(table, words):
    assert not parse_node("/node.toml", f'{NODE}[api]\nlisten = "[::1]:8470"\ntls = false', "n").api.tls
    with pytest.raises(InvalidConfig, match=words):
        parse_node("/node.toml", f"{NODE}[api]\n{table}", "n")
