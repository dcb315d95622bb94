import pytest

from hacore.config.reader import parse
from tests.unit.hacore.config.configs import only_mistake

FILES = '[resources.files]\ntype = "ocf"\nagent = "heartbeat:Filesystem"\nparams.OCF_CHECK_LEVEL = '


@pytest.mark.parametrize("level", ["10", '"10"'])
def test_a_check_level_is_for_nodes_that_all_know_it(level):
    checked = parse({"cluster.toml": FILES + level})
    assert checked.config.resources["files"].run.params == {"OCF_CHECK_LEVEL": "10"}
    assert (checked.warnings, checked.needs[4]) == ((), "resources.files.params.OCF_CHECK_LEVEL")


@pytest.mark.parametrize("level", ['"deep"', '""', "-1", "1.5", "true"])
def test_a_check_level_is_a_whole_number(level):
    mistake = only_mistake(FILES + level)
    assert (mistake.line, mistake.key) == (4, "resources.files.params.OCF_CHECK_LEVEL")
