"""The folders through which agents find the stand-ins, and the variables that point there.

They lie in `run_dir` and hold only links, so they work where `/run` is mounted `noexec`.
"""

import os
import shutil
import sys
from pathlib import Path

from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from halrm.agents.linux.program import search_path
from halrm.tools.folder import tools_folder

TOOLS = (
    "attrd_updater",
    "cibadmin",
    "crm_attribute",
    "crm_master",
    "crm_mon",
    "crm_node",
    "crm_resource",
    "pacemakerd",
)
SYSTEM_FOLDER = "/usr/sbin"  # This is what agents take `HA_SBIN_DIR` to be when it is not set.
_HERE = Path(__file__).resolve().parent


class ToolLinks:
    """Keeps the links in place. `bin` has the stand-ins alone, for the front of `PATH`.

    `sbin` also has everything else of the system's folder, since agents look for other programs in `HA_SBIN_DIR` too.
    """

    def __init__(self, host: Host) -> None:
        self._folder = tools_folder(host.config.run_dir)
        self._problem = LogOnce(host, "tools")
        self._linked: list[int] | None = None

    def environment(self, *, replicated: bool) -> dict[str, str]:
        """Returns the variables that lead an agent to the stand-ins, or none if the links cannot be made."""
        try:
            if self._linked is None or self._linked != self._last_changes():
                self._link()
        except OSError as error:
            self._problem.note(f"agents have no stand-ins for Pacemaker's tools: {error}")
            return {}
        self._problem.clear()
        variables = {"PATH": f"{self._folder}/bin:{search_path()}", "HA_SBIN_DIR": f"{self._folder}/sbin"}
        # Agents with roles run `crm_mon` through $SHELL, in words that only bash knows.
        return variables | ({"SHELL": shutil.which("bash") or "/bin/bash"} if replicated else {})

    def _last_changes(self) -> list[int]:
        folders = (SYSTEM_FOLDER, self._folder, f"{self._folder}/bin", f"{self._folder}/sbin")
        return [os.stat(each).st_mtime_ns if os.path.isdir(each) else 0 for each in folders]

    def _link(self) -> None:
        system, *_ = self._last_changes()
        stand_ins = dict.fromkeys(TOOLS, str(_HERE / "stand-in"))
        others = {name: f"{SYSTEM_FOLDER}/{name}" for name in (os.listdir(SYSTEM_FOLDER) if system else ())}
        _fill(self._folder, {"python": os.path.realpath(sys.executable), "client": str(_HERE / "client.py")})
        _fill(f"{self._folder}/bin", stand_ins)
        _fill(f"{self._folder}/sbin", others | stand_ins)
        self._linked = [system, *self._last_changes()[1:]]


def _fill(folder: str, targets: dict[str, str]) -> None:
    """Replaces a link in one step, since an action of the last daemon may be using it."""
    os.makedirs(folder, 0o755, exist_ok=True)
    for name, target in targets.items():
        path = f"{folder}/{name}"
        if not os.path.lexists(path):
            os.symlink(target, path)
        elif os.readlink(path) != target:
            os.symlink(target, fresh := f"{path}.{os.urandom(4).hex()}")
            os.replace(fresh, path)
