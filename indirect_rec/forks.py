"""Locks that a fork waits for. A child would inherit them held, by a thread that it lacks."""

from __future__ import annotations

import os
import threading
from typing import Any


def held_across_forks(lock: Any) -> Any:
    """Forks take these locks in the reverse of the order in which they were registered."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock


# For imports that are put off until a call needs them, since Python locks a module as it loads.
importing = held_across_forks(threading.RLock())
