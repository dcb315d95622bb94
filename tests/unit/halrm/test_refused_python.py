import subprocess
import sys

import pytest


@pytest.mark.parametrize(("module", "arguments", "status"), [("halrm.main", [], 2), ("hactl.main", ["demo"], 1)])
def test_a_python_without_pidfd_open_is_refused_at_start_up(module, arguments, status, tmp_path):
    code = f"import os, sys; del os.pidfd_open; from {module} import main; sys.exit(main())"
    environment = {"HACRM_CONFIG": str(tmp_path / "none.toml")}
    done = subprocess.run([sys.executable, "-c", code, *arguments], env=environment, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False)
    assert "without os.pidfd_open" in done.stderr
