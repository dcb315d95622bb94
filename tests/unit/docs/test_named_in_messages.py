"""The pages and headings that messages, comments and man pages send a reader to exist."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
FOLDERS = ["hacore", "hacrm", "halrm", "hactl", "etc", "packaging", "systemd"]
TEXTS = [
    path.read_text(errors="replace")
    for folder in FOLDERS
    for path in (ROOT / folder).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
]


def test_every_page_exists():
    named = {name for text in TEXTS for name in re.findall(r"\b[a-z][a-z-]*\.md\b", text)}
    assert "recovery.md" in named
    assert [name for name in named if not (ROOT / "docs" / name).exists()] == []


def test_every_heading_exists():
    quoted = r'"([^"]+)" in the manual\\?\'s (?:page )?([a-z-]+\.md)'
    named = {(" ".join(heading.split()), page) for text in TEXTS for heading, page in re.findall(quoted, text)}
    assert ("Leaving a cluster", "install.md") in named
    assert [each for each in named if f"# {each[0]}\n" not in (ROOT / "docs" / each[1]).read_text()] == []
