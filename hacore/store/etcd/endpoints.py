"""Which endpoint to talk to.

All calls and watches share one link, to an endpoint that has shown that it can serve. When any of them fails there, the
link is dropped for all, and the next one goes to the endpoint that is first to answer a linearizable read. So no time
is spent waiting on a dead member, and no commit is sent into an election.

They share that search too, and it outlives their time limits. Every probe that is given up costs a connection, so with
a search for each call, a store that is slow for a moment would be kept slow by TLS handshakes.

An endpoint is *configured* in node.toml, or *learnt* from the member list. A learnt one must prove at each probe that
it is still the same member, and no configured one is tried later for its sake.
"""

import asyncio
import ipaddress
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from hacore.records import keys
from hacore.store.base import StoreError
from hacore.store.etcd import wire
from hacore.store.etcd.gateway import Failed, FailureKind, Gateway
from hacore.store.etcd.learnt import Learnt

HEAD_START = 0.05  # In a search, each endpoint is probed this long before the next.
RETRY = 0.1
STALE_CONNECTIONS = 3  # A member that restarted is assumed to have left up to this many broken connections in the pool.
QUIET = 1.0  # If a call is waiting and the endpoint has answered nothing for this long, it is probed.
PROBE_TIMEOUT = 1.0
SEARCH_TIME = 3.0  # After this long a search starts again, and includes the endpoints that refused.
DOUBT = 2.0  # A configured endpoint that seems to have another store leaves the others this long to answer.
LOOK = 0.25
LOCAL_RECHECK = 10.0  # This often, a link to a remote member checks whether the host's own member is back.
RESTART_TIME = 0.5  # The member of one of two hosts may refuse connections for this long while `hacrm` restarts it.
RESTART_RETRY = 0.03
_LEARNER = "rpc not supported for learner"

Causes = dict[str, str]  # This maps each endpoint's URL to why it did not serve.


@dataclass(eq=False)
class EndpointState:
    """A link: the use of one endpoint, from when it is chosen until it is dropped. A dropped link is never reused."""

    url: str
    answered: float  # The endpoint last answered at this time, on the event loop's clock.
    next_local_check: float
    lost: str | None = None  # Once the link has been dropped, this says why.
    waits: set[asyncio.Timeout] = field(default_factory=set)  # Dropping the link expires these waiting calls.
    monitor: asyncio.Task[None] | None = None  # This task probes the endpoint while calls wait on it.


class Endpoints:
    """Holds the current link, and searches for a new one when it is dropped. There is at most one of each at a time."""

    def __init__(self, gateway: Gateway, urls: Sequence[str], root: str, own_member: bool = False) -> None:
        self._gateway = gateway
        self.own_member = own_member
        self._probe_key = root.encode()
        self.urls = self.configured = tuple(dict.fromkeys(url.rstrip("/") for url in urls))
        self.learnt: Learnt | None = None
        self.first_patience = 0.0  # Until the first link, the learnt endpoints leave the configured ones this long.
        self.linked = asyncio.Event()  # Each new link sets this.
        self._local = next((url for url in self.urls if is_local(url)), None)
        self._order = sorted(self.urls, key=lambda url: url != self._local)
        self._link: EndpointState | None = None
        self._monitors: set[asyncio.Task[None]] = set()
        self._searching: asyncio.Task[None] | None = None
        self._causes: Causes = {}  # The search collects its failures here.

    @property
    def current(self) -> str | None:
        return self._link.url if self._link else None

    def use(self, learnt: Learnt | None) -> None:
        """Replaces the learnt endpoints, and leaves one that is no longer among them."""
        if learnt == self.learnt:
            return
        self.learnt = learnt
        self.urls = tuple(dict.fromkeys([*self.configured, *(learnt.urls if learnt else ())]))
        self._order = [url for url in dict.fromkeys([*self._order, *self.urls]) if url in self.urls]
        if self._link is not None and self._link.url not in self.urls:
            self.drop(self._link, "it is no longer a member")

    def check(self, url: str, header: wire.Header) -> None:
        """Raises Failed unless the endpoint is configured, or is still what was learnt."""
        if url in self.configured:
            return
        if self.learnt is None or url not in self.learnt.urls:
            raise Failed(FailureKind.UNSENT, "it is no longer a member")
        if why := self.learnt.objection(url, header):
            raise Failed(FailureKind.UNSENT, why)

    async def is_doubtful(self, url: str, header: wire.Header) -> bool:
        """Whether a configured address has a member that has left, or another etcd that holds nothing of ours."""
        if self.learnt is None or url not in self.configured:
            return False
        if header.cluster_id == self.learnt.cluster_id:
            return header.member_id in self.learnt.former
        request: wire.Request = {"key": self._probe_key + keys.IDENTITY.encode(), "count_only": True}
        with suppress(TimeoutError):
            async with asyncio.timeout(PROBE_TIMEOUT):
                return not (await self._gateway.call(url, "kv/range", request, wire.RangeReply)).count
        return True

    async def link(self, causes: Causes) -> EndpointState:
        """Returns the current link, or waits for one while any endpoint may yet serve. The caller sets a time limit."""
        while self._link is None:
            if self._searching is None or self._searching.done():
                self._searching = asyncio.create_task(self._find_link())
                self._searching.add_done_callback(lambda task: task.cancelled() or task.exception())  # if nobody waits
            search = self._searching
            try:
                await asyncio.wait([search])
            finally:
                causes.update(self._causes)
            if search.cancelled():
                raise self.unreachable(causes)
            search.result()
        return self._link

    def drop(self, link: EndpointState, cause: str) -> None:
        """Gives up the link, and moves its endpoint to the back. Dropping the same link again does nothing."""
        if link.lost is None:
            link.lost, self._link = cause, None
            self._order.sort(key=lambda url: url == link.url)
            for wait in link.waits:
                wait.reschedule(0)

    @asynccontextmanager
    async def while_alive(self, link: EndpointState) -> AsyncIterator[None]:
        """Wait for an answer for as long as the endpoint is seen to serve. Raises Failed when the link is dropped."""
        if link.lost is not None:
            raise Failed(FailureKind.BUSY, link.lost)
        if link.monitor is None or link.monitor.done():
            link.monitor = asyncio.create_task(self._monitor(link))
            self._monitors.add(link.monitor)
            link.monitor.add_done_callback(self._monitors.discard)
        try:
            async with asyncio.timeout(None) as wait:
                link.waits.add(wait)
                try:
                    yield
                finally:
                    link.waits.discard(wait)
        except TimeoutError:
            raise Failed(FailureKind.BUSY, link.lost or "no answer") from None
        link.answered = _now()

    async def probe(self, url: str, timeout: float | None = None) -> wire.Header:
        """Makes a linearizable read, which only a member that has a majority and has caught up can answer."""
        request: wire.Request = {"key": self._probe_key, "count_only": True}
        try:
            async with asyncio.timeout(timeout):
                header = (await self._gateway.call(url, "kv/range", request, wire.Reply)).header
        except TimeoutError:
            raise Failed(FailureKind.BUSY, "no answer") from None
        self.check(url, header)
        return header

    def unreachable(self, causes: Causes) -> StoreError:
        by_cause: dict[str, list[str]] = {}
        for url in self.urls:
            if url in causes:
                by_cause.setdefault(causes[url], []).append(url)
        parts = [f"{', '.join(urls)}: {cause}" for cause, urls in by_cause.items()]
        text = f"cannot reach etcd at {'; at '.join(parts) or ', '.join(self.urls)}"
        return _own_member_is_away(text) if self.own_member else StoreError(text)

    async def close(self) -> None:
        if self._link is not None:
            self.drop(self._link, "closed")
        tasks = [*self._monitors, *filter(None, [self._searching])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _find_link(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(SEARCH_TIME):
                url = await self._search(self._causes)
            self._causes.clear()
            if url in self.urls:
                self._link = EndpointState(url, _now(), _now() + LOCAL_RECHECK)
                self.first_patience = 0.0
                self.linked.set()

    async def _search(self, causes: Causes) -> str:
        def begin(urls: Sequence[str]) -> list[asyncio.Task[str | None]]:
            return [asyncio.create_task(self._serves(url, at * HEAD_START, causes)) for at, url in enumerate(urls)]

        configured = [url for url in self._order if url in self.configured]
        untried = [url for url in self._order if url not in self.configured]
        tries = of_configured = begin(configured)
        learnt_at = _now() + (self.first_patience or len(configured) * HEAD_START)
        try:
            while True:
                for done in (task for task in tries if task.done()):
                    if url := done.result():
                        return url
                refused = all(task.done() for task in of_configured)
                if untried and (refused or _now() >= learnt_at):
                    tries, untried = tries + begin(untried), []
                if not (pending := [task for task in tries if not task.done()]):
                    raise self.unreachable(causes)
                # A silent learnt endpoint must not keep the search from a configured one that is only restarting.
                limit = learnt_at - _now() if untried else RETRY if refused else None
                ended, _ = await asyncio.wait(pending, timeout=limit, return_when=asyncio.FIRST_COMPLETED)
                if refused and not ended:
                    tries = tries + (of_configured := begin(configured))
        finally:
            for task in tries:
                task.cancel()
            await asyncio.gather(*tries, return_exceptions=True)

    async def _serves(self, url: str, delay: float, causes: Causes) -> str | None:
        await asyncio.sleep(delay)
        causes.setdefault(url, "no answer")
        broken, patience = 0, PROBE_TIMEOUT
        refusals_left = round(RESTART_TIME / RESTART_RETRY) if self.own_member else 0
        while broken <= STALE_CONNECTIONS:
            began = _now()
            try:
                if await self.is_doubtful(url, await self.probe(url, patience)):
                    causes[url] = "it has another store than this host last used"
                    await asyncio.sleep(DOUBT)
            except Failed as failed:
                causes[url] = str(failed)
                if failed.failure is FailureKind.BROKEN:
                    broken += 1
                elif failed.failure is FailureKind.UNSENT and refusals_left:
                    refusals_left -= 1
                    await asyncio.sleep(RESTART_RETRY)
                elif failed.failure is not FailureKind.BUSY:
                    break
                elif _now() - began >= patience:
                    patience *= 2  # it may be only slow
                else:
                    await asyncio.sleep(RETRY)
            else:
                return url
        return None

    async def _monitor(self, link: EndpointState) -> None:
        """Probes the endpoint while calls wait and none is answered, since a dead or frozen member sends no error."""
        while True:
            await asyncio.sleep(max(link.answered + QUIET - _now(), LOOK))
            if link.lost is not None or not link.waits:
                return
            if _now() >= link.answered + QUIET:
                try:
                    await self.probe(link.url, PROBE_TIMEOUT)
                except Failed as failed:
                    self.drop(link, str(failed))
                    return
                link.answered = _now()
            await self._prefer_local(link)

    async def _prefer_local(self, link: EndpointState) -> None:
        """Switches back to the host's own member if it serves. Only that one cannot be lost with another host."""
        if self._local is None or link.url == self._local or _now() < link.next_local_check:
            return
        link.next_local_check = _now() + LOCAL_RECHECK
        with suppress(Failed):
            if not await self.is_doubtful(local := self._local, await self.probe(local, LOOK)):
                self.drop(link, "this host's own member is back")
                self._order.sort(key=lambda url: url != local)


def _own_member_is_away(text: str) -> StoreError:
    if _LEARNER in text:
        text = text.replace(
            _LEARNER, "this host's member is still copying the other host's data, and serves after that"
        )
    else:
        text += "; this host's member serves only with the other host's, or once hacrm has made it the only one"
    error = StoreError(f"{text} (see: hactl status)")
    error.retry_after = RETRY
    return error


def is_local(url: str) -> bool:
    """Returns whether the URL names this host. It looks up no name and sends no packet."""
    try:
        host = urlsplit(url).hostname or ""
        if host.partition(".")[0] in ("localhost", socket.gethostname().lower().partition(".")[0]):
            return True
        address = ipaddress.ip_address(host)
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6, socket.SOCK_DGRAM) as sock:
            sock.connect((host, 9))  # binding would prove nothing where ip_nonlocal_bind is set
            return address.is_loopback or ipaddress.ip_address(sock.getsockname()[0]) == address
    except (ValueError, OSError):
        return False


def _now() -> float:
    return asyncio.get_running_loop().time()
