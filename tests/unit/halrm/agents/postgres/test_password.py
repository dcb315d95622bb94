from types import SimpleNamespace

from hacore.config.model import Postgres
from hacore.config.node import NodeConfig, PeersConfig, StoreConfig
from hacore.host.files import DiskFiles
from halrm.agents.postgres.link import Link


def test_a_rotation_of_the_peers_key_leaves_the_replication_password_alone(tmp_path):
    key = tmp_path / "peers.key"
    config = NodeConfig("a", StoreConfig(), peers=PeersConfig("192.0.2.1:7946", str(key)))
    context = SimpleNamespace(host=SimpleNamespace(config=config, files=DiskFiles()))
    password = Link(context, "db@a", Postgres(), None)._derive_password
    key.write_text("a" * 32)
    before = password()
    key.write_text("b" * 32)
    assert password() != before
    (tmp_path / "peers.key.first").write_text("a" * 32)
    assert password() == before != ""


def test_a_file_beside_a_password_file_is_not_read(tmp_path):
    (own := tmp_path / "db").write_text("a" * 32)
    context = SimpleNamespace(host=SimpleNamespace(config=NodeConfig("a", StoreConfig()), files=DiskFiles()))
    password = Link(context, "db@a", Postgres(password_file=str(own)), None)._derive_password
    before = password()
    (tmp_path / "db.first").write_text("b" * 32)
    assert password() == before != ""
