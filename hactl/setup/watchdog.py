"""Finds a joining host's watchdog. It never opens the device, because that would arm it."""

import shlex
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click

from hacore.config.node import WatchdogConfig
from hactl.cli.failure import Exit, Failure
from hactl.setup import disk, units
from halrm.watchdog import ipmi
from halrm.watchdog.diagnose import read_text

F = TypeVar("F", bound=Callable[..., Any])

SOFTDOG = "Software Watchdog"
DEFAULT = WatchdogConfig().device
# This avoids modules-load.d, which obeys the blacklist that some distributions put every watchdog driver on.
LOAD_SOFTDOG = "[Service]\nExecStartPre=-modprobe softdog\n"


class ChosenWatchdog(NamedTuple):
    """The watchdog that `join` has chosen, and what it tells the operator about it."""

    config: WatchdogConfig
    description: str
    softdog: bool = False
    warning: str = ""


def options(function: F) -> F:
    """Gives a command the parameters that `choose` takes."""
    device = click.option("--watchdog", "device", metavar="DEVICE", help="The watchdog device. Default: /dev/watchdog.")
    softdog = click.option(
        "--softdog", is_flag=True, help="Load the kernel's software watchdog, now and at every boot."
    )
    reset_command = click.option(
        "--reset-command",
        metavar="COMMAND",
        envvar="HACRM_RESET_COMMAND",
        help="For containers: run this to reset the host, instead of using a device. Default: $HACRM_RESET_COMMAND.",
    )
    return device(softdog(reset_command(function)))


def load_at_boot(choice: ChosenWatchdog) -> None:
    if choice.softdog:
        disk.write(units.LOCAL / f"{units.WATCHDOG}.d/softdog.conf", LOAD_SOFTDOG, disk.PUBLIC)


def choose(device: str | None, softdog: bool, reset_command: str | None, root: Path = Path("/")) -> ChosenWatchdog:
    if (device is not None) + softdog + (reset_command is not None) > 1:
        raise Failure("Give only one of --watchdog, --softdog and --reset-command.", Exit.USAGE)
    if reset_command is not None:
        return _command(reset_command)
    return _device(_load_softdog(root) if softdog else device or DEFAULT, root)


def _command(line: str) -> ChosenWatchdog:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise Failure(f"--reset-command cannot be split into words: {error}.", Exit.USAGE) from None
    if not words or not (program := shutil.which(words[0])):
        raise Failure(f"--reset-command {line!r} does not start with a program that can be run.", Exit.USAGE)
    command = (str(Path(program).absolute()), *words[1:])
    warning = "A reset command does not run if the kernel hangs. Outside containers, use a watchdog device."
    return ChosenWatchdog(WatchdogConfig(reset_command=command), f"the command {shlex.join(command)}", warning=warning)


def _device(path: str, root: Path) -> ChosenWatchdog:
    if not path.startswith("/"):
        raise Failure(f"--watchdog takes a full path, such as {DEFAULT}.", Exit.USAGE)
    node = root / path.lstrip("/")
    if not node.exists():
        raise Failure(
            f"There is no watchdog at {path}, and a node without one takes no resources. Load the driver for this "
            "host's hardware (ipmi_watchdog, iTCO_wdt, sp5100_tco, i6300esb), or add --softdog to use the kernel's "
            "software watchdog. In a container, add --reset-command with a command that kills the container."
        )
    name = node.resolve().name
    if not name.startswith("watchdog"):
        raise Failure(f"{path} is not a watchdog. Those are named {DEFAULT} or {DEFAULT}N.", Exit.USAGE)
    identity = _identities(root).get("watchdog0" if name == "watchdog" else name, "of an unknown kind")
    action = read_text(f"{root}{ipmi.PARAMETERS}/action") if identity == ipmi.IDENTITY else ""
    if action and (problem := ipmi.unsafe_action(action)):
        raise Failure(f"{path} {problem}")
    warning = "softdog does not fire after a kernel panic. Set the sysctl kernel.panic, or use a hardware watchdog."
    softdog = identity == SOFTDOG
    return ChosenWatchdog(WatchdogConfig(device=path), f"{path} ({identity})", softdog, warning if softdog else "")


def _load_softdog(root: Path) -> str:
    if others := sorted(set(_identities(root).values()) - {SOFTDOG}):
        raise Failure(
            f"This host has a hardware watchdog ({others[0]}), and two could swap their numbers at the next boot. "
            "Leave out --softdog, or unload and blacklist that driver."
        )
    if SOFTDOG not in _identities(root).values():
        try:
            subprocess.run(["modprobe", "softdog"], capture_output=True, text=True, errors="replace", check=True)
        except FileNotFoundError:
            raise Failure("softdog cannot be loaded without modprobe. Install the package kmod.") from None
        except subprocess.CalledProcessError as error:
            reason = error.stderr.strip()
            raise Failure(f"softdog cannot be loaded ({reason}). In a container, use --reset-command.") from None
    return DEFAULT


def _identities(root: Path) -> dict[str, str]:
    found = {each.parent.name: each.read_text().strip() for each in root.glob("sys/class/watchdog/*/identity")}
    # ipmi_watchdog is not listed there, and has only the name /dev/watchdog.
    if not found and (root / ipmi.PARAMETERS.lstrip("/")).exists() and (root / DEFAULT.lstrip("/")).exists():
        return {"watchdog0": ipmi.IDENTITY}
    return found
