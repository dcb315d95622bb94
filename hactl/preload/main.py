"""The `hactl-preload` command. It loads nothing until Ctrl-C is provided for."""

from hactl.main import exit_on_ctrl_c


def main() -> None:
    exit_on_ctrl_c()
    from hactl.preload.program import run

    run(prog_name="hactl-preload")
