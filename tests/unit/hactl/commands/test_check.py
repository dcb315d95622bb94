import pytest

from tests.unit.hactl.commands.running import conforming, process

TYPO = '[resources.db]\ntype = "process"\ncommand = ["db"]\nmax_restrat = 2\n'


def test_it_reports_the_mistakes_of_all_files_at_once(etc):
    (etc / "cluster.d").mkdir()
    (etc / "cluster.d/db.toml").write_text(TYPO)
    (etc / "node.toml").write_text('nmae = "a"\n[store]\npath = "store.db"\n')
    done = process("check", "--json")
    mistakes = conforming(["check"], done.stdout)["mistakes"]
    assert done.returncode == 2
    assert [(each["file"], each["line"]) for each in mistakes] == [
        (f"{etc}/node.toml", 1),
        (f"{etc}/cluster.d/db.toml", 4),
    ]
    assert "max_restart" in mistakes[1]["fix"]


@pytest.mark.parametrize("name", [".", "cluster.toml", "cluster.d/db.toml"])
def test_a_part_of_a_config_stands_for_the_whole(etc, name):
    (etc / "cluster.d").mkdir()
    (etc / "cluster.d/db.toml").write_text('[resources.db]\ntype = "process"\ncommand = ["db"]\nafter = ["web"]\n')
    done = process("check", name, "--json", cwd=etc)
    assert (done.returncode, conforming(["check"], done.stdout)["resources"]) == (0, 2)
    assert not (etc / "store.db").exists()


def test_standard_input_is_checked_alone():
    done = process("check", "-", input=TYPO)
    assert done.returncode == 2 and ":4: resources.db.max_restrat" in done.stderr


@pytest.mark.parametrize("name", ["none.toml", "cluster.toml", "node.toml", "."])
def test_nothing_to_check_is_not_valid(tmp_path, name):
    assert process("check", name, cwd=tmp_path).returncode == 2
