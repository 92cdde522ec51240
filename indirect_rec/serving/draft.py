"""Writes that are made on trial, and count only once they are in the folder's journal file."""

from __future__ import annotations

from typing import Any

from indirect_rec.data.events import Events
from indirect_rec.serving.durable import GATHERED
from indirect_rec.serving.live import Head, Live
from indirect_rec.serving.state import State
from indirect_rec.storage.blobs import to_blob
from indirect_rec.storage.journal_file import Entry, JournalFile, Receipt


class Draft(Live):
    """Continues `origin` while no other writer appends. To `commit`, it must lack no entry."""

    def __init__(self, origin: Live, file: JournalFile) -> None:
        super().__init__(Head(origin.head.state), origin._refit)
        self._origin, self._file, self._entries = origin, file, list[Entry]()
        self._writer = file.writer
        self._calls = max(self.head.state.lineage.last_call(file.writer), file.last_number())

    def commit(self, state: State, now: float, **accepted: Any) -> None:
        ((kind, content),) = accepted.items()
        if len(content):
            entry = Entry(self._calls + 1, now, kind, to_blob(content))
            super().commit(state, now, **accepted)
            self._entries.append(entry)

    def gather(self, events: Events, now: float) -> None:
        """Journal events without applying them. No `commit` may follow on this draft."""
        if len(events):
            self._entries.append(Entry(self._calls + 1, now, GATHERED, to_blob(events)))
            self._calls += 1

    def make_durable(self, receipts: list[Receipt]) -> None:
        """Flush the writes to disk, and only then hand them to the origin."""
        if self._entries or receipts:
            self._file.append(self._entries, receipts)
            self._origin.take_journaled(self.head.state)
