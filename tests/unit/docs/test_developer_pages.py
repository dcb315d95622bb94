"""The pages for developers agree with the code."""

import re
from pathlib import Path

import pytest

from hacrm.decide.resource.phase import ResourcePhase
from hactl.sim.runner import run_scenario
from hactl.sim.scenario.reader import parse_scenario

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_every_path_exists(page):
    paths = re.findall(r"`((?:hacore|hacrm|halrm|hactl|tests)/[\w/]*(?:\.py)?)`", (ROOT / page).read_text())
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_life_cycle_shows_every_phase():
    words = set(re.findall(r"\w+", (ROOT / "docs/architecture.md").read_text()))
    assert set(ResourcePhase.__members__) <= words


def test_the_example_scenario_passes():
    (text,) = re.findall(r"```toml\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text(), re.DOTALL)
    assert run_scenario(parse_scenario("example.toml", text)).outcome.problems == []
