"""The real agent without the rest of halrm: in the test's own process, or in one that can be killed.

`python -m tests.lab.agent SOCKET RUN_DIR` serves it, and drains on SIGTERM.
"""

import asyncio
import contextlib
import inspect
import pickle
import signal
import socket
import sys
from pathlib import Path

import psutil

from hacore.config.model import Resource
from hacore.config.node import NodeConfig, StoreConfig
from hacore.host.clock import BootClock
from hacore.host.files import DiskFiles
from hacore.host.machine import LinuxMachine
from hacore.host.seams import Host
from hacore.store.memory import MemoryStore
from halrm.agents.host import HostAgent
from halrm.agents.validate import validate_all
from halrm.run_dir.record_files import RecordFiles

CLUSTER = "c1a5c1a5c1a5"
PATIENCE = 60


def resource(run, name="web", uid="aaaaaaaaaaaa", **policy):
    return Resource(name, run, uid=uid, **policy)


def make_agent(run_dir, node="node1", cluster=CLUSTER):
    """What it logs is in `.events`."""
    config, events = NodeConfig(node, StoreConfig(), run_dir=str(run_dir)), []
    files = RecordFiles(DiskFiles(), config.run_dir)  # as halrm gives them to it
    agent = HostAgent(Host(config, MemoryStore(), BootClock(), files, LinuxMachine(config), events.append))
    agent.belong_to(cluster)
    agent.events, agent.files = events, files
    return agent


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not (found := condition()):
            await asyncio.sleep(0.01)
    return found


async def cut_short(action, condition):
    """Cancel the action once the condition holds, as a time limit would. It must not have ended by itself."""
    task = asyncio.create_task(action)
    await until(lambda: task.done() or condition())
    assert not task.done(), task.result()
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task


class Remote:
    """Calls a served agent. `begin` does not wait, and gives a function that does."""

    def __init__(self, path):
        self.path = str(path)

    def __getattr__(self, method):
        return lambda *arguments, **options: self.begin(method, *arguments, **options)()

    def ready(self):
        with contextlib.suppress(OSError, EOFError):
            self.events()
            return True
        return False

    def begin(self, method, *arguments, limit=PATIENCE):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(self.path)
            connection.sendall(pickle.dumps((method, arguments, limit)))
            connection.shutdown(socket.SHUT_WR)
            answer = connection.makefile("rb")

        def finish():
            with answer:
                outcome = pickle.load(answer)
            if isinstance(outcome, Exception):
                raise outcome
            return outcome

        return finish


async def serve(path, run_dir):
    agent, started = make_agent(run_dir, socket.gethostname()), {}
    extras = {"events": lambda: agent.events, "validate": validate_all}

    async def answer(reader, writer):
        method, arguments, limit = pickle.loads(await reader.read())
        if method == "start":
            started[arguments[0].name] = arguments[0]
        try:
            async with asyncio.timeout(limit):
                outcome = (extras.get(method) or getattr(agent, method))(*arguments)
                outcome = await outcome if inspect.isawaitable(outcome) else outcome
        except Exception as error:
            outcome = error
        writer.write(pickle.dumps(outcome))
        writer.close()

    leaving = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, leaving.set)
    await asyncio.start_unix_server(answer, path)
    await leaving.wait()
    await asyncio.sleep(1)  # time for systemd to stop whatever is not ordered to wait
    with Path(f"{path}.drained").open("w") as story:
        for each in started.values():
            before = await agent.probe(each)
            await agent.stop(each)
            print(each.name, before.presence.name, (await agent.probe(each)).presence.name, file=story)


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
