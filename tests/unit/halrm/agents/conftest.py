import os
import subprocess
import sys
import tempfile

import psutil
import pytest

from tests.lab.agent import Remote, alive, make_agent
from tests.lab.host import wait_until


@pytest.fixture
async def agent(tmp_path):
    return make_agent(tmp_path / "run")


@pytest.fixture
def daemon(tmp_path, request):
    """Each call kills the last daemon with SIGKILL and starts the next, on the same run_dir."""
    running = []

    def kill():
        while running:
            running[-1].kill()
            running.pop().wait()

    with tempfile.TemporaryDirectory() as short:

        def restart(*wrapper, meanwhile=lambda: None):
            kill()
            meanwhile()
            command = [*wrapper, sys.executable, "-m", "tests.lab.agent", f"{short}/socket", tmp_path / "run"]
            env = os.environ | {"NOTIFY_SOCKET": f"{short}/notify"}
            running.append(subprocess.Popen(command, cwd=request.config.rootpath, env=env))
            remote = Remote(f"{short}/socket")
            wait_until(remote.ready, "the agent")
            return remote

        yield restart
        kill()


@pytest.fixture
def pids(tmp_path):
    """Gives the processes that have noted themselves, once there are so many. Kills what a failed test leaves."""
    seen = {}

    def noted(count):
        words = (tmp_path / "pids").read_text().split() if (tmp_path / "pids").exists() else []
        seen.update({word: psutil.Process(int(word)) for word in words if word not in seen})
        return list(seen.values()) if len(seen) >= count else None

    yield noted
    for process in filter(alive, seen.values()):
        process.kill()
