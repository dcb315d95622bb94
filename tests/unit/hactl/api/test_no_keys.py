"""When `hactl` turns to the local socket."""

from io import StringIO

import pytest

from hacore.config import node_reader
from hacore.config.mistakes import InvalidConfig
from hactl.cli.call import Call, NoKeys
from hactl.cli.output import Output


@pytest.mark.parametrize(("path", "error"), [(node_reader.DEFAULT_PATH, NoKeys), ("/other/node.toml", InvalidConfig)])
async def test_a_node_toml_that_is_not_readable_leads_to_the_usual_socket_only_if_it_is_the_usual_one(
    monkeypatch, path, error
):
    def forbidden(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(node_reader, "open", forbidden, raising=False)
    with pytest.raises(error):
        await Call(Output(StringIO(), StringIO()), path).host()
