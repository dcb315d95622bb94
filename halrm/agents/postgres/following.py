"""Gets one replica to stream from the primary: as it is, after a rewind, or as a new clone.

Each step can be cut short. A clone is renamed into place only when it is whole, and a rewind that has not ended leaves
a note that the data is unusable. No data is ever deleted: it is moved aside.
"""

from halrm.agents.context import AgentContext
from halrm.agents.jobs import Jobs
from halrm.agents.linux.command import CommandResult
from halrm.agents.linux.program import Program, account_of
from halrm.agents.postgres.history import Step
from halrm.agents.postgres.messages import Plan
from halrm.agents.postgres.server import Server
from halrm.seams import AgentError

_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 300.0


class Following:
    """It keeps what the replica is busy with, and what has failed lately, in memory only."""

    def __init__(self, context: AgentContext, jobs: Jobs, server: Server) -> None:
        self._context, self._jobs, self._server, self._link = context, jobs, server, server.link
        self.activity = ""
        self.problem = ""
        self._term = 0  # The next three are about the primary of this term.
        self._restarted = False
        self._pause = self._not_before = 0.0

    async def follow(self, primary: str, address: str, patience: float) -> None:
        async with self._server.turn:
            try:
                await self._follow(primary, address, patience)
                self.problem = ""
            except AgentError as error:
                self.problem = str(error)
                raise
            finally:
                self.activity = ""

    async def _follow(self, primary: str, address: str, patience: float) -> None:
        await self._jobs.end(self._server.name)
        await self._server.wake()
        await self._link.refresh_password()
        plan = await self._link.call("plan", Plan, address)
        if (term := max(plan.primary.descent.terms.values())) != self._term:
            self._term, self._restarted, self._pause, self._not_before = term, False, 0.0, 0.0
        if plan.step in (Step.OTHER_DATA, Step.NEWER_DATA):
            which = "other data" if plan.step is Step.OTHER_DATA else "newer data"
            raise AgentError(f"it has {which} than the primary on {primary}; {self._reinit()}")
        if plan.step is not Step.STREAM:
            await self._rebuild(plan, primary, patience)
        if not (why := await self._link.call("stream", str, plan)):
            return
        if plan.step is Step.STREAM and plan.own and plan.own.start < plan.primary.start:
            self._tell(f"{primary} no longer has the WAL that it needs")
            await self._rebuild(plan, primary, patience, clone=True)
        elif not self._restarted and await self._link.call("is_held_on_timeline", bool, plan):
            self._restarted = True
            await self._server.rest(patience)
            await self._link.do("forget_other_timelines", plan)
            await self._server.wake(pointed=True)
        else:
            raise AgentError(why)
        if why := await self._link.call("stream", str, plan):
            raise AgentError(why)

    async def _rebuild(self, plan: Plan, primary: str, patience: float, *, clone: bool = False) -> None:
        """Each try stops the server and burdens the primary, so they get rarer while they fail."""
        clock = self._context.host.clock
        if clock.now() < self._not_before:
            raise AgentError(self.problem)
        try:
            if clone or plan.step is Step.CLONE or not await self._rewind(plan, primary, patience):
                await self._clone(plan, primary, patience)
        except AgentError:
            self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)
            self._not_before = clock.now() + self._pause
            raise
        await self._link.do("point", plan)
        await self._server.wake(pointed=True)
        self.activity = f"it is catching up with {primary}"

    async def _rewind(self, plan: Plan, primary: str, patience: float) -> bool:
        """Returns False if the copy cannot be trusted to `pg_rewind`, or that has left it unusable."""
        self.activity = f"it is being rewound to where {primary} took over"
        await self._link.do("checkpoint_primary", plan)
        await self._server.rest(patience)
        if not await self._link.call("can_be_rewound", bool, plan):
            return False
        options = [
            "--no-ensure-shutdown",
            f"--target-pgdata={self._server.layout.data}",
            f"--source-server={plan.connection}",
        ]
        if (trial := await self._run("pg_rewind", "--dry-run", *options)).status != 0:
            raise AgentError(f"it cannot be rewound, and is untouched: pg_rewind {trial}; {self._reinit()}")
        await self._link.do("begin_rewind")
        if (outcome := await self._run("pg_rewind", *options)).status != 0:
            raise AgentError(f"its rewind broke off, so it will be cloned: pg_rewind {outcome}")
        if rewound := await self._link.call("end_rewind", bool):
            self._context.log("rewound", self._server.name, f"is rewound to where {primary} took over")
        return rewound

    async def _clone(self, plan: Plan, primary: str, patience: float) -> None:
        self.activity = f"it is being cloned from {primary}"
        # While it runs it may confirm commits, which a clone that began earlier would lack.
        await self._server.rest(patience)
        folder = await self._link.call("prepare_clone", str, plan)
        options = ["--checkpoint=fast", "--wal-method=stream", f"--slot={plan.slot}", "--no-manifest", "--no-password"]
        outcome = await self._run("pg_basebackup", *options, f"--pgdata={folder}", f"--dbname={plan.connection}")
        if outcome.status != 0:
            raise AgentError(f"its clone failed: pg_basebackup {outcome}")
        aside = await self._link.call("take_clone", str)
        kept = f"; its old data is in {aside}, until you remove that" if aside else ""
        self._context.log("cloned", self._server.name, f"is cloned from {primary}{kept}")

    async def _run(self, tool: str, *options: str) -> CommandResult:
        server = self._server
        program = Program([server.layout.program(tool), *options], {}, "/", await account_of(server.how.user))
        return await self._jobs.run_program(server.name, "follow", program)

    def _tell(self, why: str) -> None:
        self._context.log("outdated", self._server.name, f"has to be cloned: {why}")

    def _reinit(self) -> str:
        return f"`hactl reinit {self._server.name}` moves its data aside, and clones the primary"
