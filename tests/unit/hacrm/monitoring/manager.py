"""A real manager with its monitoring, on a thread of the test's. It has no nodes, so every resource waits."""

import asyncio
import http.client
import threading

from hacore.config.distribution.apply import apply_local
from hacore.config.node_reader import load_node
from hacore.host.real import open_host
from hacore.records import keys
from hacore.records.cluster import Identity
from hacore.records.codec import encode
from hacore.store.base import AtRevision, Put
from hacrm.fencing.agent import AgentFencer
from hacrm.monitoring.service import WatchedDaemon
from tests.lab.broker import free_port
from tests.lab.host import wait_until

SECRET = "hunter2"
KV = '[resources.kv]\ntype = "ocf"\nagent = "pacemaker:Stateful"\nreplicas = "all"\nprimary = true\n'


def resources(*names):
    table = f'type = "process"\ncommand = ["serve", "--password={SECRET}"]\nenv = {{ TOKEN = "{SECRET}" }}\n'
    return "".join(f'[resources."{name}"]\n{table}' for name in names)


class Manager:
    def __init__(self, folder, name, node_toml, config):
        self.folder, self.port, self.log = folder / name, free_port(), []
        self.folder.mkdir(exist_ok=True)
        (self.folder / "cluster.toml").write_text(config)
        (self.folder / "node.toml").write_text(
            f'name = "{name}"\nstate_dir = "state"\nrun_dir = "run"\n[store]\npath = "../store.db"\n'
            f'[http]\nlisten = "127.0.0.1:{self.port}"\n{node_toml}'
        )
        self._daemon = None
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()))
        self._thread.start()
        wait_until(lambda: self.get("/healthz")[0] == 200, f"{name} to serve")

    async def _run(self):
        self._loop = asyncio.get_running_loop()
        async with open_host(load_node(str(self.folder / "node.toml")), "hacrm", self.log.append) as host:
            self.host = host
            await host.store.commit([AtRevision(keys.IDENTITY, 0)], [Put(keys.IDENTITY, encode(Identity("u", "g")))])
            self._daemon = WatchedDaemon(host, AgentFencer(host.files, host.machine))
            await self._daemon.run()

    def stop(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._daemon.stop)
            self._thread.join()
        assert not self.said("Internal error")

    def apply(self, config):
        (self.folder / "cluster.toml").write_text(config)
        asyncio.run_coroutine_threadsafe(apply_local(self.host, True), self._loop).result()

    def said(self, words):
        return [event.text for event in self.log if words in event.text]

    def get(self, path, method="GET"):
        return fetch("127.0.0.1", self.port, path, method)

    def metric(self, name):
        lines = (
            self.get("/metrics")[1].replace('cluster="default",', "").replace('{cluster="default"}', "").splitlines()
        )
        return next((float(line.split()[-1]) for line in lines if line.startswith(f"hacrm_{name} ")), None)


def fetch(address, port, path, method="GET"):
    connection = http.client.HTTPConnection(address, port, timeout=30)
    try:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    except OSError:
        return None, ""
    finally:
        connection.close()
