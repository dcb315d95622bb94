from contextlib import ExitStack

import pytest

from tests.lab.broker import Broker, free_port
from tests.unit.hacrm.monitoring.manager import Manager, resources


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def broker(tmp_path, stack):
    return stack.enter_context(Broker(tmp_path, "127.0.0.1", free_port()))


@pytest.fixture
def manager(tmp_path, stack):
    def start(node_toml="", name="a", config=None):
        made = Manager(tmp_path, name, node_toml, config or resources("web", "db"))
        stack.callback(made.stop)
        return made

    return start
