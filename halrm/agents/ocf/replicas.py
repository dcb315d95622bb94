"""Cloned and promotable OCF agents: the replicas `NAME@NODE`, and the role `NAME/primary`."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from enum import StrEnum

from msgspec.structs import replace

from hacore.config.model import Ocf, Resource, Role
from hacore.config.replicas import configured_name, node_of_replica, replica_name, replica_under
from hacore.records.notices import Notice, Operation
from halrm.agents.base import RUNNING, STOPPED, run_of
from halrm.agents.context import AgentContext
from halrm.agents.linux.command import CommandResult
from halrm.agents.ocf import api, clones
from halrm.agents.ocf.agent import OcfAgent
from halrm.agents.ocf.api import ACTIVE, PROMOTED, UNPROMOTED, OcfExit, explain
from halrm.agents.ocf.instance import Instance, Sight
from halrm.agents.ocf.metadata import Listeners
from halrm.seams import AgentError, Presence, ProbeResult, Undecided

_RANKS = "ocf-role"
_GONE = (Presence.STOPPED, Presence.UNFIT)
_DOWN = (*_GONE, Presence.BROKEN)


class Rank(StrEnum):
    """What is on record about a replica's role, for the times when its monitor does not say."""

    UNPROMOTED = "unpromoted"
    PROMOTED = "promoted"  # It may be.


class OcfReplicaAgent(OcfAgent):
    """Adds replicas and roles to `OcfAgent`. All jobs of a role run under its replica's name, one at a time.

    A role counts as stopped only once a monitor has seen its replica unpromoted, or the replica is stopped.
    """

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self._instances: dict[str, Instance] = defaultdict(Instance)
        self._listeners = Listeners()

    async def probe(self, resource: Resource, *, recurring: bool = True) -> ProbeResult:
        if (replica := self._replica(resource)) is None:
            return await super().probe(resource, recurring=recurring)
        recurring = recurring and not isinstance(resource.run, Role)  # The deeper test is the replica's to make.
        instance = self._instances[replica.name]
        sight = instance.news.pop(resource.name, None)
        while sight is None:
            if instance.busy and instance.last is not None:
                sight = instance.last
            else:
                sight = await instance.between_actions(lambda: self._look(replica, recurring))
        return self._view(resource, replica, sight)

    async def probe_many(self, resources: Sequence[Resource]) -> dict[str, ProbeResult]:
        results = await super().probe_many([each for each in resources if not isinstance(each.run, Role)])
        roles = [each for each in resources if isinstance(each.run, Role)]
        found = await asyncio.gather(*map(self._probe_in_time, roles))
        return results | {role.name: result for role, result in zip(roles, found, strict=True)}

    async def probe_successor(self, resource: Resource, held: Resource) -> ProbeResult:
        if isinstance(resource.run, Role):
            return await self._probe_in_time(held)  # Whether the host suits a new definition shows in the replica.
        if self._replica(resource) is None:
            return await super().probe_successor(resource, held)
        probe = super().probe_successor
        while not (result := await self._instances[resource.name].between_actions(lambda: probe(resource, held))):
            pass
        return result

    async def changed(self, resource: Resource) -> None:
        """Returns when the other of the two has found this one down, so that both fail together."""
        if (replica := self._replica(resource)) is None:
            return await super().changed(resource)
        instance = self._instances[replica.name]
        while True:
            await instance.changed.wait()
            if instance.last and self._view(resource, replica, instance.last).presence in _DOWN:
                instance.news[resource.name] = instance.last
                return None

    async def start(self, resource: Resource, token: int) -> None:
        if (replica := self._replica(resource)) is None:
            await super().start(resource, token)
        elif isinstance(resource.run, Role):
            async with self._turn(replica, Operation.PROMOTE):
                await self._promote(replica, token)
        else:
            async with self._turn(replica, Operation.START):
                await super().start(replica, token)
                await self._learn_rank(replica)

    async def stop(self, resource: Resource) -> None:
        if (replica := self._replica(resource)) is None:
            await super().stop(resource)
        elif isinstance(resource.run, Role):
            async with self._turn(replica, Operation.DEMOTE):
                if problem := await self._step_down(replica):
                    raise AgentError(problem)
        else:
            async with self._turn(replica, Operation.STOP):
                await self._stop_replica(replica)

    async def abort(self, resource: Resource) -> None:
        if (replica := self._replica(resource)) is None:
            await super().abort(resource)
        elif not (instance := self._instances[replica.name]).busy:  # Whoever has the turn has ended the earlier job.
            async with instance.acting():
                await self._end_job(replica)

    async def listens(self, replica: Resource) -> bool:
        instance = self._instances[replica.name]
        instance.listens = await self._listeners.include(run_of(replica, Ocf).agent)
        return instance.listens

    async def notify(self, replica: Resource, notice: Notice) -> None:
        instance = self._instances[replica.name]

        async def tell() -> bool:
            if self._stops.under_way(replica.name):
                return True
            instance.notifying = True
            try:
                await self._end_job(replica)
                env = self._env(replica, replica.start_timeout) | clones.notify_variables(replica, notice)
                await self._run(replica, "notify", env)
            finally:
                instance.notifying = False
            return True

        if await instance.between_actions(tell) is None:
            raise AgentError("an action of its own had to go first")

    def _replica(self, resource: Resource) -> Resource | None:
        """Returns the replica that this is, or is the role of."""
        if not isinstance(resource.run, Role):
            if node_of_replica(resource.name) is None:
                return None
            self._instances[resource.name].replicas = resource.replicas
            by_commands = resource.primary is not None and not resource.primary.by_agent
            return replace(resource, primary=None) if by_commands else resource
        replica = replica_under(resource, self.context.host.config.name)
        known = self.context.known.get(replica.name, replica)
        return replace(replica, replicas=self._instances[replica.name].replicas or known.replicas)

    @contextlib.asynccontextmanager
    async def _turn(self, replica: Resource, operation: Operation) -> AsyncIterator[None]:
        instance = self._instances[replica.name]
        async with instance.acting():
            if operation in (Operation.START, Operation.PROMOTE):
                await self.listens(replica)
            elif not instance.listens:
                # A node that has lost its lock has no time for meta-data that is slow.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_time_to_stop(replica) / 4):
                        await self.listens(replica)
            await self._end_job(replica)
            instance.operation = operation
            try:
                yield
            finally:
                instance.operation = None

    async def _look(self, replica: Resource, recurring: bool) -> Sight:
        await self.listens(replica)
        if (job := self._jobs.unfinished(replica.name)) and job.action not in ("start", "stop"):
            await self._end_job(replica)  # It was cut short, or is an earlier daemon's, and is no fault of the replica.
        return self._publish(replica, await self._sight(replica, recurring))

    async def _sight(self, replica: Resource, recurring: bool = False) -> Sight:
        instance = self._instances[replica.name]
        instance.answer = None
        result = await super().probe(replica, recurring=recurring)
        return Sight(result, instance.answer)

    async def _glance(self, replica: Resource) -> None:
        """Brings the rank up to date, unless the monitor needs more time than a stop can spare."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_time_to_stop(replica) / 4):
                self._publish(replica, await self._sight(replica))

    def _publish(self, replica: Resource, sight: Sight) -> Sight:
        if _has_role(replica):
            if sight.status in (*PROMOTED, OcfExit.FAILED_PROMOTED):
                self._note_rank(replica, Rank.PROMOTED)
            elif sight.is_unpromoted:
                self._note_rank(replica, Rank.UNPROMOTED)
        self._instances[replica.name].see(sight)
        return sight

    def _view(self, resource: Resource, replica: Resource, sight: Sight) -> ProbeResult:
        result = sight.result
        if not isinstance(resource.run, Role) or sight.status in (*PROMOTED, OcfExit.FAILED_PROMOTED):
            return result
        rank = self._rank(replica)
        if result.presence is Presence.RUNNING:
            return ProbeResult(Presence.STOPPED, f"its agent says that {replica.name} is not promoted")
        if result.presence in _GONE or rank is Rank.UNPROMOTED:
            return ProbeResult(Presence.STOPPED, result.detail)
        return result if rank is Rank.PROMOTED else ProbeResult(Presence.UNKNOWN, result.detail)

    async def _promote(self, replica: Resource, token: int) -> None:
        last = self._instances[replica.name].last
        if self._stops.under_way(replica.name) or (last and last.result.presence in _GONE):
            raise AgentError(f"{replica.name} is not running")  # Some agents would start it.
        self.context.write(_RANKS, replica.name, Rank.PROMOTED)
        env = self._env(replica, replica.start_timeout) | {"HA_TOKEN": str(token)}
        outcome = await self._run(replica, "promote", env)
        if outcome.status not in (OcfExit.SUCCESS, OcfExit.DEGRADED, *PROMOTED):
            killed = outcome.status is None or outcome.status < 0
            raise (Undecided if killed else AgentError)(explain(run_of(replica, Ocf), "promote", outcome))
        self._publish(replica, Sight(RUNNING, OcfExit.PROMOTED))

    async def _learn_rank(self, replica: Resource) -> None:
        """Some agents start as a primary, so what is on record from before the start no longer holds."""
        if not _has_role(replica):
            self._publish(replica, Sight(RUNNING, OcfExit.SUCCESS))
        elif (sight := self._publish(replica, await self._sight(replica))).status not in ACTIVE:
            raise AgentError(sight.result.detail or "it stopped right after its start")

    async def _step_down(self, replica: Resource) -> str:
        """Demotes the replica if it may be promoted. Returns why it may still be, or an empty string."""
        instance = self._instances[replica.name]
        if self._stops.under_way(replica.name):
            return "its stop is under way"
        if self._rank(replica) is not Rank.PROMOTED:
            await self._glance(replica)
            if self._rank(replica) is Rank.UNPROMOTED:
                return ""
        instance.demotion_failed = True
        outcome = await self._run(replica, "demote", self._env(replica, _time_to_stop(replica)))
        if outcome.status not in UNPROMOTED:
            return explain(run_of(replica, Ocf), "demote", outcome)
        if not (sight := await self._sight(replica)).is_unpromoted:
            return f"after its demotion, {sight.result.detail or 'it is still promoted'}"
        instance.demotion_failed = False
        self._publish(replica, sight)
        return ""

    async def _stop_replica(self, replica: Resource) -> None:
        """Many agents refuse to stop a primary. A demotion that has just failed is not tried again first."""
        instance = self._instances[replica.name]
        if _has_role(replica) and self._rank(replica) is not Rank.UNPROMOTED and not instance.demotion_failed:
            instance.operation = Operation.DEMOTE
            await self._step_down(replica)
        instance.operation, instance.demotion_failed = Operation.STOP, False
        try:
            await super().stop(replica)
        except AgentError:
            if _has_role(replica):
                await self._glance(replica)  # It may have been promoted by hand since its last monitor.
            raise
        self._publish(replica, Sight(STOPPED, OcfExit.NOT_RUNNING))

    async def _run(self, replica: Resource, action: str, env: dict[str, str]) -> CommandResult:
        """Any of these actions may restart the service, so each gets a scope."""
        command = [api.path_of(run_of(replica, Ocf).agent), action]
        try:
            return await self._jobs.run(replica.name, action, command, env, scope=True)
        except asyncio.CancelledError:
            self._jobs.cut(replica.name)
            raise
        except AgentError as error:
            return CommandResult(OcfExit.NOT_INSTALLED, "", str(error))

    async def _ask(self, resource: Resource, action: str, interval: float = 0.0, level: str = "") -> CommandResult:
        outcome = await super()._ask(resource, action, interval, level)
        if action == "monitor" and resource.name in self._instances:
            self._instances[resource.name].answer = outcome.status
        return outcome

    def _env(self, resource: Resource, timeout: float, interval: float = 0.0) -> dict[str, str]:
        env = super()._env(resource, timeout, interval)
        if (node := node_of_replica(resource.name)) is None:
            return env
        instance, notice = self._instances[resource.name], self.context.notices.get(resource.name)
        nodes = notice.transition.nodes if notice and instance.listens else self._nodes_of(resource)
        env |= clones.clone_variables(resource, node, nodes, notifies=instance.listens)
        if instance.listens and instance.operation is not None:
            env |= clones.action_variables(resource, node, instance.operation, notice)
        return env

    def _nodes_of(self, replica: Resource) -> tuple[str, ...]:
        prefix = replica_name(configured_name(replica.name), "")
        return tuple(node for name in self.context.known if name.startswith(prefix) and (node := node_of_replica(name)))

    def _rank(self, replica: Resource) -> Rank | None:
        return self.context.read(_RANKS, replica.name, Rank)

    def _note_rank(self, replica: Resource, rank: Rank) -> None:
        if rank is not self._rank(replica):
            try:
                self.context.write(_RANKS, replica.name, rank)
            except OSError:  # A full disk must not keep anything promoted, nor leave a record that is wrong.
                self.context.remove(_RANKS, replica.name)


def _has_role(replica: Resource) -> bool:
    return replica.primary is not None and replica.primary.by_agent


def _time_to_stop(replica: Resource) -> float:
    return max(replica.stop_timeout, api.LEAST_STOP_TIMEOUT)
