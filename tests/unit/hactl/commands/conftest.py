import pytest

from hacore.config.node_reader import load_node
from hacore.host.real import open_host
from tests.unit.hactl.commands.keyboard import cluster  # noqa: F401


@pytest.fixture
def etc(tmp_path, monkeypatch):
    """The config folder of a host whose store is SQLite, and on which no daemon runs."""
    folder = tmp_path / "etc"
    folder.mkdir()
    (folder / "node.toml").write_text('name = "a"\nstate_dir = "state"\nrun_dir = "run"\n[store]\npath = "store.db"\n')
    (folder / "cluster.toml").write_text('[resources.web]\ntype = "process"\ncommand = ["/bin/sleep", "1000"]\n')
    monkeypatch.setenv("HACRM_CONFIG", str(folder / "node.toml"))
    return folder


@pytest.fixture
async def host(etc):
    async with open_host(load_node(None), "hactl") as opened:
        yield opened
