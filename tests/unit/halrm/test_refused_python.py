import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from hacore.local.journal_files import LOCK_FILE, journal_folder
from halrm import program


@pytest.mark.parametrize(("module", "arguments", "status"), [("halrm.main", [], 2), ("hactl.main", ["demo"], 1)])
def test_a_python_without_pidfd_open_is_refused_at_start_up(module, arguments, status, tmp_path):
    code = f"import os, sys; del os.pidfd_open; from {module} import main; sys.exit(main())"
    (tmp_path / "node.toml").write_text('run_dir = "run"\nstate_dir = "state"\n[store]\npath = "store.db"\n')
    environment = {"HACRM_CONFIG": str(tmp_path / "node.toml")}
    done = subprocess.run([sys.executable, "-c", code, *arguments], env=environment, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False)
    assert "without os.pidfd_open" in done.stderr


def test_a_lock_that_was_handed_over_is_not_left_to_the_watchdog(monkeypatch, tmp_path):
    monkeypatch.delattr("os.pidfd_open")
    monkeypatch.setattr(program, "_daemon", lambda _: "the daemon")
    lock, said = Path(journal_folder(str(tmp_path)), LOCK_FILE), []
    lock.parent.mkdir(parents=True)
    lock.touch()
    host = SimpleNamespace(config=SimpleNamespace(name="a", run_dir=str(tmp_path)), log=said.append)
    assert program._build(host) == "the daemon"
    assert "without os.pidfd_open" in str(said)
