"""What the programs load, which is most of a command's time and of an idle daemon's memory."""

import asyncio
import subprocess
import sys

import pytest
import tomli_w

from tests.unit.hacore.store.servers import Etcd

LARGE = {"aiohttp", "aiomqtt", "cryptography", "dbus_fast", "prometheus_client", "psycopg", "pyroute2", "rich"}
NEEDLESS_IN_A_COMMAND = {
    *("aiohappyeyeballs", "email", "encodings.idna", "http", "json", "pathlib", "psutil", "shutil"),
    *("sqlite3", "tempfile", "tomllib", "hacrm", "halrm", "hactl.setup", "hactl.sim"),
    *("hacore.config.reader", "hacore.config.schema.cluster", "hacore.store.memory"),
}
LOADED = """
import sys
before = set(sys.modules)
{code}
print("\\n", *set(sys.modules) - before)
"""


def loaded_by(code):
    done = subprocess.run([sys.executable, "-c", LOADED.format(code=code)], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split()), done.stdout + done.stderr


@pytest.fixture(scope="module")
def node_toml(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    with Etcd(tls=True, settings={"heartbeat-interval": 5, "election-timeout": 25}) as etcd:
        asyncio.run(etcd.ready())
        store = etcd.config()
        tables = {"store": {"endpoints": store.endpoints, "ca": store.ca, "cert": store.cert, "key": store.key}}
        tables["watchdog"] = {"reset_command": ["sh", "-c", 'echo "reset"']}  # Its escapes need no second parser.
        (folder / "node.toml").write_text(tomli_w.dumps({"name": "a", "state_dir": "state", "run_dir": "run"} | tables))
        yield folder / "node.toml"


@pytest.mark.parametrize(("command", "said"), [("status", "default"), ("move web b", "no resource named 'web'")])
def test_a_command_loads_only_what_it_needs(node_toml, command, said):
    """The store is empty, so the move is refused. What it would load for its request is added."""
    loaded, printed = loaded_by(
        f"sys.argv[1:] = {[*command.split(), '--config', str(node_toml)]}\n"
        "import hactl.client.caller, hactl.main; hactl.main.main()"
    )
    assert said in printed and "httptools" in loaded
    assert loaded & (LARGE | NEEDLESS_IN_A_COMMAND) == set()


def test_handing_a_command_over_loads_only_the_socket_module():
    loaded, _ = loaded_by("import hactl.main, hactl.preload.client")
    assert {name.partition(".")[0] for name in loaded} - {"gc"} == {"hactl", "_socket"}


@pytest.mark.parametrize("daemon", ["hacrm", "halrm"])
def test_a_daemon_loads_no_large_library_until_the_config_asks_for_it(node_toml, daemon):
    loaded, _ = loaded_by(f"""
import asyncio
from hacore.config.node_reader import load_node
from hacore.host.real import open_host
from {daemon}.program import _build

async def build():
    async with open_host(load_node("{node_toml}"), "{daemon}") as host:
        _build(host)
        await host.store.read("", 60)

asyncio.run(build())
""")
    assert f"{daemon}.daemon" in loaded and not loaded & {*LARGE, "click", "hactl", "sqlite3"}


def test_the_watchdog_loads_only_the_standard_library():
    loaded, _ = loaded_by("import halrm.watchdog.program")
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"halrm"}
    assert "asyncio" not in loaded
