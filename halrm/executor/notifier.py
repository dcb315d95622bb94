"""Passes the manager's notices on to the agents of OCF replicas, and reports each when the agent has had it."""

import asyncio
from contextlib import suppress

from hacore.config.model import Ocf, Resource
from hacore.config.replicas import node_of_replica
from hacore.records.events import Event, Level
from hacore.records.notices import DEAF, Notice
from hacore.records.orders import Order
from hacore.waiting import Signal, first
from halrm.executor import actions
from halrm.executor.context import EpochContext
from halrm.seams import AgentError

ASK_AGAIN = 10.0  # An agent seems to take no notifications while its meta-data fails, or it is not installed.


class Notifier:
    """Works beside the workers, so that a replica is told whatever its order is, and also when it has failed."""

    def __init__(self, context: EpochContext, tasks: asyncio.TaskGroup) -> None:
        self._context = context
        self._tasks = tasks
        self._replicas: dict[str, Resource] = {}
        self._due: dict[str, Notice] = {}
        self._served: set[str] = set()
        self._changed = Signal()

    def take(self, name: str, order: Order | None) -> None:
        """Takes in an order from the store. That must come before its worker acts on it."""
        if order is None or not isinstance(order.resource.run, Ocf) or node_of_replica(name) is None:
            if self._replicas.pop(name, None):
                self._due.pop(name, None)
                self._changed.notify()
            return
        self._replicas[name] = order.resource
        self._context.agent.brief(order.resource, order.notice)
        if order.notice is not None and self._context.host.config.name in order.notice.told:
            self._due[name] = order.notice
        self._changed.notify()
        if name not in self._served:
            self._served.add(name)
            self._tasks.create_task(self._serve(name))

    async def _serve(self, name: str) -> None:
        reporter = self._context.reporter
        while replica := self._replicas.get(name):
            listens, notice = await self._listens(replica), self._due.get(name)
            heard = reporter.notified.get(name, 0)
            if listens and notice is not None and notice.number != heard:
                await first(self._tell(replica, notice), self._until_news(name, replica, notice))
            elif listens:
                reporter.put_notified(name, max(heard, 0))
                await self._until_news(name, replica, notice)
            else:
                reporter.put_notified(name, DEAF)
                await first(self._until_news(name, replica, notice), asyncio.sleep(ASK_AGAIN))
        self._served.remove(name)
        reporter.put_notified(name, 0)

    async def _listens(self, replica: Resource) -> bool:
        with suppress(AgentError):
            return await self._context.agent.listens(replica)
        return False

    async def _until_news(self, name: str, replica: Resource, notice: Notice | None) -> None:
        """A newer notice means that the manager no longer waits for this one."""

        def has_news() -> bool:
            now = self._replicas.get(name)
            return now is None or self._due.get(name) != notice or now.run != replica.run

        await self._changed.until(has_news)

    async def _tell(self, replica: Resource, notice: Notice) -> None:
        host, what = self._context.host, f"the notification {notice.stage}-{notice.operation}"
        if problem := await actions.attempt(what, self._context.agent.notify(replica, notice), replica.start_timeout):
            text = f"{replica.name}: {problem}"
            host.log(Event("not-notified", text, node=host.config.name, resource=replica.name, level=Level.WARNING))
        self._context.reporter.put_notified(replica.name, notice.number)
