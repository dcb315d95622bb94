"""`hactl check`."""

import os
from collections.abc import Iterable

import click
from msgspec import Struct
from msgspec.structs import replace

from hacore.config.mistakes import InvalidConfig, Mistake
from hacore.config.node_reader import load_node, node_path
from hacore.config.reader import FOLDER, MAIN, Checked, parse, read_files
from hacore.config.syntax.document import MAX_BYTES, decode_text, too_large
from hacore.host.files import DiskFiles
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.errors import ConfigMistake
from hactl.cli.output import Styled, Tone
from hactl.commands.words import counted

NODE_FILE = "node.toml"


class Valid(Struct):
    """A config with mistakes gives the error document instead."""

    ok: bool
    files: list[str]
    resources: int
    rules: int
    groups: int
    warnings: list[ConfigMistake]


@command(output=Valid, simulated=False)
@click.argument("file", required=False, type=click.Path(readable=False, allow_dash=True))
def check(call: Call, file: str | None) -> Valid:
    """Validate a config without the cluster, and report every mistake with its file, line, key and fix.

    With no FILE, it checks this host's node.toml, cluster.toml and cluster.d. A folder, a cluster.toml or a file in
    cluster.d stands for that whole config. Any other file is checked alone; - is standard input.
    """
    if file is None:
        path = node_path(call.config_path)
        return _check(call, path if call.config_path or os.path.exists(path) else None, os.path.dirname(path), None)
    folder, name = os.path.split(file)
    if os.path.isdir(file):
        node = os.path.join(file, NODE_FILE)
        return _check(call, node if os.path.exists(node) else None, file, None)
    if name == NODE_FILE:
        return _check(call, file, None, None)
    if os.path.isfile(file) and name == MAIN:
        return _check(call, None, folder, None)
    if os.path.isfile(file) and os.path.basename(folder) == FOLDER and name.endswith(".toml"):
        return _check(call, None, os.path.dirname(folder), None)
    return _check(call, None, None, file)


def _check(call: Call, node: str | None, folder: str | None, lone: str | None) -> Valid:
    mistakes: list[Mistake] = []
    valid = Valid(True, [node] if node else [], 0, 0, 0, [])
    if node:
        try:
            load_node(node)
        except InvalidConfig as invalid:
            mistakes += invalid.mistakes
    checked = None
    try:
        if folder is not None:
            checked = _parse_folder(folder)
        elif lone is not None:
            checked = parse({lone: _read(lone)}, ignore=("sim",))
    except InvalidConfig as invalid:
        mistakes += placed(invalid.mistakes, folder or "")
    if mistakes:
        raise InvalidConfig(mistakes)
    contents = ""
    if checked:
        valid.files += [os.path.join(folder or "", name) for name in checked.documents]
        config = checked.config
        valid.resources, valid.rules, valid.groups = len(config.resources), len(config.rules), len(config.groups)
        for warning in placed(checked.warnings, folder or ""):
            valid.warnings.append(ConfigMistake.of(warning))
            call.out.warn(str(warning))
        counts = (counted(valid.resources, "resource"), counted(valid.rules, "rule"), counted(valid.groups, "group"))
        contents = f" It has {counts[0]}, {counts[1]} and {counts[2]}."
    call.out.line(Styled("The config is valid.", Tone.GOOD), contents)
    return valid


def placed(mistakes: Iterable[Mistake], folder: str) -> list[Mistake]:
    """Returns the mistakes with paths that an editor can open."""
    return [replace(each, file=os.path.join(folder, each.file)) if each.file else each for each in mistakes]


def _parse_folder(folder: str) -> Checked:
    texts = read_files(DiskFiles(), folder or ".")
    if not texts:
        raise InvalidConfig([Mistake(MAIN, 0, "", "there is no such file", "write it, or name another file to check")])
    return parse(texts)


def _read(path: str) -> str:
    try:
        with click.open_file(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidConfig([Mistake(path, 0, "", f"cannot be read: {error.strerror}", "check its name")]) from None
    if len(data) > MAX_BYTES:
        raise InvalidConfig([too_large(path)])
    return decode_text(path, data)
