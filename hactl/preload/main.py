"""The `hactl-preload` command. It loads nothing until Ctrl-C is provided for."""

import time

from hactl.main import exit_on_ctrl_c


def main() -> None:
    exit_on_ctrl_c()
    began = time.time_ns()
    from hactl.preload.program import run

    run(prog_name="hactl-preload", obj=began)
