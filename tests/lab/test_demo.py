"""`hactl demo`, as a newcomer meets it: without root, and installed outside the checkout."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.lab.host import wait_until

PROJECT = Path(__file__).parents[2]
HACTL = Path(sys.executable).with_name("hactl")
WITHOUT_ROOT = [] if os.geteuid() else ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


@pytest.fixture
def scratch():
    """The demo's TMPDIR. Its path is short, for there will be sockets in it."""
    with tempfile.TemporaryDirectory(suffix=" é") as folder:
        yield Path(folder)


@contextmanager
def demo(scratch, *options, hactl=HACTL):
    command = [*WITHOUT_ROOT, "env", "--default-signal=INT", f"TMPDIR={scratch}", hactl, "demo", *options]
    with subprocess.Popen(command, cwd="/", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, words):
    said = ""
    while words not in said:
        line = process.stdout.readline()
        assert line, said
        said += line
    return said


def processes_of(scratch):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TMPDIR") == str(scratch):
                found.append(process)
    return found


def copy_of_the_project(folder):
    """As it is now, committed or not."""
    shutil.copytree(PROJECT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "dist"))
    return folder


def from_a_wheel(folder):
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", folder, copy_of_the_project(folder / "src")], check=True)
    return next(folder.glob("hacrm-*.whl"))


def from_a_git_url(folder):
    git = ["git", "-C", copy_of_the_project(folder / "src"), "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "All"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    return f"git+{(folder / 'src').as_uri()}"


@pytest.mark.parametrize("source", [from_a_wheel, from_a_git_url])
def test_an_installed_demo_fails_over_and_leaves_nothing(source, tmp_path, scratch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    subprocess.run([*PIP, "--python", tmp_path / "venv", "install", "--no-compile", source(tmp_path)], check=True)
    shutil.rmtree(tmp_path / "src")
    with demo(scratch, "--json", hactl=tmp_path / "venv/bin/hactl") as process:
        said = process.stdout.read()
        assert process.wait() == 0, said
    result = json.loads(said)
    assert result["lost"] != result["recovered_on"]
    assert result["outage"] > 0
    assert (processes_of(scratch), list(scratch.iterdir())) == ([], [])


def test_a_kept_demo_can_be_poked_as_it_says_and_ends_on_ctrl_c(scratch):
    with demo(scratch, "--keep") as process:
        said = read_until(process, "tail -f")
        assert re.search(r"Measured outage: \d+\.\d+ s", said)
        lost, url = re.search(r"Pulling the plug on (\w+)", said)[1], re.search(r"http://\S+", said)[0]
        assert not [each for each in processes_of(scratch) if f"/{lost}/node.toml" in " ".join(each.cmdline())]

        def poke(*beginnings):
            lines = [line for line in said.splitlines() if line.strip().startswith(("export", "alias", *beginnings))]
            return subprocess.run(["sh", "-e"], input="\n".join(lines), capture_output=True, text=True)

        assert "web" in poke("hactl status", "echo on").stdout
        wait_until(lambda: poke("hactl move").returncode == 0, "the move", every=1)
        visitor = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def served_by_the_lost_node():
            with suppress(OSError):
                return visitor.open(url).read() == f"Hello from {lost}\n".encode()

        wait_until(served_by_the_lost_node, "the page")
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stdout.read()
        assert process.wait() == 0
    assert (processes_of(scratch), list(scratch.iterdir())) == ([], [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_demo_leaves_no_process(scratch, number):
    with demo(scratch) as process:
        read_until(process, "is served by")
        process.send_signal(number)
        assert "Traceback" not in process.stdout.read()
        assert process.wait() != 0
    wait_until(lambda: not processes_of(scratch), "the demo's processes to end")
    assert number == signal.SIGKILL or not list(scratch.iterdir())
