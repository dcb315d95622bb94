import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs/safety.md").read_text()


def exists(name):
    file, _, test = name.partition("::")
    paths = (ROOT / "tests").glob(file if "/" in file else f"scenarios/**/{file}")
    return any(not test or f"def {test}(" in path.read_text() for path in paths)


def named_in(text):
    return re.findall(r"`([\w/-]+\.(?:toml|py)(?:::\w+)?)`", text)


def test_every_test_that_the_page_names_exists():
    assert [name for name in named_in(PAGE) if not exists(name)] == []


def test_every_clause_names_a_test():
    clauses = re.findall(r"^\| (?!Clause \|).*", PAGE, re.MULTILINE)
    assert clauses
    assert [clause for clause in clauses if not named_in(clause)] == []
