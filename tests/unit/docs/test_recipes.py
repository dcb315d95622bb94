"""The recipes are valid, and a system test follows each. That test takes minutes, so it is not in CI."""

import re
from pathlib import Path

import pytest

from tests.unit.hacore.config.configs import config_of, warnings_of

ROOT = Path(__file__).parents[3]
NODES = ["node1", "node2", "node3"]
README = (ROOT / "README.md").read_text()
SECTIONS = dict(part.split("\n", 1) for part in (ROOT / "docs/recipes.md").read_text().split("\n## ")[1:])
RECIPES = [heading for heading in SECTIONS if heading != "Pull the plug"]


def config_in(text):
    (config,) = re.findall(r"(?s)/etc/hacrm/cluster.toml <<'END'\n(.*?)END\n", text)
    return config


@pytest.mark.parametrize("heading", RECIPES)
def test_a_recipe_is_valid_by_itself(heading):
    config = config_in(SECTIONS[heading])
    assert config_of(config).resources
    assert warnings_of(config, NODES) == []


def test_the_recipes_fit_in_one_cluster():
    assert warnings_of("".join(config_in(SECTIONS[heading]) for heading in RECIPES), NODES) == []


def test_the_system_test_follows_every_section():
    followed = re.findall(r'follow_recipe\(cluster, "(.+)"\)', (ROOT / "tests/system/test_recipes.py").read_text())
    assert followed == list(SECTIONS)


@pytest.mark.parametrize("heading", SECTIONS)
def test_every_block_says_where_it_runs(heading):
    firsts = re.findall(r"```sh\n(.*)", SECTIONS[heading])
    assert firsts
    assert set(firsts) <= {"# On node1", "# On every host"}


def test_the_readmes_first_cluster_is_the_first_recipe():
    assert config_in(README) == config_in(SECTIONS["A service and an address"])


def test_the_readmes_first_example_is_valid():
    (example,) = re.findall(r"(?s)```toml\n(.*?)```", README)
    assert warnings_of(example, NODES) == []


def test_the_readme_leads_to_every_page():
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in README] == []
