"""A stop sends podman's container one SIGTERM. These stand-ins behave as those in `system/test_containers.py` do."""

import asyncio

import pytest
from msgspec.structs import replace

from hacore.config.model import Process
from halrm.executor import actions
from tests.lab.agent import alive, resource, until

IDLE = "echo $$ >> pids; until [ -e go ]; do sleep 0.02; done"
SCRIPTS = {
    "worker": f"trap 'echo worker >> heard' TERM; {IDLE}",
    "app": f"trap 'echo app >> heard' TERM; ./worker & {IDLE}",
    "conmon": f"setsid ./app & echo $! > app.pid; trap 'echo conmon >> heard; kill $!' TERM; {IDLE}",
    "podman": f"trap 'echo podman >> heard; kill $(cat app.pid)' TERM; setsid ./conmon & {IDLE}",
    "detached": f"trap 'exit 0' TERM; setsid ./conmon & {IDLE}",
}


@pytest.mark.parametrize(("command", "messenger"), [("podman", "podman"), ("detached", "conmon")])
@pytest.mark.parametrize("force", [False, True])
async def test_only_its_first_process_is_signalled_and_only_once(agent, pids, tmp_path, command, messenger, force):
    for name, script in SCRIPTS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\nexit 0\n")
        (tmp_path / name).chmod(0o755)
    heard = tmp_path / "heard"
    heard.touch()
    web = resource(Process((str(tmp_path / command),), directory=str(tmp_path)), force=force)
    await agent.start(web, 1)
    family = await until(lambda: pids(4))
    stopping = asyncio.create_task(agent.stop(web))
    await until(lambda: "app" in heard.read_text())
    if not force:
        stopping.cancel()
        for _ in range(2):
            assert "it is not killed" in await actions.stop(agent, replace(web, stop_timeout=0.2), 0)
        stopping = asyncio.create_task(agent.stop(web))
    assert heard.read_text().split() == [messenger, "app"]
    (tmp_path / "go").touch()
    await stopping
    assert not any(map(alive, family))
