"""The watchdog daemon's own reader must agree with the main one."""

import subprocess
import sys

import pytest

from hacore.config.node_reader import load_node
from halrm.watchdog import config

STORE = '[store]\npath = "store.db"\n'
TIMEOUTS = ["3", "1.5", '"7"', '"1100ms"', '"1.1s"', '"1m 30s"', '"2 min"', '" 1h "', '"0.01d"']


@pytest.mark.parametrize(
    "text",
    [
        STORE,
        f'\ufeffrun_dir = "../run/"\r\nstate_dir = "/x/./state"\r\n{STORE}',
        f'watchdog.device = "/dev/watchdog1"\n{STORE}',
        f'{STORE}[watchdog]\nreset_command = ["./reset", "now"]',
        *(f"{STORE}[watchdog]\ntimeout = {timeout}" for timeout in TIMEOUTS),
    ],
)
def test_both_readers_agree(tmp_path, monkeypatch, text):
    (tmp_path / "node.toml").write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HACRM_CONFIG", "node.toml")
    ours, main = config.load(config.find(None)), load_node(None)
    assert (ours.run_dir, ours.state_dir) == (main.run_dir, main.state_dir)
    assert ours.settings == (main.watchdog.device, main.watchdog.timeout, main.watchdog.reset_command)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (b"\xff", "UTF-8"),
        (b"a = " + b"[" * 5000, "TOML"),
        (b"run_dir = 1", "run_dir"),
        (b"watchdog = 1", "watchdog"),
        (b"watchdog.timeout = nan", "timeout"),
        (b"watchdog.timeout = true", "timeout"),
        (b"watchdog.timeout = 0", "timeout"),
        (b"watchdog.reset_command = 'reboot'", "reset_command"),
        (b"watchdog.reset_command = []", "reset_command"),
        (b"watchdog = { device = '/dev/x', reset_command = ['x'] }", "remove one"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_mistake_names_the_file_and_the_key(tmp_path, text, key):
    (tmp_path / "node.toml").write_bytes(text)
    with pytest.raises(config.BadConfig, match=f"node.toml: .*{key}"):
        config.load(str(tmp_path / "node.toml"))


def test_the_daemon_imports_the_standard_library_only():
    code = "import sys; before = set(sys.modules); import halrm.watchdog.program; print(*set(sys.modules) - before)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.partition(".")[0] for name in modules} - sys.stdlib_module_names == {"halrm"}
