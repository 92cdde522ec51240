"""Saving the journal's writes into the folder, so that the journal stays short."""

from __future__ import annotations

import time
from pathlib import Path

from indirect_rec.constructors import load
from indirect_rec.recommender import Recommender
from indirect_rec.server.logs import Trouble
from indirect_rec.server.metrics import Metrics
from indirect_rec.server.turns import save_in_turn
from indirect_rec.storage.journal_file import Backlog, JournalFile, visit

# A backlog of either size takes about a second to replay, which every `load` has to do.
MOST_ENTRIES, MOST_BYTES = 10_000, 8 << 20
RETRY_SECONDS = 5.0


class Checkpoints:
    """Runs in the main process, which answers no requests, so that a save delays none."""

    def __init__(self, folder: Path, interval: float, metrics: Metrics) -> None:
        self._folder, self._interval, self._metrics = folder, interval, metrics
        self._rec: Recommender | None = None
        self._trouble, self._latest = Trouble("The checkpoint"), time.monotonic()

    def save_if_due(self, *, is_last: bool = False) -> None:
        """Save if the backlog is old or large, or if the files hold a user who was forgotten."""
        waited = time.monotonic() - self._latest
        if self._trouble and waited < RETRY_SECONDS and not is_last:
            return
        try:
            with self._trouble:
                entries, size, forgets = visit(self._folder, JournalFile.backlog) or Backlog()
                is_urgent = is_last or forgets or entries >= MOST_ENTRIES or size >= MOST_BYTES
                if entries and (is_urgent or self._trouble or waited >= self._interval):
                    self._save()
                elif self._rec and not entries:  # Or it would keep a replaced version's files.
                    self._rec.refresh()
        except Exception:
            self._latest = time.monotonic()
            self._metrics.count("checkpoints", "failed")

    def _save(self) -> None:
        self._rec = self._rec or load(self._folder)
        save_in_turn(self._rec, self._folder)
        self._latest = time.monotonic()
        self._metrics.count("checkpoints", "saved")

    def release(self) -> None:
        """Let go of the state, which a forked worker would otherwise keep for good."""
        self._rec = None
