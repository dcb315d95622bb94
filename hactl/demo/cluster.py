"""The demo's three machines, and their files, in one temporary folder."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from hactl.cli.failure import Failure

NODES = ("node1", "node2", "node3")
RESOURCE = "web"
GREETING = "Hello from "
# The demo's daemons are not systemd units, so they must not inherit these variables.
NOT_INHERITED = ("NOTIFY_SOCKET", "JOURNAL_STREAM", "INVOCATION_ID")

NODE_TOML = """\
name = "{name}"
cluster = "demo"
mac = "02:00:00:00:00:{number:02x}"
state_dir = {state_dir}
run_dir = {run_dir}

[store]
path = {store}

[watchdog]
timeout = "250ms"
reset_command = ["sh", "-c", "echo reset > \\"$0\\"", {power}]
"""
CLUSTER_TOML = """\
# Shorter than the defaults, to keep the demo brisk.
[cluster]
lock_timeout = "2s"
stop_grace = "500ms"
join_wait = "1s"

[resources.{resource}]
type = "process"
command = [{python}, "-I", {page}, "{port}"]
"""


class DemoCluster:
    """The files and addresses of the demo's cluster. All of its files are inside `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.port = _free_port()
        self.url = f"http://127.0.0.1:{self.port}/"

    def node_toml(self, node: str) -> Path:
        return self.folder / node / "node.toml"

    def power(self, node: str) -> Path:
        return self.folder / node / "power"

    def log(self, node: str) -> Path:
        return self.folder / node / "log"

    def switch(self, node: str, word: str) -> None:
        pipe = os.open(self.power(node), os.O_RDWR)
        os.write(pipe, f"{word}\n".encode())
        os.close(pipe)

    async def visit(self) -> str | None:
        """Fetches the page, and returns the node that serves it, if any does."""
        try:
            async with asyncio.timeout(1):
                reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
                try:
                    writer.write(b"GET / HTTP/1.0\r\n\r\n")
                    page = (await reader.read()).decode(errors="replace")
                finally:
                    writer.close()
        except OSError:
            return None
        node = page.partition(GREETING)[2].strip()
        return node if node in NODES else None

    def install(self, name: str) -> None:
        home = self.folder / name
        home.mkdir()
        os.mkfifo(self.power(name))
        paths = {"state_dir": home / "state", "run_dir": home / "run", "store": self.folder / "store.db"}
        quoted = {key: _quoted(path) for key, path in (paths | {"power": self.power(name)}).items()}
        self.node_toml(name).write_text(NODE_TOML.format(name=name, number=NODES.index(name) + 1, **quoted))
        python, page = _quoted(sys.executable), _quoted(Path(__file__).with_name("page.py"))
        (home / "cluster.toml").write_text(
            CLUSTER_TOML.format(resource=RESOURCE, python=python, page=page, port=self.port)
        )

    def boot(self, name: str) -> subprocess.Popen[bytes]:
        """Starts a machine. It ends when its input is closed, even if the demo is killed. Ctrl-C does not reach it."""
        with open(self.log(name), "ab") as log:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "hactl.demo.machine", self.folder / name],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env={key: value for key, value in os.environ.items() if key not in NOT_INHERITED},
                start_new_session=True,
            )


@contextmanager
def running_cluster() -> Iterator[DemoCluster]:
    with ExitStack() as stack:
        try:
            cluster = DemoCluster(Path(stack.enter_context(TemporaryDirectory(prefix="hacrm-demo-"))))
            for name in NODES:
                cluster.install(name)
            machines = [stack.enter_context(cluster.boot(name)) for name in NODES]
        except OSError as error:
            raise Failure(
                f"The demo cannot be set up: {error}. Point TMPDIR at a folder that can be written."
            ) from None
        try:
            yield cluster
        finally:
            for machine in machines:  # All are told at once, and leaving the stack waits for each.
                assert machine.stdin is not None
                machine.stdin.close()


def _quoted(path: Path | str) -> str:
    return json.dumps(str(path), ensure_ascii=False)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
