"""The lab's walls. Inside them nothing can reset, signal or reconfigure this machine, and no packet leaves."""

import os
import sys
from pathlib import Path

CAP_SYS_BOOT = 22
DROPPED = "-sys_boot,-sys_module"
MARK = "HACRM_LAB"


def walled(command):
    """The command line that runs `command` as pid 1 of its own namespaces. It and all it starts die with the caller."""
    user = ["--user", "--map-root-user"] if os.geteuid() else []
    return [
        *["setpriv", "--pdeathsig", "KILL"],
        *["unshare", *user, "--net", "--pid", "--mount", "--ipc", "--uts", "--fork", "--mount-proc", "--kill-child"],
        *["setpriv", f"--bounding-set={DROPPED}", f"--inh-caps={DROPPED}"],
        *["env", f"{MARK}=1", f"PATH={Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin:/sbin"],
        *command,
    ]


def inside():
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return MARK in os.environ and os.getpid() == 1 and not int(status["CapBnd"], 16) >> CAP_SYS_BOOT & 1


def enter():
    """For scripts: call it first. It starts the script again, inside the walls."""
    if not inside():
        assert MARK not in os.environ, "the lab's walls did not go up"
        command = walled([sys.executable, *sys.orig_argv[1:]])
        os.execvp(command[0], command)
