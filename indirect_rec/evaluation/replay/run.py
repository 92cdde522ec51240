"""The replay itself: items as they come, events in batches, and retrains."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from indirect_rec.arguments import Ranking
from indirect_rec.arrays import Rows, Sparse
from indirect_rec.errors import IndirectRecWarning
from indirect_rec.evaluation.baselines import BASE_ALONE, TRENDING, by_score
from indirect_rec.evaluation.metrics import EMPTY, ndcg
from indirect_rec.evaluation.replay import rivals
from indirect_rec.evaluation.replay.durations import duration, moment
from indirect_rec.evaluation.replay.figures import Replay, measure
from indirect_rec.evaluation.replay.schedule import Schedule
from indirect_rec.evaluation.replay.site import Site
from indirect_rec.evaluation.replay.timeline import Timeline
from indirect_rec.evaluation.training import as_likes, train_als

# A batch's visits are served in this many calls, between which the catalogue catches up.
CALLS_PER_BATCH = 4


@dataclass(eq=False, repr=False)
class Trainer:
    """Trains on the events so far, with the user's function or else the default ALS."""

    line: Timeline
    train: Callable[[Sparse], Any] | None
    min_weight: float | None
    seed: int
    alpha: float | None = None  # chosen once, as a site would

    def events(self, start: int, stop: int) -> pd.DataFrame:
        """Some of the log's events, in the units of the model."""
        events = self.line.events[start:stop]
        if self.train:
            return events.drop(columns="least_like", errors="ignore")
        # The default model counts a pair once, so one that it was told of before is left out.
        is_fresh = pd.Series(self.line.is_first[start:stop], events.index)
        is_fresh = is_fresh.groupby([events["user_id"], events["item_id"]]).transform("any")
        return as_likes(events[is_fresh], self.min_weight)

    def fit(self, past: pd.DataFrame) -> Any:
        weights = past.get("weight", np.ones(len(past)))
        matrix = sp.csr_matrix((weights, (past["user_id"], past["item_id"])), dtype=np.float32)
        if self.train:
            return self.train(matrix)
        model = train_als(matrix, alpha=self.alpha, seed=self.seed)
        self.alpha = model.alpha
        return model


def replay(
    schedule: Schedule, trainer: Trainer, name: str, n: int, options: dict[str, Any]
) -> Replay:
    """`options` are `wrap`'s, and `name` is what the tables call its lists."""
    rankings: dict[str, Ranking | None] = {name: None}
    if options["ranking"] != "score":
        rankings[by_score(name)] = "score"
    with warnings.catch_warnings():
        # The same content has been wrapped once already, with any warnings that it calls for.
        warnings.simplefilter("ignore", IndirectRecWarning)
        lists, alone, n_known = _serve(schedule, trainer, rankings, n, options)
    half_life, trending = _best_trending(schedule, n)
    visits, n_batches, n_retrains = schedule.visits, schedule.n_batches, len(schedule.trainings) - 1
    description = (
        f"Replayed {moment(schedule.starts[0])} to {moment(schedule.end)}: "
        f"{n_batches} batch{'es' * (n_batches != 1)} of events, about "
        f"{duration(schedule.batch_seconds)} each, and {n_retrains} "
        f"retrain{'s' * (n_retrains != 1)}.\n{len(visits.users):,} visits by "
        f"{len(np.unique(visits.users)):,} users are judged. Trending does best with "
        + (f"a half-life of {duration(half_life)}." if np.isfinite(half_life) else "no fading.")
    )
    return measure(schedule, lists, {TRENDING: trending, BASE_ALONE: alone}, n_known, description)


def _serve(
    schedule: Schedule,
    trainer: Trainer,
    rankings: dict[str, Ranking | None],
    n: int,
    options: dict[str, Any],
) -> tuple[dict[str, Rows], Rows, Rows]:
    """Return the site's lists, the base model's, and how many items it knew at each visit."""
    visits, edges = schedule.visits, schedule.edges
    lists = {name: np.full((len(visits.users), n), EMPTY) for name in rankings}
    alone, n_known = np.full((len(visits.users), n), EMPTY), np.zeros(len(visits.users), int)
    site: Site | None = None
    for first, last in zip(
        schedule.trainings, [*schedule.trainings[1:], len(edges) - 1], strict=True
    ):
        past = trainer.events(0, edges[first])
        model = trainer.fit(past)
        if site is None:
            site = Site(schedule.line, schedule.starts[first], model, past, options)
        else:
            site.retrain(model, past)
        rows = np.arange(*visits.batches.searchsorted([first, last]))
        alone[rows] = rivals.base_model_alone(model, past, visits, rows, n)
        n_known[rows] = past["item_id"].max() + 1

        for batch in range(first, last):
            for rows in filter(len, np.array_split(schedule.visits_in(batch), CALLS_PER_BATCH)):
                site.advance(visits.moments[rows[0]])
                for name, ranking in rankings.items():
                    lists[name][rows] = site.lists(visits, rows, n, ranking)
            if batch + 1 < schedule.n_batches:
                site.advance(schedule.starts[batch + 1])
                site.observe(trainer.events(edges[batch], edges[batch + 1]))
    return lists, alone, n_known


def _best_trending(schedule: Schedule, n: int) -> tuple[float, Rows]:
    """The half-life is chosen in hindsight, so that no site could have done much better."""
    half_lives = [batches * (schedule.batch_seconds or 1) for batches in rivals.HALF_LIVES]
    tried = ((half_life, rivals.trending(schedule, half_life, n)) for half_life in half_lives)
    return max(tried, key=lambda pair: ndcg(pair[1], schedule.visits.wanted))
