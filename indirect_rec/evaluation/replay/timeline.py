"""A log in time order, and when each of its items arrives."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from indirect_rec.arrays import Floats, Mask
from indirect_rec.catalogue.dates import PUBLISHED_AT, publication_times
from indirect_rec.data.reading import read_table
from indirect_rec.evaluation.likes import PAIR, is_liked
from indirect_rec.evaluation.splits import shuffled


@dataclass(frozen=True, repr=False, eq=False)
class Timeline:
    """Users and items are numbered by their first events, so a model's rows are their numbers.

    Items that have a date of publication but no events take the last numbers. An item is in the
    catalogue only after its arrival, so no list can know of it from the event that it is to find.
    """

    events: pd.DataFrame
    is_first: Mask  # the first event of its pair
    is_like: Mask  # a first event that is a like
    items: pd.DataFrame  # in order of arrival
    arrivals: Floats  # by number

    @classmethod
    def of(
        cls,
        events: pd.DataFrame,
        items: pd.DataFrame,
        min_weight: float | None,
        rng: np.random.Generator,
    ) -> Timeline:
        """Every event has a timestamp in seconds, and its item has a record."""
        events = shuffled(events, rng)
        numbers, chosen = pd.factorize(events["item_id"])
        events = events.assign(user_id=pd.factorize(events["user_id"])[0], item_id=numbers)
        is_first = ~events.duplicated(PAIR).to_numpy()
        is_like = is_first.copy()
        is_like[is_first] = is_liked(events[is_first], min_weight)

        stated = publication_times(read_table(items, "item_id")[0], np.inf)
        rows = pd.Index(items["item_id"]).get_indexer(chosen)
        unchosen = np.setdiff1d(np.flatnonzero(np.isfinite(stated)), rows)
        unchosen = unchosen[items["item_id"].iloc[unchosen].map(str).to_numpy().argsort()]
        rows = np.r_[rows, unchosen]
        stated, items = stated[rows], items.iloc[rows].assign(item_id=np.arange(len(rows)))

        first_events = events.drop_duplicates("item_id")["timestamp"]
        arrivals = np.minimum(stated, np.r_[first_events, np.full(len(unchosen), np.inf)])
        if (is_edit := np.isfinite(stated) & (stated > arrivals)).any():
            # A date after the first event is that of an edit, which was still to come.
            items[PUBLISHED_AT] = np.where(is_edit, None, items[PUBLISHED_AT])
        # Numbers foretell the order of first events, so they must not settle ties.
        order = np.lexsort([rng.random(len(rows)), arrivals])
        return cls(events, is_first, is_like, items.iloc[order].reset_index(drop=True), arrivals)

    @property
    def times(self) -> Floats:
        return self.events["timestamp"].to_numpy()
