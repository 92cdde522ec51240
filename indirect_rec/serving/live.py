"""The one mutable thing: which state is current, and how it stands against a saved folder."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from indirect_rec import storage
from indirect_rec.errors import StorageError
from indirect_rec.serving.fingerprint import Fingerprint, for_saving, for_serving
from indirect_rec.serving.state import State

Change = Callable[[State], State]

# Unsaved changes are kept for `refresh` to apply again, up to this many items and events.
MAX_UNSAVED = 10_000


class Live:
    """Readers take `state` without a lock. Writers hold `lock` and end by swapping it."""

    def __init__(self, state: State, checkout: storage.Checkout | None, is_saved: bool) -> None:
        self.state, self.checkout, self.lock = state, checkout, threading.RLock()
        self._unsaved: list[Change] | None = [] if is_saved else None
        self._unsaved_size = 0
        _EVERY_LIVE.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        with self.lock:
            return Live, (self.state, self.checkout, self._unsaved == [])

    def commit(self, state: State, redo: Change, size: int) -> None:
        """Swap in a changed state; `redo` makes the same change to any other."""
        self._unsaved_size += size
        if self._unsaved is not None and self._unsaved_size <= MAX_UNSAVED:
            self._unsaved.append(redo)
        else:
            self._unsaved = None
        self.state = state

    def save(self, path: str | os.PathLike[str], overwrite: bool) -> None:
        with self.lock:
            root = for_saving(self.state)
            self.checkout = storage.write(path, root, self.checkout, overwrite=overwrite)
            self._unsaved, self._unsaved_size = [], 0

    def refresh(self, discard_changes: bool) -> bool:
        if self.checkout is None:
            raise StorageError("There is no folder to refresh from. Use save() or load() first.")
        if storage.is_current(self.checkout) and (self._unsaved == [] or not discard_changes):
            return False
        with self.lock:
            unsaved = [] if discard_changes else self._unsaved
            if unsaved is None:
                raise StorageError(
                    "The folder has a newer version, and this recommender has unsaved changes too "
                    "large to apply again. Keep them with save(path, overwrite=True), or drop them "
                    "with refresh(discard_changes=True)."
                )
            saved, checkout = storage.read(self.checkout.path, self.checkout)
            needs_model = isinstance(saved, State) and isinstance(
                saved.known.base.model, Fingerprint
            )
            state = for_serving(saved, self.state.known.base.model if needs_model else None)
            for redo in unsaved:
                state = redo(state)
            self.state, self.checkout, self._unsaved = state, checkout, unsaved
            self._unsaved_size *= bool(unsaved)
            return True


_EVERY_LIVE: WeakSet[Live] = WeakSet()


def _new_locks() -> None:
    """A forked child would wait for ever on a lock held by a thread that it doesn't have."""
    for live in _EVERY_LIVE:
        live.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_locks)
