"""A real hacrm-api beside a real cluster: the demo's three nodes, which need neither root nor etcd."""

import json
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from hactl.demo.cluster import running_cluster
from tests.lab.host import wait_until

BIN = Path(sys.executable).parent
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Reply(NamedTuple):
    status: int
    text: str
    headers: dict

    @property
    def json(self):
        return json.loads(self.text)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Api:
    """One hacrm-api, on a host of its own that shares the cluster's store."""

    def __init__(self, cluster, name="front", table="tls = false"):
        self.port, self.folder = free_port(), cluster.folder / name
        self.url = f"http://127.0.0.1:{self.port}"
        self.node_toml = self.folder / "node.toml"
        self.folder.mkdir()
        self.node_toml.write_text(
            f'name = "{name}"\ncluster = "demo"\nstate_dir = "state"\nrun_dir = "run"\n'
            f'[store]\npath = "../store.db"\n[api]\nlisten = "127.0.0.1:{self.port}"\n{table}\n'
        )
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, failure, *_):
        self.stop()
        print(self.log() if failure else "")
        assert "Internal error" not in self.log(), self.log()

    def start(self):
        starts = self.log().count("Serving on")
        with open(self.folder / "log", "ab") as log:
            command = [sys.executable, "-m", "hactl.api.main", "--config", self.node_toml]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(lambda: self.log().count("Serving on") > starts or self.process.poll() is not None, "hacrm-api")
        assert self.process.poll() is None, self.log()

    def stop(self):
        self.process.terminate()
        return self.process.wait()

    def log(self):
        with suppress(FileNotFoundError):
            return (self.folder / "log").read_text()
        return ""

    def hactl(self, *words, status=0):
        done = subprocess.run([BIN / "hactl", "--config", self.node_toml, *words], capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def token(self, name, role, *options):
        return self.hactl("token", "create", name, "--role", role, *options).strip()

    def open(self, token, method, path, body=None, headers=()):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = dict(headers) | ({"Authorization": f"Bearer {token}"} if token else {})
        try:
            return DIRECT.open(urllib.request.Request(self.url + path, data, headers, method=method), timeout=120)
        except urllib.error.HTTPError as refusal:
            return refusal

    def ask(self, token, method, path, body=None, headers=()):
        """Of a stream, it returns the first message."""
        with self.open(token, method, path, body, headers) as response:
            streams = response.headers["Content-Type"] == "text/event-stream"
            text = response.readline().removeprefix(b"data: ") if streams else response.read()
            return Reply(response.status, text.decode(), dict(response.headers))

    def follow(self, token, path):
        with self.open(token, "GET", path) as response:
            assert response.status == 200
            yield from (json.loads(line.removeprefix(b"data: ")) for line in response if line.strip())

    def configure(self, admin, more):
        """Makes `more` the one file beside the demo's cluster.toml."""
        config = self.ask(admin, "GET", "/v1/config").json
        files = {"cluster.toml": config["files"]["cluster.toml"], "cluster.d/more.toml": more}
        return self.ask(admin, "PUT", "/v1/config", config | {"files": files, "force": True})


@contextmanager
def served():
    """Gives the cluster, once `web` runs there, its Api, and a token for each role."""
    with running_cluster() as cluster, Api(cluster) as api:
        tokens = {role: api.token(role[:3], role) for role in ("viewer", "operator", "admin")}

        def is_up():
            status = api.ask(tokens["admin"], "GET", "/v1/status").json
            online = [node for node in status.get("nodes", {}).values() if node["state"] == "online"]
            return len(online) == 3 and status["resources"].get("web", {}).get("state") == "started"

        wait_until(is_up, "the cluster")
        yield cluster, api, tokens
