"""When events are delivered and the model is retrained, and which visits are judged."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp

from indirect_rec.arrays import Floats, Rows, Sparse
from indirect_rec.caching import lazy
from indirect_rec.errors import EventError
from indirect_rec.evaluation.replay.timeline import Timeline
from indirect_rec.numerics.sparse import offsets

# The end of the log is most like the present, and the rest is enough to train a typical model.
REPLAYED_SHARE = 0.25
# Batches hold equal numbers of likes, so they follow the log's tempo through nights and outages.
# Fewer than a hundred show no trend. The two upper limits bound the work, and keep batches short.
MIN_BATCH, MAX_BATCHES, MAX_REPLAYED = 100, 200, 200_000
# A model serves a third of the replay: long enough to go stale, and the work stays small.
N_MODELS = 3
# With fewer, an interval says nothing.
MIN_VISITORS = 30


class TooLittle(EventError):
    """The log can't be replayed. The message ends a sentence that says so."""


@dataclass(frozen=True, repr=False, eq=False)
class Visits:
    """A visit is what one user does within one batch, and it asks for a list at one moment.

    They are in time order, and the matrices are visits by items.
    """

    users: Rows
    moments: Floats
    batches: Rows
    liked: Sparse  # earlier in this visit; the values rise with time
    met: Sparse  # earlier in this visit, liked or not
    seen: Sparse  # at any earlier time
    wanted: Sparse  # liked in the rest of this visit, and in the catalogue at its moment


@dataclass(frozen=True, repr=False, eq=False)
class Schedule:
    """Batch `b` is the events from `edges[b]` to `edges[b + 1]`, and is delivered after them."""

    line: Timeline
    edges: Rows
    visits: Visits

    @classmethod
    def of(
        cls, line: Timeline, cutoff: float | None, max_visits: int, rng: np.random.Generator
    ) -> Schedule:
        edges = _edges(line, cutoff)
        return cls(line, edges, _visits(line, edges, max_visits, rng))

    @property
    def n_batches(self) -> int:
        return len(self.edges) - 1

    @lazy
    def starts(self) -> Floats:
        """The time of each batch's first event."""
        return self.line.times[self.edges[:-1]]

    @property
    def end(self) -> float:
        return self.line.times.item(self.edges[-1] - 1)

    @property
    def batch_seconds(self) -> float:
        """How long a batch usually lasts."""
        lengths = np.diff(self.starts) if self.n_batches > 1 else self.end - self.starts
        return float(np.median(lengths))

    @lazy
    def trainings(self) -> Rows:
        """The batches that begin with a newly trained model."""
        return np.unique(np.arange(N_MODELS) * self.n_batches // N_MODELS)

    def visits_in(self, batch: int) -> Rows:
        return np.arange(*self.visits.batches.searchsorted([batch, batch + 1]))


def _edges(line: Timeline, cutoff: float | None) -> Rows:
    """No edge parts events with the same timestamp, as nothing says which came first."""
    likes = line.times[line.is_like]
    if not len(likes) or likes[0] == likes[-1]:
        raise TooLittle("all its likes have the same timestamp")
    if cutoff is None:
        cutoff = likes[-min(int(REPLAYED_SHARE * len(likes)) + 1, MAX_REPLAYED)]
    first = likes.searchsorted(cutoff) or likes.searchsorted(likes[0], "right")
    replayed = likes[first : first + MAX_REPLAYED]
    if not len(replayed):
        raise TooLittle("it has no likes after the cutoff")
    n_batches = np.clip(len(replayed) // MIN_BATCH, 1, MAX_BATCHES)
    starts = np.unique(replayed[np.arange(n_batches) * len(replayed) // n_batches])
    return np.r_[line.times.searchsorted(starts), line.times.searchsorted(replayed[-1], "right")]


def _visits(line: Timeline, edges: Rows, most: int, rng: np.random.Generator) -> Visits:
    batches = edges.searchsorted(np.arange(len(line.events)), "right") - 1
    firsts = line.events.assign(batch=batches, is_like=line.is_like)[line.is_first]
    firsts = firsts.sort_values("user_id", kind="stable", ignore_index=True)
    users, items, times, batch, is_like = (
        firsts[name].to_numpy() for name in ("user_id", "item_id", "timestamp", "batch", "is_like")
    )
    is_start = np.r_[True, (users[1:] != users[:-1]) | (batch[1:] != batch[:-1])]
    bounds = np.r_[np.flatnonzero(is_start), len(firsts)]
    is_replayed = (batch[bounds[:-1]] >= 0) & (batch[bounds[:-1]] < len(edges) - 1)
    starts, stops = bounds[:-1][is_replayed], bounds[1:][is_replayed]
    # A basket has one timestamp, so it is asked for whole.
    moments = np.flatnonzero(is_start | np.r_[True, times[1:] != times[:-1]])
    asks = moments[rng.integers(moments.searchsorted(starts), moments.searchsorted(stops))]

    def between(starts: Rows, stops: Rows) -> pd.DataFrame:
        visits = np.arange(len(starts)).repeat(stops - starts)
        rows = np.arange(len(visits)) + (starts - offsets(stops - starts)[:-1])[visits]
        return pd.DataFrame({"visit": visits, "item": items[rows], "is_like": is_like[rows]})

    def findable(asks: Rows, stops: Rows) -> pd.DataFrame:
        later = between(asks, stops)
        has_arrived = line.arrivals[later["item"]] < times[asks[later["visit"]]]
        return later[later["is_like"] & has_arrived]

    judged = np.unique(findable(asks, stops)["visit"])
    if (n_visitors := len(np.unique(users[asks[judged]]))) < MIN_VISITORS:
        raise TooLittle(
            f"only {n_visitors} users like an item in its last part, and it takes {MIN_VISITORS}"
        )
    judged = rng.permutation(judged)[:most]
    judged = judged[times[asks[judged]].argsort(kind="stable")]
    starts, asks, stops = starts[judged], asks[judged], stops[judged]

    def matrix(pairs: pd.DataFrame, values: object = 1) -> Sparse:
        entries = np.full(len(pairs), values), (pairs["visit"], pairs["item"])
        return sp.csr_matrix(entries, (len(judged), len(line.arrivals)))

    met = between(starts, asks)
    liked = met[met["is_like"]]
    return Visits(
        users[asks],
        times[asks],
        batch[asks],
        liked=matrix(liked, liked.index + 1),
        met=matrix(met),
        seen=matrix(between(users.searchsorted(users[asks]), asks)),
        wanted=matrix(findable(asks, stops)),
    )
