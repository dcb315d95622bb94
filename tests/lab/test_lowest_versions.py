"""hacrm with the lowest version of each library that pyproject.toml allows."""

import json
import os
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.lab.test_demo import PROJECT, demo, scratch  # noqa: F401

UV = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]
IMPORT_ALL = """
import importlib, pkgutil
for package in "hacore", "hacrm", "halrm", "hactl":
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        importlib.import_module(module.name)
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    venv = tmp_path_factory.mktemp("lowest")
    subprocess.run([*UV, "venv", f"--python={sys.executable}", venv], check=True)
    install = [*UV, "pip", "install", f"--python={venv}"]
    lowest = ["--resolution=lowest-direct", "--only-binary=:all:", f"--requirements={PROJECT}/pyproject.toml"]
    subprocess.run([*install, *lowest], check=True)
    subprocess.run([*install, f"--editable={PROJECT}", "pytest", "pytest-asyncio"], check=True)

    listing = json.loads(subprocess.check_output([*UV[:3], "pip", "list", f"--python={venv}", "--format=json"]))
    installed = {each["name"]: Version(each["version"]) for each in listing}
    for needed in map(Requirement, tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]):
        (bound,) = (Version(each.version) for each in needed.specifier if each.operator == ">=")
        if sys.version_info < (3, 12):  # Old libraries have no builds for newer Pythons.
            assert installed[needed.name] == bound, f"{needed.name} {bound} cannot be installed, so raise its bound"
    return venv / "bin"


def test_every_module_loads_and_the_demo_fails_over(programs, scratch):  # noqa: F811
    subprocess.run([programs / "python", "-c", IMPORT_ALL], check=True)
    with demo(scratch, "--json", hactl=programs / "hactl") as process:
        said = process.stdout.read()
        assert process.wait() == 0, said
    result = json.loads(said)
    assert result["lost"] != result["recovered_on"]


def test_addresses(programs):
    tests = sorted(PROJECT.glob("tests/lab/agents/test_ip*.py"))
    assert tests
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    subprocess.run([programs / "pytest", "-q", "-p", "no:cacheprovider", *tests], env=environment, check=True)
