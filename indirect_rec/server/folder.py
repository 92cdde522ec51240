"""One worker's view of the folder: a snapshot to read, and a way to write durably."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from indirect_rec import storage
from indirect_rec.errors import StorageError
from indirect_rec.recommender import Recommender
from indirect_rec.server.ids import IdReader
from indirect_rec.server.intake import Intake
from indirect_rec.server.turns import TURN_LOCK
from indirect_rec.server.warming import build_indexes
from indirect_rec.serving.draft import Draft
from indirect_rec.serving.durable import GATHERED
from indirect_rec.serving.live import Live
from indirect_rec.storage.journal_file import Backlog, JournalFile, Receipt
from indirect_rec.storage.locking import with_lock
from indirect_rec.wrapping.profiles import with_fresh_profiles

APPEND_LOCK = "journal.lock"
MOST_LAG = 0.5  # seconds behind the journal, from which a worker takes its entries in bulk
T = TypeVar("T")


@dataclass(frozen=True)
class Snapshot:
    """What requests read. It holds only writes that are on disk, and it never changes."""

    rec: Recommender
    version: int
    users: IdReader
    items: IdReader
    id_column: str


@dataclass(frozen=True)
class Transaction:
    """Writes to `rec`, and `receipts`, reach the disk together or not at all."""

    rec: Recommender
    receipts: list[Receipt]
    find_receipt: Callable[[bytes], Receipt | None]


class ServedFolder:
    """Any thread may read the attributes. The methods are for one thread, the worker's writer.

    Attributes:
        snapshot: What requests read.
        waiting_users: Those who have events that this worker has stored, and not yet applied.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._journal: JournalFile | None = None
        self.waiting_users: set[Any] = set()
        self._load()

    def _load(self) -> None:
        self._live = Live.of_folder(self._path, None, with_fresh_profiles)
        self._live.patience = MOST_LAG
        self._rec = Recommender(self._live, time.time)
        self.snapshot = self._prepared()

    def follow(self) -> None:
        """Take in the other workers' writes, and any new version."""
        if self._lags():
            self._rec.refresh()
            self._publish()
        self.waiting_users = set()

    def transact(self, job: Callable[[Transaction], T], *, gathers: bool = False) -> T:
        """Run `job` on the latest state, and flush its writes before anyone can read them.

        Args:
            job: Makes the writes.
            gathers: The job only observes, and its events may wait for the next `follow`.

        Raises:
            StorageError: The folder can't be read or written. The snapshot lacks the writes.
        """

        def alone() -> T:
            journal = self.open_journal()
            if not (gathers and self._lacks_only_events(journal)):
                self.follow()
            draft = Draft(self._live, journal)
            rec = Intake(draft, self.waiting_users) if gathers else Recommender(draft, time.time)
            transaction = Transaction(rec, [], journal.receipt)
            result = job(transaction)
            draft.make_durable(transaction.receipts)
            return result

        if not gathers:
            self.follow()  # Most of the catching up, before the other workers have to wait for it.
        try:
            result = with_lock(self._path / APPEND_LOCK, alone, wait=True)
        except OSError as error:
            raise StorageError(
                f"Can't write to {self._path}: {error.strerror}.", code="unwritable"
            ) from None
        self._publish()
        return result

    def backlog(self) -> Backlog:
        """What the journal holds."""
        return (self._journal and self._journal.backlog()) or Backlog()

    def save(self, *, remap: bool) -> bool:
        """Make a checkpoint, or return False if someone else is saving.

        Args:
            remap: Load the result, because the save replaces files that are mapped here.
        """

        def alone() -> bool:
            self.follow()
            if not self.backlog().entries:  # Another worker has just done it.
                return False
            self._rec.save(self._path)
            self._load() if remap else self._publish()
            return True

        try:
            return with_lock(self._path / TURN_LOCK, alone)
        except BlockingIOError:
            return False
        except StorageError as error:
            if error.code != "other_writer":
                raise
            return False

    def open_journal(self) -> JournalFile:
        """The connection to the journal, which is made on first use."""
        if self._journal is None:
            self._journal = JournalFile(self._path, "rwc")
        return self._journal

    def close(self) -> None:
        """Close the journal. The last to do so removes SQLite's helper files."""
        if self._journal:
            self._journal.close()

    def _lags(self) -> bool:
        """A quicker look than `refresh` takes, as this connection stays open."""
        (state, checkout, _, _), journal = self._live.head, self._journal
        if journal is None or checkout is None:
            return True
        has_tail = journal.has_after(state.lineage.last_call(journal.writer))
        return has_tail or not storage.is_current(checkout)

    def _lacks_only_events(self, journal: JournalFile) -> bool:
        state, checkout, _, _ = self._live.head
        kinds = journal.kinds_after(state.lineage.last_call(journal.writer))
        return kinds <= {GATHERED} and checkout is not None and storage.is_current(checkout)

    def _publish(self) -> None:
        if self._rec.version != self.snapshot.version:
            self.snapshot = self._prepared()
        elif self._rec.state is not self.snapshot.rec.state:
            self.snapshot = replace(self.snapshot, rec=self._rec.copy())

    def _prepared(self) -> Snapshot:
        rec, schema = self._rec.copy(), self._rec.schema
        build_indexes(rec)
        users, items = IdReader(schema.user_ids), IdReader(schema.item_ids)
        return Snapshot(rec, self._rec.version, users, items, schema.id_column)
