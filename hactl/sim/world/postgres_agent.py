"""The calls of the agent seam that PostgreSQL answers in its own way."""

import asyncio
from collections.abc import Awaitable, Callable

from hacore.config.model import Resource
from hacore.records.replication import Lead
from hactl.sim.history import Voice
from hactl.sim.world.environment import Environment
from hactl.sim.world.jobs import SimJob
from hactl.sim.world.postgres.database import Database
from hactl.sim.world.postgres.server import WRITE_SIZE, Server
from hactl.sim.world.writes import TICK
from halrm.seams import AgentError, Senders

QUERY = 0.002  # An answer is this old when it arrives.
CLONE_TIME, REWIND_TIME = 2.0, 1.0


class SimPostgresAgent:
    """Acts on one host's servers. A clone or a rewind is a job, so it goes on when `halrm` dies."""

    def __init__(self, world: Environment, host: str, outcome_of: Callable[[SimJob], Awaitable[None]]) -> None:
        self._world = world
        self._host = host
        self._outcome_of = outcome_of

    async def position(self, replica: Resource, *, final: bool) -> tuple[int, ...]:
        await asyncio.sleep(QUERY)
        database, server = self._answering(replica)
        if server.garbled:
            raise AgentError("its position cannot be read")
        if final:
            server.source = None
        position = database.position_of(server)
        await asyncio.sleep(QUERY)
        return position

    async def why_astray(self, replica: Resource) -> str:
        await asyncio.sleep(QUERY)
        database, server = self._answering(replica)
        return "" if database.streams(server) else "it is not streaming"

    async def lead(self, replica: Resource, term: int, lead: Lead) -> Senders:
        await asyncio.sleep(QUERY)
        database, server = self._answering(replica)
        if (primacy := server.primacy) is None:
            raise AgentError("it is not a primary")
        fork = database.timeline_of(server).fork * WRITE_SIZE
        if lead.lineage not in (0, server.lineage):
            return Senders(database.position_of(server), fork, False, {}, "it has other data than the primary had")
        server.terms = {server.writes.position[0]: term} | server.terms
        primacy.admits = primacy.led = True
        if lead.serial:
            database.relist(primacy, lead.listed)
        in_force = bool(lead.serial and lead.listed) and not primacy.fading
        flushed = {each.host: each.count * WRITE_SIZE for each in database.standbys_of(server)}
        senders = Senders(database.position_of(server), fork, in_force, flushed)
        await asyncio.sleep(QUERY)
        return senders

    async def set_aside(self, replica: Resource, primary: str) -> None:
        await asyncio.sleep(QUERY)
        server = self._world.data.postgres.server(replica.name, self._host)
        if server.replica is not None:
            raise AgentError("it is running")
        if self._world.data.postgres.server(replica.name, primary).primacy is None:
            raise AgentError(f"the primary on {primary} cannot be reached")
        self._say(f"{replica.name} moves its data aside")
        server.lose_data()

    async def follow(self, replica: Resource, primary: str) -> None:
        await self._outcome_of(self._world.jobs.follow(self._host, replica, primary))
        database, server = self._answering(replica)
        source = database.on(primary)
        if source.primacy is None or not source.primacy.led or not database.reaches(server, source):
            raise AgentError(f"the primary on {primary} cannot be reached")
        if server.has_data and (server.lineage != source.lineage or server.term > source.term):
            what = "other data" if server.lineage != source.lineage else "data of a later term"
            raise AgentError(f"it has {what} than the primary; run `hactl reinit {replica.name}`")
        if not server.has_data or server.has_diverged_from(source):
            await self._outcome_of(self._copy(replica, database, server, source))
        server.source, mark = primary, source.writes
        while database.streams(server):
            if not server.writes.lacks(mark) and server.term == source.term:
                return
            await asyncio.sleep(TICK / 2)
        raise AgentError("it has stopped streaming")

    def _copy(self, replica: Resource, database: Database, server: Server, source: Server) -> SimJob:
        """Until a clone or a rewind is done there is no usable data, so one that is cut short leaves none."""
        verb, duration = ("rewound", REWIND_TIME) if server.has_data else ("cloned", CLONE_TIME)
        run, primacy = server.replica, source.primacy
        self._say(f"{replica.name} is being {verb} from {source.host}")
        server.lose_data()

        def finish() -> str | None:
            if server.replica is not run or source.primacy is not primacy or not database.reaches(server, source):
                return f"it was cut short while being {verb}"
            server.writes, server.lineage, server.terms = source.writes, source.lineage, source.terms
            return None

        return self._world.jobs.begin(SimJob(self._host, replica, finish), duration)

    def _answering(self, replica: Resource) -> tuple[Database, Server]:
        database = self._world.data.postgres.of(replica.name)
        if not (server := database.on(self._host)).answers:
            raise AgentError("it does not answer")
        return database, server

    def _say(self, text: str) -> None:
        self._world.history.say(Voice.HOST, self._host, text)
