"""Installs the systemd units where no package has, and starts and stops them."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import click
import msgspec

from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Failure
from hactl.setup import disk

ETCD = "hacrm-etcd.service"
WATCHDOG = "halrm-watchdog.service"
MANAGER = "hacrm.service"
NODE = "halrm.service"
API = "hacrm-api.service"
PRELOAD = "hactl-preload.service"
DAEMONS = (WATCHDOG, MANAGER, NODE)
LOCAL = Path("/etc/systemd/system")
SOURCE = Path(__file__).with_name("systemd")
MARK = "# Placed by `hactl install-units`, which replaces it. Make changes with `systemctl edit`.\n"


class Placed(msgspec.Struct):
    units: list[str]


@command(output=Placed, simulated=False)
@click.option(
    "--output-dir", type=click.Path(file_okay=False, path_type=Path), default=LOCAL, show_default=True, help="Where."
)
def install_units(call: Call, output_dir: Path) -> Placed:
    """Place the systemd units, for a hacrm that was installed with pip.

    They run the daemons that lie beside this hactl. `hactl join` does this itself if it finds no units; run it again
    after an upgrade. It starts and restarts nothing.
    """
    placed = place(output_dir)
    for path in placed:
        call.out.line(f"Wrote {path}")
    return Placed([str(path) for path in placed])


def place(folder: Path = LOCAL) -> list[Path]:
    programs = _programs_folder()
    paths = [folder / name for name in (*DAEMONS, ETCD, API, PRELOAD)]
    for path in paths:
        if path.is_symlink() or not (disk.read(path) or MARK).startswith(MARK):
            raise Failure(f"{path} was not placed by this command, so nothing was changed. Move it away first.")
    for path in paths:
        disk.write(path, MARK + relocate((SOURCE / path.name).read_text(), programs), disk.PUBLIC)
    if folder == LOCAL and booted():
        systemctl("daemon-reload")
    return paths


def relocate(unit: str, programs: Path) -> str:
    if not re.fullmatch(r"[\w /.,+@~=:-]+", str(programs)):
        raise Failure(f"systemd cannot run programs from {str(programs)!r}. Install hacrm under a plainer path.")
    return re.sub(r"(?m)^(Exec\w+=)(\+?)/usr/bin/(\S+)", lambda m: f'{m[1]}"{m[2]}{programs / m[3]}"', unit)


def _programs_folder() -> Path:
    for folder in (Path(sys.argv[0]).resolve().parent, Path(sysconfig.get_path("scripts"))):
        if all(os.access(folder / name, os.X_OK) for name in ("hactl", "hacrm", "halrm", "halrm-watchdog")):
            return folder
    raise Failure("hacrm, halrm and halrm-watchdog are not beside this hactl. Install hacrm again.")


def booted() -> bool:
    return Path("/run/systemd/system").is_dir()


def etcd_installed() -> bool:
    """systemd looks in these folders, whatever our own PATH is."""
    return shutil.which("etcd", path="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin") is not None


def show(unit: str, name: str) -> str:
    return systemctl("show", "--value", f"--property={name}", unit)


def systemctl(*arguments: str) -> str:
    done = subprocess.run(["systemctl", *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Failure(f"`systemctl {' '.join(arguments)}` failed: {' '.join(done.stderr.split())}")
    return done.stdout.strip()
