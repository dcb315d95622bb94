"""Real etcd members on a loopback address of their own, so that parallel tests never meet."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from hacore.config.node import StoreConfig
from hacore.store.base import StoreError
from hacore.store.etcd import EtcdStore
from tests.lab.certificates import Authority

PATIENCE = 60


class Etcd:
    def __init__(self, size=1, tls=False, settings=None):
        self.folder = Path(tempfile.mkdtemp(prefix="hacrm-etcd-", dir="/dev/shm"))
        self.address = "127." + ".".join(str(1 + byte % 254) for byte in os.urandom(3))
        self.authority = Authority(self.folder / "tls") if tls else None
        self.urls = [f"{'https' if tls else 'http'}://{self.address}:{12379 + 2 * index}" for index in range(size)]
        self._peers = [f"http://{self.address}:{12380 + 2 * index}" for index in range(size)]
        self.settings = settings or {}
        self._processes = {}

    def __enter__(self):
        self.start(*range(len(self.urls)))
        return self

    def __exit__(self, *_):
        self.kill(*self._processes)
        shutil.rmtree(self.folder)

    def start(self, *members):
        for index in members:
            path = self.folder / f"m{index}.json"
            path.write_text(json.dumps(self._settings(index)))
            with open(self.folder / f"m{index}.log", "ab") as log:
                command = ["setpriv", "--pdeathsig", "KILL", "etcd", "--config-file", path]
                self._processes[index] = subprocess.Popen(command, stdout=log, stderr=log)

    def kill(self, *members):
        for index in members:
            self._processes[index].kill()
            self._processes[index].wait()

    def wipe(self, index):
        self.kill(index)
        shutil.rmtree(self.folder / f"m{index}")

    def freeze(self, index):
        self._processes[index].send_signal(signal.SIGSTOP)
        os.waitpid(self._processes[index].pid, os.WUNTRACED)

    def thaw(self, index):
        self._processes[index].send_signal(signal.SIGCONT)

    def config(self, *members, common_name=False):
        endpoints = tuple(self.urls[index] for index in members or range(len(self.urls)))
        if not self.authority:
            return StoreConfig(endpoints)
        cert, key = self.authority.issue(f"client-{common_name}", self.address, common_name)
        return StoreConfig(endpoints, str(self.authority.path), str(cert), str(key))

    async def ready(self, *members):
        for index in members or range(len(self.urls)):
            store = EtcdStore(self.config(index))
            try:
                await persist(store.read, "")
            finally:
                await store.close()

    def _settings(self, index):
        settings = {
            "name": f"m{index}",
            "data-dir": str(self.folder / f"m{index}"),
            "listen-client-urls": self.urls[index],
            "advertise-client-urls": self.urls[index],
            "listen-peer-urls": self._peers[index],
            "initial-advertise-peer-urls": self._peers[index],
            "initial-cluster": ",".join(f"m{number}={url}" for number, url in enumerate(self._peers)),
            "heartbeat-interval": 50,
            "election-timeout": 500,
            "pre-vote": True,
            "enable-grpc-gateway": True,
        }
        if self.authority:
            cert, key = self.authority.issue(f"m{index}", self.address)
            files = {"cert-file": str(cert), "key-file": str(key), "trusted-ca-file": str(self.authority.path)}
            settings["client-transport-security"] = {**files, "client-cert-auth": True}
        return settings | self.settings


async def persist(call, *arguments):
    """Repeat a call until the store answers it."""
    async with asyncio.timeout(PATIENCE):
        while True:
            try:
                return await call(*arguments)
            except StoreError:
                await asyncio.sleep(0.05)


async def changes_until(watch, key):
    """Returns what a watch yields, up to and including the batch that changes this key."""
    changes = []
    async with asyncio.timeout(PATIENCE):
        while key not in dict(changes):
            changes += (await anext(watch)).changes
    return changes
