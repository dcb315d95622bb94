"""Runs a manager together with the monitoring services.

They have a thread and a loop of their own, so nothing that a broker, a client or a library does holds up a heartbeat.
"""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Iterator
from typing import Protocol

from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.host.service import describe
from hacore.host.threads import in_thread
from hacore.records.events import Event, Level
from hacore.store.mirror import Changes
from hacore.waiting import first
from hacrm.daemon import ManagerDaemon
from hacrm.fencing.seams import Fencer
from hacrm.monitoring import event_feed
from hacrm.monitoring.backlog import Notice
from hacrm.monitoring.notify import Notify, is_wanted
from hacrm.monitoring.parts import Parts, Unavailable
from hacrm.monitoring.published import Published
from hacrm.monitoring.status_cache import StatusCache
from hacrm.two_hosts.seams import Member

FIRST_RETRY = 0.5
LAST_RETRY = 4.0
LOGGED_ONLY = ("elected", "fencing", "manager", "two-hosts")  # what a manager says that is not in the store's history


class _Service(Protocol):
    async def run(self, working: Callable[[], None]) -> None:
        """Serves until it is cancelled or fails. It calls `working` once it is up."""


class WatchedDaemon:
    """Wraps a manager, and passes its changes and events to the services. No failure of theirs reaches the manager."""

    def __init__(self, host: Host, fencer: Fencer, member: Member | None = None) -> None:
        self._host = host
        published = Published(lambda: daemon.view.config)
        telling = dataclasses.replace(host, log=self._log)
        self._daemon = daemon = ManagerDaemon(telling, fencer, published.values, member)
        self._parts = Parts(host, StatusCache(host, daemon.view, lambda: daemon.election.elected), published)
        self._event_feed = event_feed.EventFeed(host, daemon.view, self._tell)
        self._bugs = LogOnce(host, "outside")
        daemon.view.listeners.append(self._on_change)

    def stop(self) -> None:
        self._daemon.stop()

    async def run(self) -> int:
        host, loop = self._host, asyncio.new_event_loop()
        loop.set_exception_handler(lambda _loop, _context: None)  # the libraries' remarks about broken connections
        services = loop.create_task(self._serve())
        work = [self._keep_running("outside", lambda _: self._in_thread(loop, services))]
        if host.config.mqtt or host.config.notify:
            work += [
                self._keep_running("outside", lambda _: self._event_feed.run()),
                self._keep_running("outside", lambda _: event_feed.watch_store(host, self._daemon.view, self._tell)),
            ]
        return await first(self._daemon.run(), *work) or 0

    async def _in_thread(self, loop: asyncio.AbstractEventLoop, services: "asyncio.Task[None]") -> None:
        try:
            await in_thread(lambda: loop.run_until_complete(services))
        finally:
            loop.call_soon_threadsafe(services.cancel)

    async def _serve(self) -> None:
        await first(*(self._keep_running(kind, service.run) for kind, service in self._services()))

    def _services(self) -> Iterator[tuple[str, _Service]]:
        """Yields the configured services. Their libraries are large, so they are imported here, on their own thread."""
        config = self._host.config
        if config.notify:
            yield "notify", Notify(self._parts, config.notify)
        if config.http:
            from hacrm.monitoring.http import Http

            yield "http", Http(self._parts, config.http)
        if config.mqtt:
            from hacrm.monitoring.mqtt import Mqtt

            yield "mqtt", Mqtt(self._parts, config.mqtt)

    async def _keep_running(self, kind: str, work: Callable[[Callable[[], None]], Awaitable[None]]) -> None:
        """Runs `work` for ever. Whatever goes wrong is logged, and the work is tried again after a pause."""
        failures, pause, clock = LogOnce(self._host, kind), FIRST_RETRY, self._host.clock
        while True:
            began = clock.now()
            try:
                await work(lambda: failures.clear(f"{kind} works again"))
            except Unavailable as problem:
                failures.note(f"{problem}. It is tried again")
            except Exception as error:
                failures.note(_bug(error), Level.ERROR)
            pause = FIRST_RETRY if clock.now() - began > LAST_RETRY else min(2 * pause, LAST_RETRY)
            await asyncio.sleep(pause)

    def _on_change(self, changes: Changes) -> None:
        try:
            self._parts.status_cache.take(changes)
            self._event_feed.take(changes)
        except Exception as error:
            self._bugs.note(_bug(error), Level.ERROR)

    def _log(self, event: Event) -> None:
        self._host.log(event)
        if event.kind in LOGGED_ONLY:
            self._tell(event, self._host.clock.wall())

    def _tell(self, event: Event, time: float) -> None:
        config = self._host.config
        notice = Notice.of(event, time, config.cluster, config.name)
        if config.mqtt:
            self._parts.for_mqtt.add(notice)
        if config.notify and is_wanted(config.notify, event):
            self._parts.for_command.add(notice)


def _bug(error: Exception) -> str:
    return f"Internal error: {describe(error)}. The cluster is not affected. Please report it."
