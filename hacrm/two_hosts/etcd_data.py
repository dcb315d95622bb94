"""The sets of data of this host's etcd member: one folder each, under `two_hosts.etcd_data`."""

import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hacrm.two_hosts.seams import MemberError
from hacrm.two_hosts.wal import NoVote, Wal, WalError

_NAME = re.compile(r"[0-9a-f]{12}")
_DISCARDED = re.compile(r"[0-9a-f]{12}\.discarded")
PATIENCE = 60.0


class DataSets:
    """Every method but `folder` blocks, and may raise MemberError.

    They take turns, because the thread of a call that was cancelled runs on.
    """

    def __init__(self, root: str) -> None:
        self._root = Path(root)
        self._turn = threading.Lock()
        self._logs: dict[str, Wal] = {}

    def folder(self, name: str) -> Path:
        if not _NAME.fullmatch(name):
            raise MemberError(f"{name!r} is not the name of a set of etcd's data, which has 12 hex digits")
        return self._root / name

    def exists(self, name: str) -> bool:
        with self._working():
            return self._log(name).has_begun()

    def check(self, name: str) -> None:
        with self._working():
            self._begun_log(name).check()

    def commit_all(self, name: str) -> None:
        with self._working():
            self._begun_log(name).commit_all()

    def clear_unfinished(self, name: str) -> None:
        """Moves aside what a first start left if it saved no entry, since etcd may be unable to go on from there."""
        with self._working():
            made, aside = self.folder(name) / "member", self.folder(name) / "member.unfinished"
            if made.exists() and not self._log(name).has_begun():
                with suppress(FileNotFoundError):
                    shutil.rmtree(aside)
                made.rename(aside)

    def surplus(self, keep: set[str]) -> list[str]:
        """Returns the sets that are not in `keep`, except the one that was written last."""
        with self._working():
            return sorted((name for name in self._folders(_NAME) if name not in keep), key=self._recency)[:-1]

    def delete(self, names: list[str]) -> None:
        with self._working():
            for name in names:  # The new name keeps a set that is half deleted from being taken for data.
                self.folder(name).rename(self._root / f"{name}.discarded")
                self._logs.pop(name, None)
            for name in self._folders(_DISCARDED):
                shutil.rmtree(self._root / name)

    def _recency(self, name: str) -> tuple[bool, float]:
        written = [path.stat().st_mtime for path in self.folder(name).glob("member/wal/*.wal")]
        return self._log(name).has_begun(), max(written, default=0.0)

    def _folders(self, pattern: re.Pattern[str]) -> list[str]:
        with suppress(FileNotFoundError), os.scandir(self._root) as entries:
            return [
                each.name for each in entries if pattern.fullmatch(each.name) and each.is_dir(follow_symlinks=False)
            ]
        return []

    def _log(self, name: str) -> Wal:
        return self._logs.setdefault(name, Wal(self.folder(name)))

    def _begun_log(self, name: str) -> Wal:
        if not self._log(name).has_begun():
            raise NoVote(f"it has no data in {self.folder(name)}")
        return self._log(name)

    @contextmanager
    def _working(self) -> Iterator[None]:
        if not self._turn.acquire(timeout=PATIENCE):
            raise MemberError(f"{self._root} does not answer; check its disk")
        try:
            yield
        except NoVote as error:
            fix = "it needs the other host, so bring that back"
            raise MemberError(f"this host's etcd member cannot go on alone, because {error}; {fix}") from None
        except WalError as error:
            fix = "check this host's disk, and keep the other host's data, which may be the only whole copy"
            raise MemberError(f"etcd's log cannot be used: {error}; {fix}") from None
        except OSError as error:
            where = error.filename or self._root
            raise MemberError(f"cannot use {where} ({error.strerror}); check its disk and its permissions") from None
        finally:
            self._turn.release()
