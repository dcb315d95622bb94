"""Advice from an agent's meta-data on how much time to give it."""

import pytest

from hacore.config.model import Check, Ocf, Primary
from halrm.agents.validate import validate_all
from tests.lab.agent import resource

AGENT = """#!/bin/sh
echo '<resource-agent><actions>
    <action name="start" timeout="90"/> <action name="promote" timeout="2min"/>
    <action name="stop" timeout="60s"/> <action name="demote" timeout="70500ms"/>
    <action name="monitor" timeout="30s"/> <action name="monitor" depth="10" timeout="1h"/>
    <action name="monitor" timeout="soon"/> <action name="stop" timeout="9 years"/> <action name="stop"/>
    <action name="notify" timeout="9h"/>
</actions></resource-agent>'
"""
SLOW = Ocf("test:Slow")


@pytest.fixture(autouse=True)
def script(tmp_path, monkeypatch):
    monkeypatch.setenv("OCF_ROOT", str(tmp_path))
    path = tmp_path / "resource.d/test/Slow"
    path.parent.mkdir(parents=True)
    path.write_text(AGENT)
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("given", "lines"),
    [
        (resource(SLOW), 'start_timeout = "90s" and check.timeout = "30s"'),
        (
            resource(SLOW, replicas=2, primary=Primary()),
            'start_timeout = "2m", stop_timeout = "71s" and check.timeout = "30s"',
        ),
        (resource(Ocf("test:Slow", {"OCF_CHECK_LEVEL": "10"}), start_timeout=5), 'check.timeout = "1h"'),
        (resource(SLOW, check=Check(tcp="127.0.0.1:80")), 'start_timeout = "90s"'),
        (resource(SLOW, start_timeout=61, check=Check(timeout=5)), None),
    ],
)
async def test_one_remark_names_the_times_that_were_left_too_short(given, lines):
    remarks = [(each.fix, each.advice, each.error) for each in await validate_all([given])]
    assert remarks == ([(f"write {lines}", True, False)] if lines else [])
