"""Run a command line on a given host. Many may run at once in one event loop, as they do in the simulator."""

from collections.abc import Sequence
from inspect import isawaitable
from typing import TextIO

from hacore.host.seams import Host
from hactl.cli import errors, tree
from hactl.cli.call import Call
from hactl.cli.command import Printed
from hactl.cli.failure import Exit, Failure
from hactl.cli.output import Output

HELP_WIDTH = 100


async def run(argv: Sequence[str], host: Host, out: TextIO) -> int:
    """`argv` leaves out "hactl". Errors are printed to `out` too; a bug is raised, so that the simulator shows it."""
    output = Output(out, out, json=tree.asks_for_json(argv))
    call = None
    try:
        parsed = tree.parse(argv, HELP_WIDTH)
        output.json = parsed.json
        if not parsed.command.simulated:
            raise Failure(
                f"`hactl {parsed.command.name}` needs a real host, so it cannot run in a scenario.", Exit.USAGE
            )
        result = parsed.begin(call := Call(output, parsed.config_path, host))
        output.document(await result if isawaitable(result) else result)
    except Printed as printed:
        out.write(f"{printed}\n")
    except errors.EXPECTED as error:
        return errors.report(error, output, call)
    return int(Exit.DONE)
