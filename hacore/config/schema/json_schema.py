"""The JSON Schemas of the config files."""

from typing import Any

from hacore.config.schema import cluster, node

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def config_schema() -> dict[str, Any]:
    """Returns the schema of cluster.toml. It describes each table alone: only `hactl check` finds contradictions."""
    return {"$schema": _DIALECT, "title": "hacrm cluster.toml", **cluster.FILE.schema()}


def node_schema() -> dict[str, Any]:
    return {"$schema": _DIALECT, "title": "hacrm node.toml", **node.FILE.schema()}
