"""Saving a folder that others save too. This needs none of the service's libraries."""

from __future__ import annotations

import time
from pathlib import Path

from indirect_rec.errors import StorageError
from indirect_rec.recommender import Recommender
from indirect_rec.storage.locking import with_lock
from indirect_rec.storage.manifest import MANIFEST

TURN_LOCK = "turn.lock"
PATIENCE, PAUSE = 60.0, 0.05  # seconds


def save_in_turn(rec: Recommender, folder: Path, *, overwrite: bool = False) -> None:
    """Save on top of whatever the folder holds by now, or with `overwrite`, in its place.

    Commands and checkpoints queue on a lock, so that a slow save isn't overtaken for ever. A
    program that saves without the lock can still get in first, and then this tries again.
    """

    def save() -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                if not overwrite:
                    rec.refresh()
                return rec.save(folder, overwrite=overwrite)
            except StorageError as error:
                if error.code != "other_writer" or time.monotonic() > deadline:
                    raise
                time.sleep(PAUSE)

    if (folder / MANIFEST).exists():
        with_lock(folder / TURN_LOCK, save, wait=True)
    else:  # `save` refuses a folder that holds a stray file, as the lock would be.
        rec.save(folder, overwrite=overwrite)
