"""Starts and stops this host's etcd member through systemd, and writes the settings that differ between its starts."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from hacore.host.seams import Files
from hacrm.fencing import process
from hacrm.two_hosts.seams import MemberError

UNIT = "hacrm-etcd.service"
SEE_LOG = f"see: journalctl -u {UNIT}"
TIMEOUT = 20.0

# A forced member waits one or two election timeouts before it elects itself, as it starts out with the old list of
# members. A member that is alone has no messages to wait for, so it can have a short one. It must not keep that for a
# second voter, which would lose its leader at every hiccup.
_HURRY = {"ETCD_HEARTBEAT_INTERVAL": "5", "ETCD_ELECTION_TIMEOUT": "25"}
# halrm is ordered after etcd, so a start or stop would otherwise wait for the end of a drain, which needs the store.
_AT_ONCE = "--job-mode=ignore-dependencies"
_NOT_ACTIVE = 3
_HEADING = "# hacrm writes this file before it starts etcd. Make changes in /etc/hacrm/etcd.env.\n"


class EtcdUnit:
    """The unit runs on the folder that the settings name, or not at all: they name another only while it is stopped.

    The files are written without a thread, because a write that outlived its cancelled call could bring back a flag.
    """

    def __init__(self, files: Files, run_dir: str, both_members: str) -> None:
        self._files = files
        self._settings = f"{run_dir}/etcd.env"
        self._hurried = f"{run_dir}/etcd.hurried"
        self._both_members = both_members

    def settle(self) -> Path | None:
        """Clears whatever was meant for one start only and is left after a crash. Returns the folder that is set."""
        with self._file_errors():
            text = (self._files.read(self._settings) or b"").decode(errors="replace")
        for line in text.splitlines():
            if line.startswith("ETCD_DATA_DIR="):
                folder = Path(_unquoted(line.partition("=")[2]))
                if text != self._text(folder, {}):
                    self._write_plain(folder)
                return folder
        return None

    def is_hurried(self) -> bool:
        """Returns whether etcd may be running with the short election timeout of a forced start."""
        with self._file_errors():
            return self._files.read(self._hurried) is not None

    async def is_running(self) -> bool:
        result = await _systemctl("is-active")
        if result.status not in (0, _NOT_ACTIVE):  # A healthy member must not be killed because systemd did not answer.
            raise MemberError(f"`systemctl is-active {UNIT}` cannot tell (exit {result.status}); see: systemctl status")
        return result.status == 0

    async def stop(self) -> None:
        """Kills etcd, which loses nothing. A graceful stop takes many seconds without a majority."""
        await _systemctl("kill", "--signal=SIGKILL")  # This fails if nothing runs.
        await _systemctl("stop", must_work=True)

    async def start(self, folder: Path) -> None:
        """Starts on the folder's data, or joins if there is none. As for `found` and `force`, it must be stopped."""
        await self._start(folder, {})

    async def found(self, folder: Path, own_member: str, token: str) -> None:
        once = {"ETCD_INITIAL_CLUSTER": own_member, "ETCD_INITIAL_CLUSTER_STATE": "new"}
        await self._start(folder, once | {"ETCD_INITIAL_CLUSTER_TOKEN": token})

    async def force(self, folder: Path) -> None:
        await self._start(folder, {"ETCD_FORCE_NEW_CLUSTER": "true"}, hurry=True)

    async def _start(self, folder: Path, once: Mapping[str, str], hurry: bool = False) -> None:
        try:
            with self._file_errors():
                if hurry:
                    self._files.write(self._hurried, b"")
                else:
                    self._files.remove(self._hurried)
                self._files.write(self._settings, self._text(folder, {**once, **(_HURRY if hurry else {})}).encode())
            await _systemctl("start", must_work=True)
        finally:
            if once:  # If systemd restarted etcd with these, it would drop the other member or found a second cluster.
                self._write_plain(folder)

    def _write_plain(self, folder: Path) -> None:
        with self._file_errors():
            try:
                self._files.write(self._settings, self._text(folder, {}).encode())
            except OSError:
                self._files.remove(self._settings)  # This works on a full disk too, and the flag must not stay.
                raise

    def _text(self, folder: Path, once: Mapping[str, str]) -> str:
        settings = {
            "ETCD_DATA_DIR": str(folder),
            "ETCD_INITIAL_CLUSTER": self._both_members,
            "ETCD_INITIAL_CLUSTER_STATE": "existing",
            # At its start etcd reads every file of its log, even those from before its snapshot.
            "ETCD_MAX_WALS": "1",
            **once,
        }
        return _HEADING + "".join(f"{name}={_quoted(value)}\n" for name, value in settings.items())

    @contextmanager
    def _file_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            fix = "make sure that run_dir has room, and can be written"
            raise MemberError(f"cannot use {error.filename or self._settings} ({error.strerror}); {fix}") from None


async def _systemctl(*arguments: str, must_work: bool = False) -> process.ProcessResult:
    command = f"`systemctl {arguments[0]} {UNIT}`"
    try:
        async with asyncio.timeout(TIMEOUT):
            result = await process.run("systemctl", b"", [*arguments, _AT_ONCE, UNIT])
    except TimeoutError:
        raise MemberError(f"{command} did not end within {TIMEOUT:g} s; see: systemctl list-jobs") from None
    except OSError as error:
        raise MemberError(
            f"{command} cannot be run ({error.strerror}); two hosts with no witness need systemd"
        ) from None
    if must_work and result.status:
        said = " ".join(result.stderr.decode(errors="replace").split())[:300] or f"exit {result.status}"
        raise MemberError(f"{command} failed ({said}); {SEE_LOG}")
    return result


def _quoted(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _unquoted(value: str) -> str:
    return value.strip('"').replace('\\"', '"').replace("\\\\", "\\")
