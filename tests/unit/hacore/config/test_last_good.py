import pytest

from hacore.config.last_good import LastGood
from hacore.config.mistakes import InvalidConfig
from hacore.host.files import DiskFiles

GOOD = """name = "a"
cluster = "one"
run_dir = "run"
state_dir = "state"
max_workers = 1
[store]
endpoints = ["https://a:2379", "https://b:2379"]
"""


@pytest.fixture
def file(tmp_path):
    file = tmp_path / "node.toml"
    file.write_text(GOOD)
    copies(file).remember(copies(file).choose().config)
    return file


def copies(file, boot="first"):
    return LastGood(DiskFiles(), str(file), "halrm", boot)


def own_something(file):
    DiskFiles().write(str(file.parent / "run/halrm/charges/web.json"), b"")


def test_a_typo_is_survived_in_any_boot_and_a_missing_file_only_in_this_one(file):
    good = copies(file).choose().config
    file.write_text(GOOD.replace("run_dir", "run_dri"))
    for boot in ("first", "second"):
        config, (complaint,) = copies(file, boot).choose()
        assert config == good
        assert "node.toml:3: run_dri" in complaint
    file.unlink()
    assert copies(file).choose().config == good
    with pytest.raises(InvalidConfig):
        copies(file, "second").choose()


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ('"a"', '"b"', "name"),
        ('"one"', '"two"', "cluster"),
        ('"run"', '"run2"', "run_dir"),
        ('"state"', '"state2"', "state_dir"),
        (":2379", ":2397", "store.endpoints"),
        ('endpoints = ["https://a:2379", "https://b:2379"]', 'path = "store.db"', "store.path"),
        ("[store]", '[store]\nca = "absent.pem"', "store.ca"),
    ],
)
def test_a_change_of_identity_waits_until_nothing_runs(file, old, new, key):
    good = copies(file).choose().config
    file.write_text(GOOD.replace(old, new))
    assert copies(file).choose().config != good
    own_something(file)
    config, (complaint,) = copies(file).choose()
    assert config == good
    assert f"node.toml: {key}" in complaint


def test_other_changes_hold_at_once(file):
    own_something(file)
    file.write_text(GOOD.replace("= 1", "= 2").replace("//b:", "//c:"))
    config, complaints = copies(file).choose()
    assert (config.max_workers, config.store.endpoints[1], complaints) == (2, "https://c:2379", ())


def test_the_copies_are_private_and_a_damaged_one_is_none(file):
    found = list(file.parent.rglob("node.toml.halrm"))
    assert [copy.stat().st_mode & 0o777 for copy in found] == [0o600, 0o600]
    for copy in found:
        copy.write_text("{")
    file.write_text("[")
    with pytest.raises(InvalidConfig):
        copies(file).choose()
