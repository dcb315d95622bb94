"""One connection on a thread of its own, so that the event loop never waits for a lock or a disk."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from hacore.store.base import StoreError, StoreFull
from hacore.store.sqlite.tables import SCHEMA

T = TypeVar("T")

LOCK_RETRY = 0.002


class Worker:
    """Runs transactions one at a time. Only its thread touches the connection.

    It connects again after an error, and when the file has been removed or replaced.
    """

    def __init__(self, path: str, begin: str) -> None:
        self._path = path
        self._begin = begin
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._db: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._closed = False

    async def transact(self, work: Callable[[sqlite3.Connection], T], timeout: float) -> T:
        if self._closed:
            raise StoreError(f"the store {self._path} is closed")
        job = self._thread.submit(self._when_unlocked, work, time.monotonic() + timeout)
        try:
            async with asyncio.timeout(timeout):
                return await asyncio.wrap_future(job)
        except TimeoutError:
            raise StoreError(
                f"the store {self._path} did not answer in {timeout:g} s; a paused process may hold its lock"
            ) from None
        except sqlite3.Error as error:
            kind = StoreFull if _code(error) == sqlite3.SQLITE_FULL else StoreError
            raise kind(f"cannot use the store {self._path}: {error}") from None

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            await asyncio.wrap_future(self._thread.submit(self._disconnect))
            self._thread.shutdown(wait=False)

    def _when_unlocked(self, work: Callable[[sqlite3.Connection], T], deadline: float) -> T:
        # SQLite's own waiting backs off to 100 ms, and is skipped while the file is being set up.
        while time.monotonic() < deadline and not self._closed:
            try:
                with self._connection() as db:
                    db.execute(self._begin)
                    return work(db)
            except sqlite3.Error as error:
                if _code(error) != sqlite3.SQLITE_BUSY:
                    self._disconnect()
                    raise
            time.sleep(LOCK_RETRY)
        raise TimeoutError

    def _connection(self) -> sqlite3.Connection:
        if self._inode != _inode_of(self._path):
            self._disconnect()  # the file was removed or replaced, and others are using the new one
        if self._db is None:
            self._db = _connect(self._path)
            self._inode = _inode_of(self._path)
        return self._db

    def _disconnect(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None


def _connect(path: str) -> sqlite3.Connection:
    with suppress(OSError):  # SQLite would make it readable by all. Its other two files take this one's mode
        os.mknod(path, 0o600)
    db = sqlite3.connect(path, timeout=0, isolation_level=None)
    try:
        # With a write-ahead log, readers never wait for a writer, and the write lock is not held across a disk flush.
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
        if db.execute("PRAGMA user_version").fetchone() == (0,):
            db.executescript(SCHEMA)
    except sqlite3.Error:
        db.close()
        raise
    return db


def _inode_of(path: str) -> int | None:
    with suppress(OSError):
        return os.stat(path).st_ino
    return None


def _code(error: sqlite3.Error) -> int:
    """Returns SQLite's primary result code, without the extended bits."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
