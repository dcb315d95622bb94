import asyncio
from types import SimpleNamespace

import pytest

from halrm.agents.postgres.agent import PostgresAgent
from halrm.seams import AgentError, Presence


class EndingServer:
    """It refuses every question, and ends a moment after the first one if it is told to."""

    ending = ""

    def __init__(self, ends):
        self._ends, self._ended = ends, asyncio.Event()
        self.link = self

    @property
    def alive(self):
        return not self._ended.is_set()

    @property
    def main(self):
        return self if self.alive else None

    async def wait(self):
        await self._ended.wait()

    async def look(self):
        return SimpleNamespace(all=[])

    async def call(self, *_):
        if self._ends:
            asyncio.get_running_loop().call_later(0.01, self._ended.set)
        raise AgentError("the database system is shutting down")


async def test_a_server_in_its_last_moment_holds_no_role_and_one_that_lives_on_cannot_tell():
    look = PostgresAgent.__new__(PostgresAgent)._look_once
    assert (await look(EndingServer(ends=True), is_role=True)).presence is Presence.STOPPED
    with pytest.raises(AgentError):
        await look(EndingServer(ends=False), is_role=True)
