"""`hactl import pacemaker`."""

from datetime import UTC, datetime

import click
from msgspec import Struct

from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Exit, Failure
from hactl.importers.pacemaker.cib.cluster import read_cib
from hactl.importers.pacemaker.cib.document import MAX_BYTES, Unusable
from hactl.importers.pacemaker.convert.steps import convert
from hactl.importers.writing import Note


class ImportedCib(Struct):
    config: str  # This is the text of cluster.toml.
    notes: list[Note]
    left_out: list[str]  # These are the ids of the resources and constraints whose meaning is not kept.


@command(output=ImportedCib, simulated=False)
@click.argument("file", metavar="FILE", type=click.Path(readable=False, allow_dash=True))
def pacemaker(call: Call, file: str) -> ImportedCib:
    """Print a cluster.toml made from Pacemaker's config.

    FILE is what `pcs cluster cib` or `cibadmin -Q` prints, or - for standard input. Whatever cannot be carried over is
    listed on standard error and in comments. A resource that loses a mandatory constraint comes out as ignored.
    """
    name = "stdin" if file == "-" else click.format_filename(file)
    try:
        with click.open_file(file, "rb") as source:
            data = source.read(MAX_BYTES + 1)
        imported = import_cib(click.format_filename(name, shorten=True), data, datetime.now(UTC))
    except OSError as error:
        raise Failure(f"{name} cannot be read: {error.strerror}. Save it with `cibadmin -Q`.", Exit.USAGE) from None
    except Unusable as error:
        raise Failure(f"{name}{f':{error.line}' if error.line else ''}: {error}", Exit.USAGE) from None
    call.out.verbatim(imported.config)
    for note in imported.notes:
        call.out.warn(str(note))
    return imported


def import_cib(name: str, data: bytes, now: datetime) -> ImportedCib:
    """Raises Unusable."""
    draft = convert(name, read_cib(data, now))
    return ImportedCib(draft.toml(), draft.notes(), list(draft.left_out))
