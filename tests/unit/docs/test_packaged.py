"""The manual and the man pages, as the Debian package lays them out."""

import gzip
import importlib
import re
from pathlib import Path

import pytest

from hacore.config.schema.json_schema import config_schema, node_schema

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    root = tmp_path_factory.mktemp("package")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "packaging")
        importlib.import_module("build_deb").add_documents(root)
    return root / "usr/share"


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def man_page(path):
    return gzip.decompress(path.read_bytes()).decode().replace(r"\&", "").replace(r"\fB", "").replace(r"\-", "-")


def test_every_link_leads_to_a_file_and_a_heading_in_the_package(share):
    links = [
        (page, link)
        for page in share.rglob("*.md")
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    ]
    assert len(links) > 100
    broken = []
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = (page.parent / name).resolve() if name else page
        if not (target.exists() and target.is_relative_to(share)) or (anchor and anchor not in anchors(target)):
            broken.append(f"{page.name}: {link}")
    assert broken == []


def test_every_man_page_that_is_named_exists(share):
    pages = {path.name.removesuffix(".gz"): man_page(path) for path in share.glob("man/*/*")}
    named = {".".join(each) for text in pages.values() for each in re.findall(r"(?m)^\.BR (ha\S+) \((\d)\)", text)}
    assert named == set(pages)


def keys_in(schema):
    if isinstance(schema, dict):
        yield from ((name, key["description"]) for name, key in schema.get("properties", {}).items())
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from keys_in(part)


@pytest.mark.parametrize(("name", "schema"), [("cluster", config_schema), ("node", node_schema)])
def test_a_config_files_man_page_describes_every_key(share, name, schema):
    text = man_page(share / f"man/man5/hacrm-{name}.toml.5.gz").replace(r"\(aq", "'").replace(r"\(ga", "`")
    keys = set(keys_in(schema()))
    assert len(keys) > 20
    shown = r"\b{}(\\fR .*|(\.NAME)?\])\n{}\n"
    assert [key for key in keys if not re.search(shown.format(*map(re.escape, key)), text)] == []
