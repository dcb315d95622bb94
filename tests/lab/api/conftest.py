import pytest

from tests.unit.hactl.api.served import served


@pytest.fixture(scope="module")
def running():
    """Nothing here waits for a failover, so the nodes get the time that a loaded machine needs."""
    with served() as (cluster, api, tokens):
        config = api.ask(tokens["admin"], "GET", "/v1/config").json
        config["files"]["cluster.toml"] = config["files"]["cluster.toml"].replace('"2s"', '"15s"')
        assert api.ask(tokens["admin"], "PUT", "/v1/config", config).status == 200
        yield cluster, api, tokens
