"""The store's rules in SQL. Everything here blocks, and runs inside one transaction."""

from collections.abc import Sequence
from sqlite3 import Connection

from hacore.store.base import Batch, Delete, Entry, Guard, Put, StoreSnapshot, Write, check_resumable
from hacore.store.memory import HISTORY, holds

SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS head (revision INTEGER NOT NULL, compacted INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS entries (
    cluster TEXT, key TEXT, value BLOB NOT NULL, revision INTEGER NOT NULL, PRIMARY KEY (cluster, key)
);
CREATE TABLE IF NOT EXISTS history (revision INTEGER NOT NULL, cluster TEXT NOT NULL, key TEXT NOT NULL, value BLOB);
CREATE INDEX IF NOT EXISTS history_by_revision ON history (revision);
INSERT INTO head SELECT 1, 1 WHERE NOT EXISTS (SELECT * FROM head);
PRAGMA user_version = 1;
COMMIT;
"""
UNDER = "cluster = ? AND key >= ? AND key < ?"
LAST_CHARACTER = "\U0010ffff"


def read(db: Connection, cluster: str, prefix: str) -> StoreSnapshot:
    revision, _ = _head(db)
    rows = db.execute(f"SELECT key, value, revision FROM entries WHERE {UNDER} ORDER BY key", _span(cluster, prefix))
    return StoreSnapshot(revision, {key: Entry(value, put) for key, value, put in rows})


def since(db: Connection, cluster: str, prefix: str, after: int) -> Batch:
    revision, compacted = _head(db)
    check_resumable(after, compacted, revision)
    rows = db.execute(
        f"SELECT key, value, revision FROM history WHERE revision > ? AND {UNDER} ORDER BY revision, rowid",
        (after, *_span(cluster, prefix)),
    )
    return Batch(revision, [(key, None if value is None else Entry(value, put)) for key, value, put in rows])


def commit(db: Connection, cluster: str, guards: Sequence[Guard], writes: Sequence[Write]) -> int | None:
    if not all(holds(guard, _entry(db, cluster, guard.key)) for guard in guards):
        return None
    before, compacted = _head(db)
    revision = before + 1
    changes = [(revision, cluster, *change) for write in writes for change in _apply(db, cluster, write, revision)]
    if not changes:
        return before
    db.executemany("INSERT INTO history VALUES (?, ?, ?, ?)", changes)
    compacted = max(compacted, revision - HISTORY)
    db.execute("DELETE FROM history WHERE revision <= ?", (compacted,))
    db.execute("UPDATE head SET revision = ?, compacted = ?", (revision, compacted))
    return revision


def _apply(db: Connection, cluster: str, write: Write, revision: int) -> list[tuple[str, bytes | None]]:
    if isinstance(write, Put):
        db.execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", (cluster, write.key, write.value, revision))
        return [(write.key, write.value)]
    if isinstance(write, Delete):
        rows = db.execute("DELETE FROM entries WHERE cluster = ? AND key = ? RETURNING key", (cluster, write.key))
    else:
        rows = db.execute(f"DELETE FROM entries WHERE {UNDER} RETURNING key", _span(cluster, write.key))
    return [(key, None) for (key,) in sorted(rows)]


def _entry(db: Connection, cluster: str, key: str) -> Entry | None:
    row = db.execute("SELECT value, revision FROM entries WHERE cluster = ? AND key = ?", (cluster, key)).fetchone()
    return Entry(*row) if row else None


def _head(db: Connection) -> tuple[int, int]:
    revision, compacted = db.execute("SELECT revision, compacted FROM head").fetchone()
    return revision, compacted


def _span(cluster: str, prefix: str) -> tuple[str, str, str]:
    return cluster, prefix, prefix + LAST_CHARACTER
