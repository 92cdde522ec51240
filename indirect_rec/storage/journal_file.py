"""The journal file: a service's writes since the folder's last save, in SQLite."""

from __future__ import annotations

import os
import secrets
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

from indirect_rec.errors import StorageError
from indirect_rec.forks import held_across_forks
from indirect_rec.limits import KEY_SECONDS

JOURNAL = "journal.sqlite"
T = TypeVar("T")

_TABLES = (
    "identity (writer INTEGER NOT NULL)",
    # AUTOINCREMENT remembers the highest number, also once its entry is trimmed.
    "entries (number INTEGER PRIMARY KEY AUTOINCREMENT, time REAL, kind TEXT, content BLOB)",
    "receipts (key BLOB PRIMARY KEY, request BLOB, reply TEXT, time REAL) WITHOUT ROWID",
)
_PATIENCE = 30.0  # seconds to wait for SQLite's own lock
# SQLite's connections must not cross a fork, so a fork waits for a visit to end.
_visiting = held_across_forks(threading.RLock())


class Entry(NamedTuple):
    """One accepted write. `content` is a blob, and `kind` says of what."""

    number: int
    time: float
    kind: str
    content: bytes


class Receipt(NamedTuple):
    """The reply to a request that had an idempotency key. `key` and `request` are hashes."""

    key: bytes
    request: bytes
    reply: str
    time: float


class Backlog(NamedTuple):
    """What the journal holds, and the next save will take over."""

    entries: int = 0
    size: int = 0  # in bytes
    forgets: bool = False
    began: float = 0.0  # the time of the oldest entry


class JournalFile:
    """A connection to a folder's journal, for one thread.

    Attributes:
        writer: The negative number under which a state's lineage counts these entries, or 0
            while the file is still being made.
    """

    def __init__(self, folder: Path, mode: str = "rw") -> None:
        self._file = folder / JOURNAL
        with self._explained("open"):
            uri = f"{self._file.absolute().as_uri()}?mode={mode}"
            self._db = sqlite3.connect(uri, _PATIENCE, isolation_level=None, uri=True)
            try:
                # Deleted entries are overwritten, since they may name a forgotten user.
                for setting in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
                    self._db.execute(f"PRAGMA {setting}")
                if mode == "rwc" and not self._read_writer():
                    self._create()
                self.writer = self._read_writer()
            except BaseException:
                self._db.close()
                raise

    def _read_writer(self) -> int:
        if not self._db.execute("PRAGMA user_version").fetchone()[0]:
            return 0
        return self._db.execute("SELECT writer FROM identity").fetchone()[0]

    def _create(self) -> None:
        self._db.execute("PRAGMA auto_vacuum = FULL")  # so that a burst doesn't leave it large
        self._db.execute("PRAGMA journal_mode = WAL")
        with self._transaction():
            if not self._read_writer():
                for table in _TABLES:
                    self._db.execute(f"CREATE TABLE {table}")
                self._db.execute("CREATE INDEX by_time ON receipts (time)")
                self._db.execute("INSERT INTO identity VALUES (?)", [-1 - secrets.randbits(62)])
                self._db.execute("PRAGMA user_version = 1")

    def close(self) -> None:
        """Close the connection."""
        self._db.close()

    def last_number(self) -> int:
        """The highest number that any entry has had."""
        return self._rows("SELECT coalesce(max(seq), 0) FROM sqlite_sequence")[0][0]

    def has_after(self, number: int) -> bool:
        """Whether any entry has a higher number."""
        return bool(self._rows("SELECT 1 FROM entries WHERE number > ? LIMIT 1", number))

    def kinds_after(self, number: int) -> set[str]:
        """The kinds of the entries with higher numbers."""
        rows = self._rows("SELECT DISTINCT kind FROM entries WHERE number > ?", number)
        return {kind for (kind,) in rows}

    def after(self, number: int) -> list[Entry]:
        """The entries with higher numbers, in order."""
        query = "SELECT * FROM entries WHERE number > ? ORDER BY number"
        return list(map(Entry._make, self._rows(query, number)))

    def backlog(self) -> Backlog:
        """Measure the entries without reading them."""
        measures = "count(*), total(length(content)), max(kind = 'forgotten'), min(time)"
        ((entries, size, forgets, began),) = self._rows(f"SELECT {measures} FROM entries")
        return Backlog(entries, int(size), bool(forgets), began or 0.0)

    def receipt(self, key: bytes) -> Receipt | None:
        """The receipt with this key, if there is one."""
        rows = self._rows("SELECT * FROM receipts WHERE key = ?", key)
        return Receipt(*rows[0]) if rows else None

    def append(self, entries: Sequence[Entry], receipts: Sequence[Receipt]) -> None:
        """Store all of these or none, with one flush to disk."""
        with self._explained("write to"), self._transaction():
            self._db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?)", entries)
            self._db.executemany("INSERT INTO receipts VALUES (?, ?, ?, ?)", receipts)

    def trim(self, number: int) -> None:
        """Erase the entries up to this number, which a save holds, and the expired receipts."""
        with self._explained("write to"):
            with self._transaction():
                self._db.execute("DELETE FROM entries WHERE number <= ?", [number])
                self._db.execute(
                    "DELETE FROM receipts WHERE time < (SELECT max(time) FROM receipts) - ?",
                    [KEY_SECONDS],
                )
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # SQLite's own log has copies.

    def _rows(self, query: str, *values: object) -> list[tuple]:
        with self._explained("read"):
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._db:  # It commits, or rolls back.
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise StorageError(
                f"Can't {action} {self._file}: {error}.",
                "Check that the folder is writable and that its disk has room.",
                code="unwritable",
            ) from error
        except sqlite3.DatabaseError as error:
            raise damaged_journal(self._file.parent, error) from error


def damaged_journal(folder: Path, fault: Exception) -> StorageError:
    """The error for a journal that can't be understood."""
    return StorageError(
        f"{folder / JOURNAL} is damaged: {fault}. Restore the folder from a copy, or stop the "
        f"service and delete {JOURNAL}*, which loses the writes since the last save."
    )


def visit(folder: Path, job: Callable[[JournalFile], T]) -> T | None:
    """Run `job` on a connection of its own, or return None if the folder has no journal."""
    if not os.path.exists(os.path.join(folder, JOURNAL)):
        return None
    with _visiting, closing(_opened(folder)) as journal:
        return job(journal) if journal.writer else None


def _opened(folder: Path) -> JournalFile:
    try:
        return JournalFile(folder)
    except StorageError as error:
        # SQLite makes two helper files even to read. A read-only folder or a full disk refuses
        # them, but then no one is writing, and without a log the main file holds everything.
        log = folder / f"{JOURNAL}-wal"
        if error.code != "unwritable" or (log.exists() and log.stat().st_size):
            raise
        return JournalFile(folder, "ro&immutable=1")
