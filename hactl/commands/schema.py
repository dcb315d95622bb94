"""`hactl schema`."""

import re
from typing import Any

import click
import msgspec

from hactl.cli import tree
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.errors import ErrorDocument
from hactl.cli.failure import Exit, Failure, did_you_mean
from hactl.cli.table import COMMANDS

DIALECT = "https://json-schema.org/draft/2020-12/schema"
# Programs generate code from these schemas, so a type keeps the name that it was first published under.
PUBLISHED_NAMES = {
    "FailedSeed": "Finding",
    "HappeningKind": "Kind",
    "PlannedAction": "Action",
    "RuleState": "Standing",
    "RunOutcome": "Outcome",
    "RunProblem": "Problem",
}


@command(output=dict[str, Any])
@click.argument("words", metavar="[COMMAND]", nargs=-1)
def schema(call: Call, words: tuple[str, ...]) -> dict[str, Any]:
    """Print the JSON Schema of cluster.toml, or of what a command prints with --json.

    A command's schema also allows for the document that reports an error. `hactl schema api` prints the
    OpenAPI document of hacrm-api.
    """
    name = " ".join(words)
    if not name:
        from hacore.config.schema.json_schema import config_schema

        document = config_schema()
    elif name == "api":
        from hactl.api.routes import openapi

        document = _as_published(openapi.document())
    elif name in COMMANDS:
        document = output_schema(name)
    else:
        meant = [each for each in COMMANDS if name in each.split()] or COMMANDS
        raise Failure(f"There is no command {name!r}.{did_you_mean(name, meant)}", Exit.USAGE)
    call.out.verbatim(msgspec.json.format(msgspec.json.encode(document)).decode() + "\n")
    return document


def output_schema(name: str) -> dict[str, Any]:
    output = tree.load(name).output
    kinds = [*(output if isinstance(output, tuple) else [output]), ErrorDocument]
    choices, definitions = msgspec.json.schema_components(kinds)
    return _as_published({"$schema": DIALECT, "title": f"hactl {name} --json", "anyOf": choices, "$defs": definitions})


def _as_published(document: dict[str, Any]) -> dict[str, Any]:
    text = re.sub(r"\w+", lambda word: PUBLISHED_NAMES.get(word[0], word[0]), msgspec.json.encode(document).decode())
    return msgspec.json.decode(text, type=dict[str, Any])
