"""The first moments of each program."""

import signal
import subprocess
import sys

import pytest

# Ctrl-C comes with the import of that number, inside a finalizer, where Python would print it and go on.
INTERRUPTED = """
import os, sys
from {package}.main import main

class Key:
    def __del__(self):
        os.kill(os.getpid(), 2)
        for _ in range(9): pass

class Finder:
    left = {number}
    def find_spec(self, name, *_):
        self.left -= 1
        if self.left == 0:
            Key()

sys.meta_path.insert(0, Finder())
sys.argv[1:] = {arguments}
sys.exit(main())
"""


@pytest.mark.parametrize("number", [1, 12, 30])
@pytest.mark.parametrize("package", ["hactl", "hacrm", "halrm", "halrm.watchdog", "hactl.preload"])
def test_ctrl_c_during_the_imports_prints_nothing(package, number, tmp_path):
    arguments = ["status"] * (package == "hactl") + ["--config", str(tmp_path / "none.toml")]
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTED.format(package=package, number=number, arguments=arguments)],
        capture_output=True,
        timeout=120,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    )
    assert (done.returncode, done.stdout, done.stderr) == (130, b"", b"")


@pytest.mark.parametrize("command", ["status", "doctor", "invite a=192.0.2.1"])
def test_a_host_that_has_not_joined_is_told_what_to_do(command, tmp_path, monkeypatch):
    monkeypatch.delenv("HACRM_CONFIG", raising=False)
    code = (
        f"from hacore.config import node_reader; node_reader.DEFAULT_PATH = '{tmp_path}/node.toml'; "
        "from hactl.main import main; raise SystemExit(main())"
    )
    done = subprocess.run([sys.executable, "-c", code, *command.split()], capture_output=True, text=True, timeout=120)
    [line] = done.stderr.splitlines()
    assert done.returncode == 2 and "has not joined a cluster" in line and "hactl join" in line
