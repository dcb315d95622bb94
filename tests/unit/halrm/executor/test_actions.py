import asyncio

import pytest

from hacore.config.model import Check, Process, Resource
from halrm.executor import actions


@pytest.mark.parametrize("kind", ["check", "node_check"])
async def test_a_slow_load_of_the_library_does_not_count_against_a_check(kind):
    class Agent:
        loaded = False

        async def load_http(self):
            await asyncio.sleep(0 if self.loaded else 0.02)
            self.loaded = True

        async def check(self, resource):
            if not self.loaded:
                await self.load_http()

    web = Resource("web", Process(("serve",)), **{kind: Check(http="http://127.0.0.1:81/", timeout=0.001)})
    assert await getattr(actions, kind)(Agent(), web) == ""
