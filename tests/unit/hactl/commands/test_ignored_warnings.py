"""A command that disturbs what a running, ignored resource requires says so, and then does as asked."""

import pytest

from tests.unit.hactl.commands.keyboard import GUEST, PAIR, PINNED

CHAIN = PAIR.replace('["db"]\n\n', '["db"]\nrequires = ["guest"]\n\n') + GUEST
GROUP = """
[groups.api]
instances = 1
min = 0
[groups.api.members.fs]
type = "process"
command = ["fs", "{{index}}"]
[groups.api.members.app]
type = "process"
command = ["app", "{{index}}"]
requires = ["fs"]
"""
LINES = ["stop db", "restart db", "move db a", "node maintenance c on", "node remove c", "cluster stop"]


def about_web(outcome):
    return [each for each in outcome["warnings"] if each.startswith("web is ignored")]


@pytest.fixture
def at(cluster):
    keyboard = cluster(running='db = "c", web = "b"')
    keyboard.json("ignore web")
    return keyboard


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize("option", ["", " --no-wait"])
def test_a_command_warns_and_goes_on(at, line, option):
    [warning] = about_web(at.json(line + option))
    at.wait(20)
    assert "db, which it requires" in warning and "stop db c" in at.events and at.running["web"] == "b"


@pytest.mark.parametrize("line", ["stop db web", "move db c", "node maintenance a on", "start db", "ignore db"])
def test_a_command_that_pulls_nothing_away_does_not_warn(at, line):
    assert about_web(at.json(line)) == []


def test_one_that_does_not_run_needs_nothing(at):
    at.do("by-hand stop web", wait=30)
    assert about_web(at.json("stop db")) == []


def test_a_requirement_of_a_requirement_counts(cluster):
    at = cluster(CHAIN, 'db = "c", web = "b", guest = "a"')
    at.json("ignore web")
    status, text = at.text("stop guest")
    assert status == 0 and "warning: web is ignored and may be running, but this stops guest" in text


@pytest.mark.parametrize(
    "config",
    [
        PAIR.replace('["db"]\n\n', '["db", "-v"]\n\n'),
        PAIR.replace('["db"]\n\n', '["db"]\nstate = "stopped"\n\n'),
        '[resources.web]\ntype = "process"\ncommand = ["web"]\n',
    ],
)
@pytest.mark.parametrize("option", ["", " --no-wait"])
def test_apply_warns(at, config, option):
    at.edit(config)
    assert len(about_web(at.json(f"apply --force{option}"))) == 1
    at.wait(20)
    assert "stop db c" in at.events


def test_a_new_rule_warns_if_and_only_if_it_moves_the_requirement(at):
    at.edit(PAIR + PINNED.replace('"c"', '"a"'))
    assert bool(about_web(at.json("apply"))) == (at.running["db"] != "c")


def test_a_harmless_edit_does_not_warn(at):
    at.edit(PAIR.replace('["db"]\n\n', '["db"]\nmax_restart = 3\n\n') + GUEST)
    assert about_web(at.json("apply")) == []


def test_an_edit_that_also_begins_the_ignoring_warns(cluster):
    at = cluster()
    at.edit(PAIR.replace('["db"]\n\n', '["db", "-v"]\n\n') + 'state = "ignored"\n')
    assert len(about_web(at.json("apply"))) == 1


def test_scale_warns(cluster):
    at = cluster(GROUP, "")
    at.json("ignore api/0/app")
    [warning] = at.json("scale api 0")["warnings"]
    assert "api/0/app is ignored" in warning and "api/0/fs" in warning
