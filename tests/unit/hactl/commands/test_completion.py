"""Completion of names, through the script that bash is given."""

import asyncio
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from hacore.records import keys
from hacore.store.base import Put
from hacore.store.sqlite import SqliteStore

RESOURCES = ["web", "db@n1", "db@n2", "db/primary", "api/1/app", "w$(reboot)", "w*"]
SCRIPT = """
eval "$(_HACTL_COMPLETE=bash_source hactl)"
COMP_WORDS=(hactl "$@"); COMP_CWORD=$#
_hactl_completion hactl
echo "${COMPREPLY[@]}"
"""


def complete(config, *words):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "HACRM_CONFIG": str(config)}
    done = subprocess.run(["bash", "-c", SCRIPT, "bash", *words], env=environment, capture_output=True, timeout=120)
    assert done.stderr == b""
    return done.stdout.decode().split()


@pytest.fixture
def config(tmp_path):
    async def fill():
        store = SqliteStore(str(tmp_path / "store.db"), "default")
        names = [keys.RESOURCES + name for name in RESOURCES] + [keys.GROUPS + "api", keys.NODES + "n1"]
        await store.commit([], [Put(key, b"") for key in names])
        await store.close()

    asyncio.run(fill())
    (tmp_path / "node.toml").write_text('name = "n1"\nstore.path = "store.db"\n')
    return tmp_path / "node.toml"


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["stop", "db", ""], ["api", "api/1", "api/1/app", "db/primary", "db@n1", "db@n2", "web"]),
        (["move", "web", ""], ["n1"]),
        (["scale", ""], ["api"]),
        (["reinit", "db", "@", "n"], ["@n1", "@n2"]),
        (["events", "--resource", "w"], ["web"]),
    ],
)
def test_names_are_offered(config, words, offered):
    assert complete(config, *words) == offered


def test_nothing_is_said_without_a_config_or_with_a_silent_store(tmp_path):
    assert complete(tmp_path / "node.toml", "stop", "") == []
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        (tmp_path / "node.toml").write_text(f'name = "n1"\nstore.endpoints = ["{url}"]\n')
        code = "from hactl.cli import completion; completion.PATIENCE = 0.05; from hactl.main import main; main()"
        asked = {"_HACTL_COMPLETE": "bash_complete", "COMP_WORDS": "hactl stop ", "COMP_CWORD": "2"}
        environment = os.environ | asked | {"HACRM_CONFIG": str(tmp_path / "node.toml")}
        done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, timeout=120)
        assert (done.returncode, done.stdout.strip(), done.stderr) == (0, b"", b"")
