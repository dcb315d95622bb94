from pathlib import Path

import pytest

from hactl.cli.failure import Failure
from hactl.setup import units, watchdog


def with_watchdogs(root, *identities):
    (root / "dev").mkdir()
    for number, identity in enumerate(identities):
        (root / "dev/watchdog").touch()
        (root / f"dev/watchdog{number}").touch()
        (root / f"sys/class/watchdog/watchdog{number}").mkdir(parents=True)
        (root / f"sys/class/watchdog/watchdog{number}/identity").write_text(f"{identity}\n")
    return root


def test_a_hardware_watchdog_is_found(tmp_path):
    root = with_watchdogs(tmp_path, "iTCO_wdt", "IPMI")
    assert watchdog.choose(None, False, None, root)[1:] == ("/dev/watchdog (iTCO_wdt)", False, "")
    assert watchdog.choose("/dev/watchdog1", False, None, root).description == "/dev/watchdog1 (IPMI)"
    with pytest.raises(Failure, match="has a hardware watchdog"):
        watchdog.choose(None, True, None, root)


def test_ipmi_watchdog_is_found_by_its_module_and_must_reset(tmp_path):
    (with_watchdogs(tmp_path) / "dev/watchdog").touch()
    action = tmp_path / "sys/module/ipmi_watchdog/parameters/action"
    action.parent.mkdir(parents=True)
    action.write_text("reset\n")
    assert watchdog.choose(None, False, None, tmp_path).description == "/dev/watchdog (IPMI)"
    with pytest.raises(Failure, match="has a hardware watchdog"):
        watchdog.choose(None, True, None, tmp_path)
    action.write_text("none\n")
    with pytest.raises(Failure, match="action=none"):
        watchdog.choose(None, False, None, tmp_path)


@pytest.mark.parametrize("asked", [True, False])
def test_softdog_is_loaded_at_every_boot_even_if_it_was_loaded_by_hand(tmp_path, asked):
    choice = watchdog.choose(None, asked, None, with_watchdogs(tmp_path, watchdog.SOFTDOG))
    assert choice.softdog
    assert "panic" in choice.warning


@pytest.mark.parametrize(
    ("device", "softdog", "command", "complaint"),
    [
        (None, False, None, "add --softdog"),
        ("watchdog", False, None, "full path"),
        ("/dev", False, None, "not a watchdog"),
        (None, False, "", "does not start with a program"),
        (None, False, "true 'open", "cannot be split"),
        (None, True, "true", "only one of"),
    ],
)
def test_there_is_no_silent_fall_back(tmp_path, device, softdog, command, complaint):
    with pytest.raises(Failure, match=complaint):
        watchdog.choose(device, softdog, command, with_watchdogs(tmp_path))


def test_a_reset_command_is_split_as_by_a_shell():
    assert watchdog.choose(None, False, "/bin/sh -c 'a $b'").config.reset_command == ("/bin/sh", "-c", "a $b")


def test_units_run_the_programs_of_this_installation(tmp_path):
    placed = units.place(tmp_path)
    assert {path.name for path in placed} == {path.name for path in units.SOURCE.iterdir()}
    start = next(line for line in (tmp_path / "halrm.service").read_text().splitlines() if "ExecStart" in line)
    assert "halrm.main" in Path(start.removeprefix("ExecStart=").strip('"')).read_text()
    assert units.place(tmp_path) == placed


def test_somebody_elses_unit_is_kept(tmp_path):
    (tmp_path / "halrm.service").write_text("[Unit]\n")
    with pytest.raises(Failure, match="nothing was changed"):
        units.place(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["[Unit]\n"]


def test_a_path_stays_one_word_or_is_refused():
    assert units.relocate("ExecReload=+/usr/bin/hactl apply", Path("/a b")) == 'ExecReload="+/a b/hactl" apply'
    with pytest.raises(Failure, match="plainer path"):
        units.relocate("", Path("/100%"))
