"""Ways to run a command line. Every JSON document is held to the command's schema."""

import io
import json
import subprocess
import sys
from functools import cache

import jsonschema

from hactl import invoke
from hactl.cli.table import COMMANDS
from hactl.commands.schema import output_schema

HACTL = [sys.executable, "-m", "hactl.main"]


@cache
def _validator(name):
    return jsonschema.Draft202012Validator(output_schema(name))


def conforming(argv, text):
    document = json.loads(text)
    name = next((name for name in COMMANDS if list(argv[: len(name.split())]) == name.split()), "status")
    _validator(name).validate(document)
    return document


async def run(host, *argv):
    out = io.StringIO()
    return await invoke.run(argv, host, out), out.getvalue()


async def run_json(host, *argv):
    status, text = await run(host, *argv, "--json")
    return status, conforming(argv, text)


def process(*argv, **options):
    done = subprocess.run([*HACTL, *argv], capture_output=True, text=True, timeout=120, **options)
    assert "Traceback" not in done.stderr and "a bug in hactl" not in done.stdout + done.stderr
    return done
