"""A test that takes the `lab` fixture is run by a pytest of its own, inside the lab's walls."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.lab import isolation
from tests.lab.fair_share import fair_share  # noqa: F401

LONGEST = 3600


@pytest.fixture
def lab(tmp_path):
    """Takes Lab's arguments, and gives a Lab that is checked and taken down after the test.

    With `two_hosts=True`, it takes those of TwoHostLab.
    """
    with ExitStack() as stack:

        def build(*arguments, two_hosts=False, **options):
            from tests.lab.lab import Lab
            from tests.lab.two_hosts import TwoHostLab

            made = stack.enter_context((TwoHostLab if two_hosts else Lab)(*arguments, **options))
            stack.callback(lambda: print(made.story()))  # pytest shows it if the test fails
            return made

        yield build


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    # Some system tests give this name to a set of nspawn hosts, which has walls of its own and is no function.
    if not callable(pyfuncitem.funcargs.get("lab")) or isolation.inside():
        return None
    assert isolation.MARK not in os.environ, "the lab's walls did not go up"
    options = ["-q", "-s", "--tb=short", "-p", "no:cacheprovider", "-p", "pytest_asyncio.plugin"]
    scratch = pyfuncitem.funcargs["tmp_path"] / "inside"
    command = isolation.walled([sys.executable, "-m", "pytest", *options, f"--basetemp={scratch}", pyfuncitem.nodeid])
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        command,
        cwd=pyfuncitem.config.rootpath,
        env=environment | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=LONGEST,
    )
    if done.returncode:
        pytest.fail(done.stdout, pytrace=False)
    print(done.stdout)
    return True
