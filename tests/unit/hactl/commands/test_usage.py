"""Parsing, help and errors, which are the same for every command."""

import os
import signal
import subprocess
import sys

import pytest

from hactl.cli import tree
from hactl.cli.table import COMMANDS
from tests.unit.hactl.commands.running import HACTL, conforming, process, run, run_json


@pytest.mark.parametrize("name", COMMANDS)
async def test_every_command_has_help_and_a_schema(host, name):
    status, text = await run(host, *name.split(), "--help")
    assert status == 0 and text.startswith(f"Usage: hactl {name} ") and "--json" in text
    status, schema = await run_json(host, "schema", *name.split())
    assert status == 0 and "ErrorDocument" in schema["$defs"]


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("staus", "Did you mean status?"),
        ("fence a", "Did you mean node fence?"),
        ("node", "maintenance"),
        ("node maintenance a maybe", "'on', 'off'"),
        ("start", "RESOURCE"),
        ("start web --timeout soon", '"soon" is not a duration'),
        ("start web --timeout -1", "is not a duration"),
        ("start web --timeout nan", "is not a duration"),
        ("status --wach", "--watch"),
        ("events -n -1", "range"),
        ("config rollback x", "integer"),
        ("schema rollback", "config rollback"),
        ("start \udcff", "not valid UTF-8"),
    ],
)
async def test_bad_usage_exits_2_and_says_what_would_work(host, line, says):
    status, text = await run(host, *line.split())
    assert status == 2 and says in text
    status, document = await run_json(host, *line.split())
    assert (status, document["ok"], document["exit"]) == (2, False, 2) and says in document["error"]


@pytest.mark.parametrize(
    "line",
    ["--json --config f config history", "config --json --config=f history", "config history --config f --json"],
)
def test_common_options_go_anywhere(line):
    job = tree.parse(line.split())
    assert job.json and job.config_path == "f"


async def test_a_name_is_never_markup_or_control_codes(host):
    await run(host, "apply")
    status, text = await run(host, "start", "[bold]\x1b[2J\x9b")
    assert status == 1 and "[bold]" in text and "\x1b" not in text and "\x9b" not in text


def test_help_imports_nothing_heavy():
    code = "import sys; from hactl.main import main; sys.argv[1:] = ['--help']; main(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"asyncio", "rich", "msgspec", "aiohttp", "hactl.commands"} & set(loaded)


def test_a_missing_node_config_names_the_file_and_the_fix(tmp_path):
    done = process("status", "--config", str(tmp_path / "none.toml"))
    assert done.returncode == 2 and "none.toml" in done.stderr and "--config" in done.stderr and not done.stdout


def test_an_unreachable_store_is_one_line_and_exit_3(etc, unused_tcp_port):
    (etc / "node.toml").write_text(f'run_dir = "run"\n[store]\nendpoints = ["http://127.0.0.1:{unused_tcp_port}"]\n')
    done = process("stop", "web")
    assert done.returncode == 3 and done.stderr.count("\n") == 1 and str(unused_tcp_port) in done.stderr
    done = process("status", "--json")
    assert done.returncode == conforming(["status"], done.stdout)["exit"] == 3 and not done.stderr


def test_a_closed_pipe_is_quiet(etc):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*HACTL, "status"], stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_full_disk_is_one_line():
    with open("/dev/full", "w") as full:
        done = subprocess.run([*HACTL, "schema"], stdout=full, stderr=subprocess.PIPE, text=True, timeout=60)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "No space left" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_watch_quietly(etc, number):
    with subprocess.Popen(
        [*HACTL, "status", "--watch", "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    ) as watch:
        assert conforming(["status"], watch.stdout.readline())["cluster"]["manager"] is None
        watch.send_signal(number)
        assert (watch.wait(60), watch.stderr.read()) == (128 + number, b"")


def test_the_shell_can_complete_commands():
    words = {"_HACTL_COMPLETE": "bash_complete", "COMP_WORDS": "hactl node ma", "COMP_CWORD": "2"}
    assert process(env=os.environ | words).stdout.split() == ["plain,maintenance"]
