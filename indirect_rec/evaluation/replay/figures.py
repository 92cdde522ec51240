"""What a replay's lists score: overall, over time and by the age of the items."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from indirect_rec.arrays import Floats, Rows
from indirect_rec.evaluation import metrics
from indirect_rec.evaluation.metrics import Interval, clustered_interval
from indirect_rec.evaluation.replay.durations import DAY, HOUR, MINUTE, duration, moment
from indirect_rec.evaluation.replay.schedule import N_MODELS, Schedule

N_PERIODS = 4 * N_MODELS
AGES = (5 * MINUTE, 20 * MINUTE, HOUR, 4 * HOUR, DAY, 4 * DAY, 14 * DAY, 60 * DAY, 365 * DAY)
# An age with fewer likes to find joins the next.
MIN_LIKES = 30


@dataclass(frozen=True, repr=False, eq=False)
class Replay:
    """The figures of a replay. Intervals allow for one user's visits being alike.

    Attributes:
        description: The period, the batches and the retrains, in words.
        table: By method, the columns of `Evaluation.table`, as means over visits. `new_share`
            counts the items that the latest model hasn't seen.
        gains: By baseline, how far the served lists' NDCG is above its own on the same visits.
        over_time: By method and period, NDCG, the period's `start`, and whether it begins with a
            newly `trained` model.
        by_item_age: By method and by the item's age at the visit, the recall of the likes.
    """

    description: str
    table: pd.DataFrame
    gains: dict[str, Interval]
    over_time: pd.DataFrame
    by_item_age: pd.DataFrame

    def __repr__(self) -> str:
        columns = ["ndcg", "ndcg_low", "ndcg_high", "new_share", "coverage"]
        return f"{self.description}\n{self.table[columns].round(3)}"


def measure(
    schedule: Schedule,
    lists: Mapping[str, Rows],
    baselines: Mapping[str, Rows],
    n_known: Rows,
    description: str,
) -> Replay:
    """The first of `lists` is as served. `n_known` counts the model's items at each visit."""
    visits, everything = schedule.visits, {**lists, **baselines}
    scores = {name: metrics.ranking_metrics(own, visits.wanted) for name, own in everything.items()}
    n_arrived = int(np.sum(schedule.line.arrivals < visits.moments[-1]))
    rows = {}
    for name, own in everything.items():
        row: dict[str, float] = {"visits": len(own)}
        per_visit = scores[name].assign(new_share=(own >= n_known[:, None]).mean(axis=1))
        for metric, values in per_visit.items():
            row |= _bounded(metric, values, visits.users)
        rows[name] = row | {"coverage": metrics.coverage(own, n_arrived)}
    ndcgs = {name: own["ndcg"].to_numpy() for name, own in scores.items()}
    served = ndcgs[next(iter(lists))]
    return Replay(
        description,
        pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="method")),
        {name: clustered_interval(served - ndcgs[name], visits.users) for name in baselines},
        _over_time(schedule, ndcgs),
        _by_item_age(schedule, everything),
    )


def _over_time(schedule: Schedule, ndcgs: Mapping[str, Floats]) -> pd.DataFrame:
    visits = schedule.visits
    firsts = np.unique(np.arange(N_PERIODS) * schedule.n_batches // N_PERIODS)
    periods = firsts.searchsorted(visits.batches, "right") - 1
    rows = {}
    for name, values in ndcgs.items():
        for period in np.unique(periods).tolist():
            own = periods == period
            rows[name, period] = {
                "start": moment(schedule.starts[firsts[period]]),
                "trained": firsts[period] in schedule.trainings,
                "visits": own.sum(),
                **_bounded("ndcg", values[own], visits.users[own]),
            }
    index = pd.MultiIndex.from_tuples(list(rows), names=["method", "period"])
    return pd.DataFrame(list(rows.values()), index)


def _by_item_age(schedule: Schedule, lists: Mapping[str, Rows]) -> pd.DataFrame:
    visits = schedule.visits
    owners, items = visits.wanted.nonzero()
    ages = visits.moments[owners] - schedule.line.arrivals[items]
    limits, n_younger = [], 0
    for limit in AGES:
        if n_younger + MIN_LIKES <= (count := np.sum(ages < limit)) <= len(ages) - MIN_LIKES:
            limits.append(limit)
            n_younger = count
    groups = np.searchsorted(limits, ages, "right")
    labels = [*(f"under {duration(limit)}" for limit in limits), "older" if limits else "any"]
    rows = {}
    for name, own in lists.items():
        is_found = np.array([item in own[visit] for visit, item in zip(owners, items, strict=True)])
        for group, label in enumerate(labels):
            kept = groups == group
            recall = _bounded("recall", is_found[kept], visits.users[owners[kept]])
            rows[name, label] = {"likes": kept.sum(), **recall}
    index = pd.MultiIndex.from_tuples(list(rows), names=["method", "age"])
    return pd.DataFrame(list(rows.values()), index)


def _bounded(name: str, values: Floats | pd.Series, users: Rows) -> dict[str, float]:
    mean, low, high = clustered_interval(values, users)
    return {name: mean, f"{name}_low": low, f"{name}_high": high}
