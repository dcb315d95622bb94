from pathlib import Path

import pytest

from hactl.sim.random.batch import try_seed
from hactl.sim.runner import run_scenario
from hactl.sim.scenario.reader import read_scenario

FILES = sorted(Path(__file__).parent.rglob("*.toml"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_scenario(path):
    assert run_scenario(read_scenario(str(path))).outcome.problems == []


ONCE_FAILED = [
    400446,
    401918,
    402074,
    600795,
    601147,
    601868,
    801261,
    801759,
    803958,
    809934,
    811626,
    813450,
    814330,
    820417,
]


@pytest.mark.parametrize("seed", [*range(60), *ONCE_FAILED])
def test_random_history(seed):
    finding = try_seed(seed)
    assert finding is None, f"see: hactl sim --random 1 --seed {seed}\n{finding.problems}"
