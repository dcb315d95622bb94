import pytest

from hacore.config.model import Postgres
from halrm.agents.postgres.helper.files import Files
from halrm.agents.postgres.helper.settings import LIST, Settings, list_of
from halrm.agents.postgres.helper.sql import slot_of
from halrm.agents.postgres.layout import Layout
from halrm.agents.postgres.messages import Setup

THEIRS = {
    "postgresql.conf": b"# caf\xe9\r\nport = 5432\n\n\nmax_connections = 7",
    "pg_hba.conf": b"local all postgres peer\n",
    "start.conf": b"# auto: start it at boot\nauto\n",
}


@pytest.fixture
def settings(tmp_path):
    for folder in ("etc", "data"):
        (tmp_path / folder).mkdir()
    for name, text in THEIRS.items():
        (tmp_path / "etc" / name).write_bytes(text)
        (tmp_path / "etc" / name).chmod(0o640)
    layout = Layout(str(tmp_path / "data"), str(tmp_path / "etc"), str(tmp_path / "etc/pg_hba.conf"), "", "", None)
    return Settings(Setup(Postgres(clients=("192.0.2.0/24",)), layout, "node1", "secret"), Files(layout))


def test_every_line_of_the_users_stays_as_it_is_however_often_it_writes(settings, tmp_path):
    for admits in (True, False, True):
        settings.write({}, admits_standbys=admits)
    for name in ("postgresql.conf", "pg_hba.conf"):
        lines = (tmp_path / "etc" / name).read_bytes().split(b"\n")[:-1]
        assert [line for line in lines if b"hacrm" not in line] == THEIRS[name].removesuffix(b"\n").split(b"\n")
        assert (
            b"hacrm" in lines[0] and b"hacrm" in lines[-1] and len(set(lines) - {b""}) == len(list(filter(None, lines)))
        )
        assert (tmp_path / "etc" / name).stat().st_mode & 0o777 == 0o640
    assert (tmp_path / "etc/start.conf").read_text() == "# auto: start it at boot\nmanual\n"


def test_a_value_is_kept_until_it_is_changed_and_stays_one_value(settings, tmp_path):
    settings.write({"primary_conninfo": r"passfile='/a b\'c'", LIST: list_of(["a-1", "b"])}, admits_standbys=False)
    before = (tmp_path / "etc/hacrm.conf").read_text()
    settings.write({}, admits_standbys=True)
    assert (tmp_path / "etc/hacrm.conf").read_text() == before
    assert r"primary_conninfo = 'passfile=''/a b\\''c'''" in before and 'ANY 1 ("a-1", "b")' in before


def test_alter_system_cannot_override_the_list(settings, tmp_path):
    altered = tmp_path / "data/postgresql.auto.conf"
    altered.write_text(f"work_mem = '1GB'\n{LIST} = ''\nhot_standby_feedback = 'on'\n")
    settings.write({LIST: settings.waiting_list}, admits_standbys=True)
    assert altered.read_text() == "work_mem = '1GB'\nhot_standby_feedback = 'on'\n"


def test_nodes_whose_names_look_alike_get_slots_of_their_own():
    slots = [slot_of(node) for node in ("db_1", "db-1", "db.1", "DB_1", "x" * 60, "x" * 61)]
    assert slots[0] == "hacrm_db_1" and len(set(slots)) == 6 and max(map(len, slots)) <= 63
