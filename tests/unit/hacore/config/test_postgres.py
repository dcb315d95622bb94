import pytest

from hacore.config.model import Postgres, Primary, Sync
from hacore.config.reader import parse
from tests.unit.hacore.config.configs import config_of, only_mistake

HEAD = '[resources.db]\ntype = "postgres"\n'
DB = HEAD + 'cluster = "15/main"\n'
REFUSED = [
    (HEAD, "resources.db", 'add cluster = "15/main"'),
    (HEAD + 'data_dir = "/srv/db"', "resources.db", "both data_dir and bin_dir"),
    (DB + 'data_dir = "/srv/db"', "resources.db.data_dir", "remove this key"),
    (HEAD + 'cluster = "main"', "resources.db.cluster", "pg_lsclusters"),
    (HEAD + 'cluster = "15/../../x"', "resources.db.cluster", "VERSION/NAME"),
    (HEAD + 'cluster = "13/main"', "resources.db.cluster", "too old"),
    (HEAD + 'data_dir = "/"\nbin_dir = "/b"', "resources.db.data_dir", "root folder"),
    (DB + "sync = true", "resources.db.sync", '"strict"'),
    (DB + 'clients = ["0.0.0.0/0 trust"]', "resources.db.clients[0]", "not a network"),
    (DB + "primary = true", "resources.db.primary", "has its primary role already"),
    (DB + DB.replace(".db]", ".other]"), "resources.other.cluster", "also belongs to db"),
]


@pytest.mark.parametrize(("text", "key", "words"), REFUSED)
def test_a_mistake_names_its_key_and_the_fix(text, key, words):
    said = str(only_mistake(text))
    assert f"{key}:" in said and words in said


def test_three_lines_give_a_synchronous_replica_on_every_node_and_a_role_that_others_can_name():
    text = DB + '[resources.vip]\ntype = "ip"\naddress = "192.0.2.1/24"\nbeside = ["db/primary"]\n'
    db = config_of(text).resources["db"]
    assert (db.run, db.primary, db.replicas, db.exclusive) == (Postgres("15/main"), Primary(sync=Sync.ON), "all", False)
    assert parse({"cluster.toml": text}).warnings == ()


def test_sync_and_max_lag_are_policy_and_so_restart_nothing():
    db = config_of(DB + 'sync = "off"\nmax_lag = "8MiB"\n').resources["db"]
    assert (db.run, db.primary) == (Postgres("15/main"), Primary(sync=Sync.OFF, max_lag=8 * 2**20))
