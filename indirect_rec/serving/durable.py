"""The writes that a service has put in a folder's journal file, and no save holds yet."""

from __future__ import annotations

import logging
import time
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from indirect_rec import storage
from indirect_rec.data.events import Events
from indirect_rec.errors import IndirectRecError, StorageError
from indirect_rec.serving.journal import Changes, replayed
from indirect_rec.serving.lineage import Lineage
from indirect_rec.serving.state import State
from indirect_rec.storage.blobs import from_blob
from indirect_rec.storage.journal_file import Entry, JournalFile, damaged_journal, visit

# An entry takes a few milliseconds, so these many take about a second, and a moment.
MOST_SINGLY, FEW = 256, 16

GATHERED = "gathered"  # the kind of events that were stored to be applied together

log = logging.getLogger(__name__)


class Tail(NamedTuple):
    """The entries of a folder's journal that some state lacks."""

    folder: Path
    writer: int
    entries: list[Entry]

    def applied(self, state: State, patience: float) -> State:
        """Make the writes again, one by one unless the oldest is over `patience` seconds old.

        The ranker's signals depend a little on how events were batched, so only the same calls
        give the same lists. To catch up, consecutive entries of one kind go in as one call.
        """
        count = len(self.entries)
        is_behind = count > MOST_SINGLY or (
            count > FEW and time.time() - self.entries[0].time > patience
        )

        def call(entry: Entry) -> object:
            return entry.kind if is_behind or entry.kind == GATHERED else entry.number

        for _, run in groupby(self.entries, call):
            state = self._with_run(state, list(run))
        return state

    def _with_run(self, state: State, run: list[Entry]) -> State:
        changes = self._changes(state, run)
        try:
            return replayed((changes,), state, state.catalogue, run[-1].time)
        except IndirectRecError as error:
            # Another process has saved something that contradicts an entry, such as item 7 for
            # its item "7". That must not make the folder unreadable.
            if half := len(run) // 2:
                return self._with_run(self._with_run(state, run[:half]), run[half:])
            log.warning(
                "Write %s in the journal of %s conflicts with a later save (%s), and is left out.",
                *(run[0].number, self.folder, type(error).__name__),
            )
            return replace(state, lineage=state.lineage.including(self.writer, run[0].number))

    def _changes(self, state: State, run: list[Entry]) -> Changes:
        try:
            contents = [from_blob(entry.content) for entry in run]
        except ValueError as error:
            raise damaged_journal(self.folder, error) from None
        if run[0].kind not in ("events", GATHERED):
            pieces = [
                Changes.of_call(self.writer, entry.number, entry.time, **{entry.kind: content})
                for entry, content in zip(run, contents, strict=True)
            ]
            return Changes.merged(pieces)
        events, accepted = Events.stack(contents), [entry.time for entry in run]
        if state.forgotten.times.max(initial=-np.inf) > min(accepted):  # by another process
            times = np.repeat(accepted, list(map(len, contents)))
            events = events.take(state.forgotten.last_times(events.users) <= times)
        return Changes.of_call(self.writer, run[-1].number, run[-1].time, events=events)


def has_tail(folder: Path, lineage: Lineage) -> bool:
    """Whether the folder's journal has entries that a state of this lineage lacks."""
    return bool(visit(folder, lambda file: file.has_after(lineage.last_call(file.writer))))


def read_tail(checkout: storage.Checkout, lineage: Lineage) -> Tail | None:
    """The entries beyond a lineage, or None if a later save may have trimmed some of them."""

    def read(file: JournalFile) -> Tail:
        return Tail(checkout.path, file.writer, file.after(lineage.last_call(file.writer)))

    if (tail := visit(checkout.path, read)) is None:
        return Tail(checkout.path, 0, [])
    return tail if storage.is_current(checkout) else None


def past_the_journal(folder: Path, lineage: Lineage) -> Lineage:
    """The lineage for a save that discards whatever the folder holds."""
    return visit(folder, lambda file: lineage.including(file.writer, file.last_number())) or lineage


def trim(folder: Path, saved: Lineage) -> None:
    """Erase the entries that a save holds. What can't go now goes at the next save."""
    with suppress(StorageError):
        visit(folder, lambda file: file.trim(saved.last_call(file.writer)))
