"""The first release's programs, taken from git."""

import compileall
import subprocess
import sys
from pathlib import Path

RELEASE = "a785fbba5cbb31ffcd4fe714aebe8a353b05e46b"  # of format 1
MODULES = {"halrm-watchdog": "halrm.watchdog.main", "hacrm": "hacrm.main", "halrm": "halrm.main", "hactl": "hactl.main"}


def check_out(commit, folder, *paths):
    folder.mkdir()
    git = ["git", "-c", "safe.directory=*", "-C", Path(__file__).parents[2]]
    archive = subprocess.run([*git, "archive", commit, *paths], capture_output=True)
    assert archive.returncode == 0, f"this test needs the project's whole git history: {archive.stderr.decode()}"
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)


def released(folder):
    """The command for each of its programs."""
    check_out(RELEASE, folder, "hacore", "hacrm", "halrm", "hactl")
    compileall.compile_dir(folder, quiet=1)
    python = ["env", f"PYTHONPATH={folder}", sys.executable, "-P", "-c"]
    return {
        program: [*python, f"from {module} import main; raise SystemExit(main())"]
        for program, module in MODULES.items()
    }
