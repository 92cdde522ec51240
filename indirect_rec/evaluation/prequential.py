"""Test-then-learn evaluation: each click is first predicted, and only then learned."""

from __future__ import annotations

import copy
import os
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from indirect_rec.arguments import whole_number
from indirect_rec.arrays import Floats, Id
from indirect_rec.data.ids import id_array
from indirect_rec.errors import EventError, ModelError, quoted
from indirect_rec.extras import import_extra
from indirect_rec.inputs import Events
from indirect_rec.recommender import Recommender
from indirect_rec.streams.events import Click, read_stream


class StreamModel(Protocol):
    """What `evaluate_stream` asks of a model. A higher score is better."""

    def score(self, user: Id, items: Sequence[Id], context: Mapping[str, Any]) -> Floats: ...

    def learn(self, user: Id, item: Id, context: Mapping[str, Any]) -> None: ...


class Popularity:
    """The baseline to beat: an item's score is its number of clicks so far.

    Args:
        past: The clicks to start from.
    """

    def __init__(self, past: Events | None = None) -> None:
        self.clicks = Counter(click.item for click in ([] if past is None else read_stream(past)))

    def score(self, user: Id, items: Sequence[Id], context: object = None) -> Floats:
        return np.array([self.clicks.get(item, 0) for item in items])

    def learn(self, user: Id, item: Id, context: object = None) -> None:
        self.clicks[item] += 1


@dataclass(frozen=True, repr=False, eq=False)
class StreamResult:
    """How well each click was foreseen. A tie counts as its average over all orders.

    Attributes:
        clicks: A row for each click, oldest first: `user_id`, `item_id`, `timestamp` (seconds),
            `candidates`, the item's `place` among them (from 0), `hit` (it was in the top `n`),
            `percentile` (the place from 0 to 100), and the means of those two over the last
            `window` clicks, `moving_recall` and `moving_percentile`.
        n: The length of the list in which a click is a hit.
        window: The number of clicks in the moving means.
    """

    clicks: pd.DataFrame
    n: int
    window: int

    @property
    def recall(self) -> float:
        """The mean of the moving recall. Higher is better."""
        return float(self.clicks["moving_recall"].mean())

    @property
    def mean_percentile_rank(self) -> float:
        """Lower is better, and chance is 50."""
        return float(self.clicks["percentile"].mean())

    def __repr__(self) -> str:
        return (
            f"StreamResult({len(self.clicks):,} clicks, recall@{self.n} {self.recall:.3f}, "
            f"mean percentile rank {self.mean_percentile_rank:.2f})"
        )


def evaluate_stream(
    model: Recommender | StreamModel,
    events: Events,
    *,
    past: Events | None = None,
    context: Sequence[str] = (),
    n: int = 10,
    window: int = 1000,
    repeats: bool = False,
    learn: bool = True,
) -> StreamResult:
    """Rank each clicked item among the items clicked so far, then let the model learn the click.

    Args:
        model: A model that is trained on `past`. A copy of it does the learning; a `Recommender`
            learns by `observe`, on the stream's clock.
        events: The clicks to test on.
        past: The earlier clicks.
        context: The columns that hold each event's context.
        n: The length of the list in which a click is a hit.
        window: The number of clicks in the moving means.
        repeats: Keep a user's own earlier items among the candidates.
        learn: With False, it measures a model that is never updated.

    Returns:
        Each click's rank, and their means.

    Raises:
        EventError: An event can't be read.
    """
    n, window = whole_number("n", n), whole_number("window", window)
    clicks = read_stream(events, context)
    earlier = [] if past is None else read_stream(past)
    _check_order(earlier, clicks)
    learner = _learner(model)

    items = dict.fromkeys(click.item for click in earlier)
    chosen: dict[Id, set[Id]] = defaultdict(set)
    for click in earlier:
        chosen[click.user].add(click.item)
    rows = []
    for click in clicks:
        own = chosen[click.user]
        hidden = {click.item} if repeats else own | {click.item}
        candidates = [click.item, *(item for item in items if item not in hidden)]
        scores = learner.score(click, candidates)
        rows.append((click.user, click.item, click.timestamp, *_place(scores, len(candidates), n)))
        if learn:
            learner.learn(click)
        items[click.item] = None
        own.add(click.item)

    columns = ["user_id", "item_id", "timestamp", "candidates", "place", "hit", "percentile"]
    table = pd.DataFrame(rows, columns=columns)
    moving = table[["hit", "percentile"]].rolling(window, min_periods=1).mean()
    table[["moving_recall", "moving_percentile"]] = moving
    return StreamResult(table, n, window)


def plot_streams(
    results: Mapping[str, StreamResult], path: str | os.PathLike[str] | None = None
) -> Any:
    """Draw the moving recall and percentile rank of some results. It needs the `plots` extra.

    Args:
        results: The results, by the name to show.
        path: A file to save the figure to.

    Returns:
        matplotlib's figure.
    """
    figure = import_extra("matplotlib.figure", "plots").Figure((8, 6), layout="constrained")
    recall, percentile = figure.subplots(2, sharex=True)
    for result in results.values():
        recall.plot(result.clicks["moving_recall"])
        percentile.plot(result.clicks["moving_percentile"])
    recall.set(ylabel="Moving recall")
    percentile.set(ylabel="Moving percentile rank (lower is better)", xlabel="Clicks, oldest first")
    for text in figure.legend(recall.lines, list(results), loc="outside right upper").texts:
        text.set_parse_math(False)
    if path is not None:
        figure.savefig(path)
    return figure


class _Direct:
    def __init__(self, model: StreamModel) -> None:
        self._model = copy.deepcopy(model)

    def score(self, click: Click, items: list[Id]) -> Floats:
        return self._model.score(click.user, items, click.context)

    def learn(self, click: Click) -> None:
        self._model.learn(click.user, click.item, click.context)


class _Wrapper:
    """A recommender of its own on the same snapshot, whose clock follows the stream."""

    def __init__(self, recommender: Recommender) -> None:
        self._now = time.time()
        self._recommender = recommender.copy(clock=lambda: self._now)

    def score(self, click: Click, items: list[Id]) -> Floats:
        if not np.isnan(click.timestamp):
            self._now = click.timestamp
        # An item that has been removed or has expired would not be listed: it ranks last.
        ids = id_array(items, "the events")
        live = np.fromiter(map(self._recommender.has_item, items), bool, len(items))
        self._recommender.candidates(ids[~live])  # An item that it never had is an error.
        scores = np.full(len(ids), -np.inf)
        scores[live] = self._recommender.score_matrix(
            [click.user], ids[live], on_unknown="fallback"
        )[0]
        return scores

    def learn(self, click: Click) -> None:
        self._recommender.observe({"user_id": click.user, "item_id": click.item})


def _learner(model: Any) -> _Direct | _Wrapper:
    if isinstance(model, Recommender):
        return _Wrapper(model)
    if not (hasattr(model, "score") and hasattr(model, "learn")):
        raise ModelError(
            f"A {type(model).__name__} can't learn from a stream. Pass wrap(model, items), or an "
            "object with score(user, items, context) and learn(user, item, context)."
        )
    return _Direct(model)


def _check_order(past: list[Click], clicks: list[Click]) -> None:
    if not clicks:
        raise EventError("The events hold no click. Pass at least one to evaluate on.")
    if past and (overlap := past[-1].timestamp - clicks[0].timestamp) > 0:
        raise EventError(
            f"The past ends {overlap:,.0f} seconds after the events start, so the model has seen "
            "the future. Sort by time before splitting."
        )


def _place(scores: Floats, count: int, n: int) -> tuple[int, float, float, float]:
    """Place the first of the scores. A lone candidate says nothing, and gets no figures."""
    scores = np.asarray(scores, float)
    if scores.shape != (count,) or np.isnan(scores).any():
        raise ModelError(
            f"Asked to score {count} items, the model returned {quoted(scores)}. "
            "Return one number for each."
        )
    if count == 1:
        return count, 0.0, np.nan, np.nan
    above, level = np.count_nonzero(scores > scores[0]), np.count_nonzero(scores == scores[0])
    place = above + (level - 1) / 2
    return count, place, min(max((n - above) / level, 0.0), 1.0), 100 * place / (count - 1)
