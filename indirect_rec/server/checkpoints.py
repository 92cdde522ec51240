"""Saving the journal's writes into the folder, so that the journal stays short."""

from __future__ import annotations

import time

from indirect_rec.server.folder import ServedFolder
from indirect_rec.server.logs import Trouble
from indirect_rec.server.metrics import Metrics

# A backlog of either size takes a second or two to replay, which every `load` has to do.
MOST_ENTRIES, MOST_BYTES = 10_000, 8 << 20
RETRY_SECONDS = 5.0


class Checkpoints:
    """Decides when a worker saves. It has the state at hand, so no write is applied again."""

    def __init__(self, folder: ServedFolder, interval: float, metrics: Metrics) -> None:
        self._folder, self._interval, self._metrics = folder, interval, metrics
        self._trouble, self._retry_at = Trouble("The checkpoint"), 0.0

    def save_if_due(self, *, is_last: bool = False) -> None:
        """Save if the backlog is old or large, or if the files hold a user who was forgotten."""
        if time.monotonic() < self._retry_at and not is_last:
            return
        try:
            entries, size, forgets, began = self._folder.backlog()
            is_large = entries >= MOST_ENTRIES or size >= MOST_BYTES
            is_due = is_last or forgets or is_large or time.time() - began >= self._interval
            if entries and is_due and self._folder.save(remap=forgets):
                self._trouble.end()
                self._metrics.count("checkpoints", "saved")
        except Exception as error:
            self._trouble.begin(error)
            self._metrics.count("checkpoints", "failed")
            self._retry_at = time.monotonic() + RETRY_SECONDS
