"""Load a data folder and hide some of its items.

A data folder holds `interactions.csv` (`user_id`, `item_id`, optionally `timestamp`) and
`items.csv` (`item_id` and content columns).
"""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from indirect_rec.evaluation.splits import Split, split_at_random, split_by_time
from indirect_rec.evaluation.training import in_likes


def read_folder(folder: str | Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the folder's interactions and items, with ids as text."""
    ids_as_text = {"user_id": str, "item_id": str}
    return (
        pd.read_csv(Path(folder, "interactions.csv"), converters=ids_as_text),
        pd.read_csv(Path(folder, "items.csv"), converters=ids_as_text),
    )


def make_split(
    events: pd.DataFrame, items: pd.DataFrame, *, cutoff: str | None = None, seed: int = 0
) -> Split:
    """Hide a random fifth of the items, or those that arrive from `cutoff` on.

    Every user-item pair counts once, whatever its rating or quantity.
    """
    events = events.drop(columns="weight", errors="ignore")
    if cutoff is None:
        split = split_at_random(events, items, seed=seed)
    else:
        split = split_by_time(events, items, cutoff=cutoff, seed=seed)
    return in_likes(split)


def load_split(folder: str | Path, *, cutoff: str | None = None, seed: int = 0) -> Split:
    """Read a data folder and split it."""
    return make_split(*read_folder(folder), cutoff=cutoff, seed=seed)
