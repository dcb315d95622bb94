"""The settings that hacrm needs, in two files of its own, and its few marked lines in PostgreSQL's files.

`hacrm-defaults.conf` is read first, so that `postgresql.conf` can override it. `hacrm.conf` is read last.
"""

import os
import re
import shutil
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from halrm.agents.postgres.helper.files import Files, read
from halrm.agents.postgres.helper.sql import ROLE
from halrm.agents.postgres.messages import Setup

LIST = "synchronous_standby_names"
DETACHED = {"primary_conninfo": "", "primary_slot_name": ""}
_MARK = "  # hacrm keeps this line"
_MIB = 2**20
_NEEDED = {
    "hot_standby": "on",
    "wal_log_hints": "on",
    "full_page_writes": "on",
    "restart_after_crash": "off",
    "recovery_target_timeline": "latest",
}
_CHANGING = (*DETACHED, LIST)
_SETTING = re.compile(r"^(\w+) = '(.*)'$", re.MULTILINE)


class Settings:
    """Every write reloads the server's config, if it has changed anything or is told to."""

    def __init__(self, setup: Setup, files: Files) -> None:
        self._setup, self._files = setup, files
        self._folder = Path(setup.layout.config)
        self.password = setup.password
        self.passfile = files.own / "pgpass"
        self.waiting_list = list_of([setup.node])  # A server is never its own standby, so under this commits wait.

    def use_password(self, password: str) -> None:
        self.password = password

    def write_passfile(self) -> None:
        self._files.write(self.passfile, f"*:*:*:{ROLE}:{self.password}\n")

    def written(self) -> dict[str, str]:
        """Returns the changing settings as the file has them, which the server may not have read yet."""
        found = _SETTING.findall(read(self._folder / "hacrm.conf"))
        return {key: _unquoted(value) for key, value in found if key in _CHANGING}

    def write(self, changes: dict[str, str], *, admits_standbys: bool, reloads: bool = False) -> None:
        """Keeps the values of `primary_conninfo`, `primary_slot_name` and the list that are not among the changes."""
        files, folder = self._files, self._folder
        ours = _NEEDED | dict(sorted((self.written() | changes).items()))
        includes = [["include_if_exists 'hacrm-defaults.conf'"], ["include_if_exists 'hacrm.conf'"]]
        method = "scram-sha-256" if admits_standbys else "reject"
        access = [f"host replication,postgres {ROLE} all {method}", f"host all {ROLE} all reject"]
        clients = [f"host all all {network} scram-sha-256" for network in self._setup.how.clients]
        texts = {
            folder / "hacrm-defaults.conf": _conf("Override these in postgresql.conf.", self._defaults()),
            folder / "hacrm.conf": _conf("Do not edit or override these.", ours),
            folder / "postgresql.conf": _between(read(folder / "postgresql.conf"), *includes),
            Path(files.layout.hba): _between(read(Path(files.layout.hba)), access, clients),
        }
        if (altered := files.data / "postgresql.auto.conf").exists():  # It is read even later than hacrm.conf.
            texts[altered] = _without(read(altered), ours)
        if self._setup.layout.is_debian and re.search(r"^\s*auto\b", read(folder / "start.conf"), re.MULTILINE):
            texts[folder / "start.conf"] = re.sub(r"(?m)^\s*auto\b", "manual", read(folder / "start.conf"))
        if sum(files.write(path, text) for path, text in texts.items()) or reloads:
            self.reload()

    def reload(self) -> None:
        if postmaster := self._files.postmaster():
            with suppress(ProcessLookupError):
                os.kill(postmaster.pid, signal.SIGHUP)

    def _defaults(self) -> dict[str, str]:
        """A standby that is away must not fill the primary's disk."""
        disk = shutil.disk_usage(self._files.data).total // _MIB
        return {
            "listen_addresses": "*",
            "max_slot_wal_keep_size": f"{min(max(disk // 5, 128), 64 * 1024)}MB",
            "wal_keep_size": f"{min(max(disk // 50, 64), 1024)}MB",
        }


def list_of(nodes: Sequence[str]) -> str:
    names = ", ".join('"' + node.replace('"', '""') + '"' for node in nodes)
    return names and f"ANY 1 ({names})"


def _conf(note: str, values: Mapping[str, str]) -> str:
    quoted = {key: value.replace("\\", "\\\\").replace("'", "''") for key, value in values.items()}
    return f"# hacrm writes this file. {note}\n" + "".join(f"{key} = '{value}'\n" for key, value in quoted.items())


def _unquoted(value: str) -> str:
    return value.replace("''", "'").replace("\\\\", "\\")


def _between(text: str, first: Sequence[str], last: Sequence[str]) -> str:
    theirs = [line for line in text.removesuffix("\n").split("\n") if not line.rstrip().endswith(_MARK)]
    return "\n".join([*(line + _MARK for line in first), *theirs, *(line + _MARK for line in last), ""])


def _without(text: str, keys: Mapping[str, str]) -> str:
    return re.sub(rf"(?im)^[ \t]*({'|'.join(keys)})\b.*\n?", "", text)
