import re

import pytest

from hacore.cluster.status import status_of
from hactl.commands.doctor.grace import grace
from tests.unit.hacore.config.configs import process
from tests.unit.hactl.commands.states import healthy

MOUNT = '[resources.data]\ntype = "ocf"\nagent = "heartbeat:Filesystem"\n'
DATABASE = process("db", 'requires = ["data"]')


def remarks(text, stop_grace="2s"):
    state = healthy(f'[cluster]\nstop_grace = "{stop_grace}"\n{text}')
    return list(grace(state, status_of(state)))


@pytest.mark.parametrize(
    ("text", "said"),
    [(MOUNT + DATABASE, "data may get only 900ms"), (process("app", "force = false"), "app may get only 1.8s")],
)
def test_too_short_a_grace_is_warned_of_and_the_fix_is_enough(text, said):
    [warning] = remarks(text)
    assert warning.severity == "warning"
    assert said in warning.text
    [after] = remarks(text, re.search(r"stop_grace to (\w+)", warning.fix)[1])
    assert after.severity == "ok"


def test_what_is_quick_or_can_be_forced_is_no_concern():
    assert [remark.severity for remark in remarks(f'{MOUNT}stop_timeout = "1s"\n{DATABASE}', "3s")] == ["ok"]
    assert remarks(process("db")) == []


@pytest.mark.parametrize(("agent", "severity"), [("Filesystem", "ok"), ("IPaddr2", "ok"), ("docker", "warning")])
def test_the_defaults_are_enough_for_a_quick_agent_by_itself(agent, severity):
    assert [remark.severity for remark in remarks(MOUNT.replace("Filesystem", agent))] == [severity]
