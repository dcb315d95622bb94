"""The OpenAPI document, made from the routes and their types."""

import re
from typing import Any

import msgspec

from hacore import __version__
from hactl.api.contract.documents import ChangeStatus
from hactl.api.http.replies import EVENT_STREAM, JSON
from hactl.api.http.requests import LONGEST_KEY
from hactl.api.routes.route import Route
from hactl.api.routes.table import ROUTES
from hactl.cli.errors import ErrorDocument

Schema = dict[str, Any]

REFUSALS = {
    400: "The request cannot be read.",
    401: "The token is missing, unknown, revoked or expired.",
    403: "The role may not do this, or another site's page is asking.",
    404: "There is nothing of that name.",
    408: "The body came too slowly.",
    409: "The cluster refuses this, or it has failed.",
    413: "The body is too large.",
    422: "The config is invalid, or the Idempotency-Key was used for another change.",
    429: "One of your limits is reached.",
    503: "The store cannot be reached, or the service is at a limit.",
}
_WITH_A_BODY = (408, 413, 422)
_OF_A_CHANGE = (409, 422, 503)
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat with the same key, at any host, gets the first request's change and makes no other.",
    "schema": {"type": "string", "minLength": 1, "maxLength": LONGEST_KEY, "pattern": "^[!-~]+$"},
}


def document() -> Schema:
    kinds = list(dict.fromkeys([ErrorDocument, *filter(None, (k for each in ROUTES for k in (each.reply, each.body)))]))
    references, schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    reference_to = dict(zip(kinds, references, strict=True))
    paths: Schema = {}
    for route in ROUTES:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, reference_to)
    return {
        "openapi": "3.1.0",
        "info": {"title": "hacrm-api", "version": __version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": {str(status): _reply(text, reference_to[ErrorDocument]) for status, text in REFUSALS.items()},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, reference_to: dict[type, Schema]) -> Schema:
    operation = {
        "operationId": "_".join([route.method.lower(), *re.findall(r"[a-z]+", route.path.removeprefix("/v1"))]),
        "summary": route.summary,
        "description": f"It needs the role {route.role}.",
        "x-role": route.role,
        "parameters": _parameters(route),
        "responses": _responses(route, reference_to),
    }
    if route.body:
        required = any(field.required for field in msgspec.structs.fields(route.body))
        operation["requestBody"] = {"required": required, "content": {JSON: {"schema": reference_to[route.body]}}}
    return operation


def _parameters(route: Route) -> list[Schema]:
    (query,) = msgspec.json.schema_components([route.query])[1].values()
    gaps = re.findall(r"{(\w+)}", route.path)
    return [
        *(
            {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
            for name in gaps
        ),
        *(
            {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
            for name, schema in query["properties"].items()
        ),
        *[_KEY] * route.changes,
    ]


def _responses(route: Route, reference_to: dict[type, Schema]) -> Schema:
    responses: Schema = {"200": _reply("Done.", reference_to[route.reply])}
    if route.streams:
        data = {"type": "string", "contentMediaType": JSON, "contentSchema": reference_to[route.reply]}
        media = {"schema": {"type": "object", "properties": {"data": data}, "required": ["data"]}}
        description = f"Server-sent events. The data of each is a {route.reply.__name__}."
        responses["200"] = {"description": description, "content": {EVENT_STREAM: media}}
    if route.changes:
        responses["202"] = _reply("The change is still under way.", reference_to[ChangeStatus])
    for status, description in REFUSALS.items():
        if route.changes and status in _OF_A_CHANGE:
            responses[str(status)] = _reply(
                description, {"anyOf": [reference_to[ErrorDocument], reference_to[ChangeStatus]]}
            )
        elif route.body or status not in _WITH_A_BODY:
            responses[str(status)] = {"$ref": f"#/components/responses/{status}"}
    return responses


def _reply(description: str, schema: Schema) -> Schema:
    return {"description": description, "content": {JSON: {"schema": schema}}}
