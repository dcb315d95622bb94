"""How the package judges a Python, before it restarts the daemons on that."""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(("lacking", "status"), [("", 0), ("msgspec", 1), ("aiohttp", 1), ("httptools", 1)])
def test_a_python_on_which_a_library_does_not_load_is_not_whole(tmp_path, lacking, status):
    ours = [ROOT / name for name in ("hacore", "hacrm", "halrm")]
    for path in (*ours, *Path(sysconfig.get_path("purelib")).iterdir()):
        if path.name != lacking:
            (tmp_path / path.name).symlink_to(path)
    function = re.search(r"(?ms)^is_whole.*?^}", (ROOT / "packaging/debian/postinst").read_text())[0]
    script = f'pythons=$1 site=$2\n{function}\nis_whole "$1"'
    python = f"python3.{sys.version_info.minor}"
    assert subprocess.run(["sh", "-c", script, "-", python, tmp_path]).returncode == status
