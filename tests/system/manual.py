"""Follows the manual on nspawn hosts, word for word."""

import os
import re
import shutil
import subprocess
import sys

from tests.system.nspawn import CHECKOUT, RESET_COMMAND


def steps_in(page, heading):
    """The commands in one section of a page, as (where, script)."""
    section = (CHECKOUT / page).read_text().split(f"{heading}\n", 1)[1].split("\n## ")[0]
    steps = re.findall(r"(?s)```sh\n# On ([\w ]+)\n(.*?)```", section)
    assert len(steps) == section.count("```sh") > 0
    return steps


def block_in(page, heading, language):
    """The first block of that language after the heading."""
    return (CHECKOUT / page).read_text().split(f"\n{heading}\n", 1)[1].split(f"```{language}\n")[1].split("```")[0]


def follow(lab, steps):
    for where, script in steps:
        for host in lab.hosts if where == "every host" else [lab[where]]:
            # A container has no watchdog device.
            host.run(f"export HACRM_RESET_COMMAND={RESET_COMMAND}\n{script}")


def build_package(folder, source=CHECKOUT):
    subprocess.run(
        [sys.executable, source / "packaging/build_deb.py", "--output-dir", folder],
        env=os.environ | {"PYTHONPATH": str(source)},
        check=True,
    )
    return next(folder.glob("hacrm_*.deb"))


def hand_out_package(lab, package=None):
    """Each host gets the package in root's home folder, and can reach the others by ssh."""
    if package:
        shutil.copy(package, lab.shared)
    else:
        build_package(lab.shared)
    lab.run(["ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", lab.shared / "id_ed25519"])
    for host in lab.hosts:
        host.run("install -D -m 600 -t .ssh /shared/id_ed25519; cp /shared/id_ed25519.pub .ssh/authorized_keys")
        host.run("echo 'StrictHostKeyChecking accept-new' > .ssh/config; systemctl start ssh; cp /shared/*.deb .")


def start_postgres(hosts):
    """The image has Debian's server, but disabled. This leaves it as apt does."""
    for host in hosts:
        # A folder of the overlay's lower layer cannot be renamed, unlike one on a real disk.
        host.run("cd /var/lib/postgresql/15; cp -a main copy; rm -r main; mv copy main")
        host.run("systemctl enable --now postgresql")
