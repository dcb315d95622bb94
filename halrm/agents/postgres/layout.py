"""Where a PostgreSQL cluster has its files, and whether this host can run it. Everything here blocks."""

import os
import pwd
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from glob import escape, glob

from hacore.config.model import Postgres
from hacore.config.schema.postgres import OLDEST_VERSION
from hacore.frozen import Frozen
from hacore.records.replication import NOT_INSTALLED

DEBIAN_SOCKETS = "/run/postgresql"
_LONGEST = 2**20
_DEEPEST = 3
_PATHS = re.compile(r"(?im)^[ \t]*(data_directory|hba_file|include|include_if_exists|include_dir)[ \t=]*'([^'\n]+)'")


class Layout(Frozen, frozen=True):
    data: str
    config: str  # This folder holds postgresql.conf.
    hba: str
    bin: str
    log: str
    uid: int | None  # This is None if the host lacks the user.

    @property
    def own(self) -> str:
        """hacrm's folder lies beside the data, so that a clone can be renamed into place, and is never copied."""
        return f"{self.data}.hacrm"

    @property
    def is_debian(self) -> bool:
        return self.config != self.data

    def program(self, name: str) -> str:
        return f"{self.bin}/{name}"


def layout_of(how: Postgres) -> Layout:
    version, _, name = (how.cluster or "/").partition("/")
    config = f"/etc/postgresql/{how.cluster}" if how.cluster else os.path.realpath(how.data_dir or "")
    named = dict(_paths_in(f"{config}/postgresql.conf", _DEEPEST))
    hba, uid = named.get("hba_file", f"{config}/pg_hba.conf"), _uid_of(how.user)
    if how.cluster is None:
        return Layout(config, config, hba, how.bin_dir or "", f"{config}.hacrm/server.log", uid)
    data = os.path.realpath(named.get("data_directory", f"/var/lib/postgresql/{how.cluster}"))
    log = f"/var/log/postgresql/postgresql-{version}-{name}.log"
    return Layout(data, config, hba, f"/usr/lib/postgresql/{version}/bin", log, uid)


def why_unfit(how: Postgres, layout: Layout) -> str:
    """Returns what keeps this host from running it, with the fix, or an empty string."""
    version, _, name = (how.cluster or "/").partition("/")
    try:
        entries = set(os.listdir(layout.data))
    except FileNotFoundError:
        entries = set()
    except OSError as error:
        return f"{layout.data} cannot be read: {error.strerror}"
    lack = "" if entries else f"{NOT_INSTALLED}: "
    if not os.access(layout.program("postgres"), os.X_OK):
        fix = f"install postgresql-{version}" if version else "install it, or correct bin_dir"
        return f"{lack}there is no {layout.program('postgres')}; {fix}"
    if layout.uid is None:
        return f"{lack}there is no user {how.user}; add it, or correct user"
    if version and not os.path.exists(f"{layout.config}/postgresql.conf"):
        return f"{lack}there is no cluster {how.cluster}; run `pg_createcluster {version} {name}`, or correct cluster"
    if entries and "PG_VERSION" not in entries:
        return f"{layout.data} holds files, but no database; empty it, and hacrm clones the primary into it"
    return (_why_wrong_version(layout, version) if entries else "") or why_unmanageable(how, layout)


def why_unmanageable(how: Postgres, layout: Layout) -> str:
    """A server that runs is not adopted with such a flaw, since hacrm could stop it but never start it again."""
    for folder in (layout.data, os.path.dirname(layout.data), layout.config, os.path.dirname(layout.hba)):
        with suppress(FileNotFoundError):
            if (found := os.stat(folder)).st_uid != layout.uid and not found.st_mode & stat.S_IWOTH:
                return f"hacrm has to write to {folder} as {how.user}; make that user its owner, or correct user"
    elsewhere = dict(_paths_in(f"{layout.config}/postgresql.conf", _DEEPEST)).get("data_directory", layout.data)
    if os.path.realpath(elsewhere) != layout.data:
        return f"its config has another data_directory than {layout.data}; remove that setting"
    return ""


def make_socket_folder(uid: int, gid: int) -> None:
    """Debian's own start makes it if it is missing, and a server does not come up without it."""
    with suppress(FileExistsError):
        os.mkdir(DEBIAN_SOCKETS)
        os.chown(DEBIAN_SOCKETS, uid, gid)
        os.chmod(DEBIAN_SOCKETS, 0o2775)


def _paths_in(path: str, depth: int) -> Iterator[tuple[str, str]]:
    """Yields the settings that name a path, in the order in which the server reads them."""
    for key, value in _PATHS.findall(_read(path)):
        named = os.path.join(os.path.dirname(path), value)
        if not key.lower().startswith("include"):
            yield key.lower(), named
        elif depth:
            for each in sorted(glob(f"{escape(named)}/*.conf")) if key.lower() == "include_dir" else [named]:
                yield from _paths_in(each, depth - 1)


def _why_wrong_version(layout: Layout, wanted: str) -> str:
    if not (found := re.match(r"\d{1,3}", _read(f"{layout.data}/PG_VERSION"))):
        return f"{layout.data}/PG_VERSION is damaged; move {layout.data} away, and hacrm clones the primary"
    if wanted and found[0] != wanted:
        fix = "correct cluster, or move that folder away"
        return f"{layout.data} has data of PostgreSQL {found[0]}, not {wanted}; {fix}"
    if int(found[0]) < OLDEST_VERSION:
        return f"{layout.data} has data of PostgreSQL {found[0]}; upgrade it to {OLDEST_VERSION} or later"
    return ""


def _uid_of(user: str) -> int | None:
    with suppress(KeyError):
        return (pwd.getpwuid(int(user)) if user.isdecimal() else pwd.getpwnam(user)).pw_uid
    return None


def _read(path: str) -> str:
    """The database's user owns the file, and must not get root to open a device or a pipe by a link."""
    try:
        handle = os.open(path, os.O_PATH)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    try:
        if not stat.S_ISREG((found := os.fstat(handle)).st_mode) or not found.st_size:
            return ""
        with open(f"/proc/self/fd/{handle}", errors="replace") as file:
            return file.read(_LONGEST)
    finally:
        os.close(handle)
