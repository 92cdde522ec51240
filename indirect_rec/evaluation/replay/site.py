"""The recommender as a site runs it, through the calls that any program has."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from indirect_rec.arguments import Ranking
from indirect_rec.arrays import Rows, Sparse
from indirect_rec.constructors import wrap
from indirect_rec.errors import ContentError
from indirect_rec.evaluation.metrics import EMPTY
from indirect_rec.evaluation.replay.schedule import Visits
from indirect_rec.evaluation.replay.timeline import Timeline


class Site:
    """It is told of items and events up to its own clock, and of nothing later."""

    def __init__(
        self, line: Timeline, now: float, model: Any, past: pd.DataFrame, options: dict[str, Any]
    ) -> None:
        self._line, self._now = line, now
        self._arrivals = line.arrivals[line.items["item_id"]]
        self._n_published = self._arrivals.searchsorted(now)
        catalogue = line.items[: self._n_published]
        options = options | {"interactions": past, "clock": lambda: self._now}
        self._rec = wrap(model, catalogue, **options)

    def advance(self, now: float) -> None:
        """Move the clock, and publish the items that have arrived."""
        self._now, n_arrived = now, self._arrivals.searchsorted(now)
        if n_arrived > self._n_published:
            records = self._line.items[self._n_published : n_arrived]
            try:
                self._rec.add_items(records)
            except ContentError:
                self._rec.add_items(self._without_strays(records))
            self._n_published = n_arrived

    def observe(self, events: pd.DataFrame) -> None:
        self._rec.observe(events)

    def retrain(self, model: Any, past: pd.DataFrame) -> None:
        self._rec = self._rec.rewrap(model, interactions=past)

    def lists(self, visits: Visits, rows: Rows, n: int, ranking: Ranking | None) -> Rows:
        """Serve visits of different users, each with what it has chosen so far."""
        served = self._rec.recommend_many(
            visits.users[rows],
            n,
            history=self._published(visits.liked[rows]),
            exclude=self._published(visits.met[rows]),
            ranking=ranking,
            on_unknown="fallback",
        )
        lists = np.full((len(rows), n), EMPTY)
        for row, entries in zip(lists, served, strict=True):
            row[: len(entries)] = entries.ids
        return lists

    def _without_strays(self, records: pd.DataFrame) -> pd.DataFrame:
        """Blank the cells that `add_items` refuses, which `wrap` would count as missing."""

        def is_refused(cells: pd.DataFrame) -> bool:
            try:
                self._rec.copy().add_items(cells)
            except ContentError:
                return True
            return False

        for name in records.columns.drop("item_id"):
            if is_refused(cells := records[["item_id", name]]):
                strays = [is_refused(cells[row : row + 1]) for row in range(len(cells))]
                records = records.assign(**{name: records[name].mask(strays, None)})
        return records

    def _published(self, chosen: Sparse) -> list[list[int] | None]:
        """Each row's items that are in the catalogue, in the order of their values."""
        lists = []
        for start, stop in zip(chosen.indptr[:-1], chosen.indptr[1:], strict=True):
            items = chosen.indices[start:stop][chosen.data[start:stop].argsort()]
            lists.append(items[self._line.arrivals[items] < self._now].tolist() or None)
        return lists
