"""Runs `hactl import pacemaker` in this process, and sees only what it prints."""

import io
import json
import re
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from hactl.cli import errors, tree
from hactl.cli.call import Call
from hactl.cli.output import Output

SECRET = re.compile(r"(.*_)?(passwd|password|community|secret|token)")
MARK = "s3cr3t-mark"


class Refused(Exception):
    pass


def imported(xml):
    """Returns the config, `left_out`, and the text of each note."""
    document = json.loads(_hactl(xml, "--json")[0])
    return document["config"], document["left_out"], [note["message"] for note in document["notes"]]


def leaks(xml, hactl=None):
    """Each fence password is first made unique, since an agent's parameter may have the same value."""
    root = ElementTree.fromstring(xml)
    devices = [each for each in root.iter() if each.get("class") == "stonith"]
    templates = {each.get("id") for each in devices}
    devices += [each for each in root.iter("primitive") if each.get("template") in templates]
    pairs = [pair for device in devices for pair in device.iter("nvpair") if SECRET.fullmatch(pair.get("name", ""))]
    for number, pair in enumerate(pairs):
        pair.set("value", f"{MARK}-{number}-")
    if pairs:
        marked, hactl = ElementTree.tostring(root), hactl or _hactl
        printed = "".join((*hactl(marked), *hactl(marked, "--json")))
        yield from (f"password: {pair.get('id')} is printed" for pair in pairs if pair.get("value") in printed)


def _hactl(xml, *flags):
    out, err = io.StringIO(), io.StringIO()
    output = Output(out, err, json=bool(flags))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cib.xml")
        path.write_bytes(xml)
        try:
            parsed = tree.parse(["import", "pacemaker", str(path), *flags])
            output.document(parsed.begin(Call(output, parsed.config_path)))
        except errors.EXPECTED as error:
            raise Refused(str(error)) from None
    return out.getvalue(), err.getvalue()
