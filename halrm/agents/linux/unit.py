"""Where systemd has put a process."""

import os
import re
from pathlib import Path


def booted_with_systemd() -> bool:
    return os.path.isdir("/run/systemd/system")


def own_unit() -> str | None:
    """Returns the system service that this process is, if it is one."""
    if os.environ.get("SYSTEMD_EXEC_PID") != str(os.getpid()) or os.geteuid() != 0 or not booted_with_systemd():
        return None
    units = [part for part in cgroup_of(os.getpid()).split("/") if part.endswith(".service")]
    return units[-1] if units and not any(unit.startswith("user@") for unit in units) else None


def label_of(name: str) -> str:
    """Returns as much of a name as a unit's name may hold."""
    return re.sub(r"[^A-Za-z0-9:_.]", "-", name)[:180]


def cgroup_of(pid: int) -> str:
    lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    return next((line[3:] for line in lines if line.startswith("0::")), "")


def pids_in(cgroup: str) -> list[int]:
    root = "/sys/fs/cgroup/unified" if os.path.isdir("/sys/fs/cgroup/unified") else "/sys/fs/cgroup"
    pids: list[int] = []
    for folder, _, _ in os.walk(root + cgroup):
        try:
            pids += map(int, Path(folder, "cgroup.procs").read_text().split())
        except OSError:
            if os.path.isdir(folder):  # systemd removes the folder as soon as it is empty.
                raise
    return pids
