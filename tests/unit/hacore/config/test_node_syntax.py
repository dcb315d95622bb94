"""node.toml must also be readable by halrm-watchdog, which has only the standard library's parser."""

import tomllib

import pytest

from hacore.config.mistakes import InvalidConfig
from hacore.config.node_reader import parse_node


@pytest.mark.parametrize(
    "text",
    [
        'store = { path = "a", }',
        'store = {\npath = "a"\n}',
        '[store]\npath = "\\x61"',
        'state_dir = "\\e"\n[store]\npath = "a"',
        '[store]\npath = "\\u0061"',
        '[store]\npath = "a"',
    ],
)
def test_a_file_is_accepted_only_if_the_standard_library_reads_it(text):
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        with pytest.raises(InvalidConfig):
            parse_node("/etc/node.toml", text, "a")
    else:
        assert parse_node("/etc/node.toml", text, "a").store.path == "/etc/a"
