"""Hide items and see how well each strategy brings them back; then replay the log in time."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from indirect_rec.arguments import SCORE_ONLY, Ranking, checked_ranking, whole_number
from indirect_rec.arrays import Id, Rows, Sparse
from indirect_rec.constructors import wrap
from indirect_rec.data.times import as_seconds
from indirect_rec.errors import OptionError, quoted
from indirect_rec.evaluation import baselines, diagnostics
from indirect_rec.evaluation.baselines import BASE_ALONE, CONTENT, RANDOM, TRENDING, by_score
from indirect_rec.evaluation.reading import as_tables
from indirect_rec.evaluation.replay.run import Trainer, replay
from indirect_rec.evaluation.replay.schedule import Schedule, TooLittle
from indirect_rec.evaluation.replay.timeline import Timeline
from indirect_rec.evaluation.result import Evaluation
from indirect_rec.evaluation.splits import split_at_random, split_by_time, with_records
from indirect_rec.evaluation.training import in_likes, train_als
from indirect_rec.evaluation.trial import Trial
from indirect_rec.evaluation.verdict import judge
from indirect_rec.inputs import Events, Items, Time
from indirect_rec.model.strategy import Strategy
from indirect_rec.strategies.names import as_strategy

DEFAULT_STRATEGIES = ("auto", "weighted_average", "nearest")
LONGEST_LIST = 1000

Strategies = Strategy | str | Sequence[Strategy | str] | Mapping[str, Strategy | str]

log = logging.getLogger(__name__)


def evaluate(
    interactions: Events,
    items: Items,
    *,
    train: Callable[[Sparse], object] | None = None,
    strategies: Strategies = DEFAULT_STRATEGIES,
    ranking: Ranking = "auto",
    split: Literal["random", "time"] | None = None,
    cutoff: Time | None = None,
    hidden_share: float = 0.2,
    min_weight: float | None = None,
    n: int = 20,
    shots: Sequence[int] = (1, 3, 5),
    max_users: int = 5000,
    user_ids: Sequence[Id] | None = None,
    item_ids: Sequence[Id] | None = None,
    id_column: str = "item_id",
    seed: int = 0,
    **wrap_options: Any,
) -> Evaluation:
    """Measure how good the lists are, and how well new items are recommended, on your own data.

    It hides some items, trains a model without them and tries to bring them back. A log with
    timestamps is also replayed in time order, beside trending items and the base model alone.

    Args:
        interactions: The events, as for `wrap`. A `rating` column is read as the weight.
        items: The catalogue, as for `wrap`.
        train: Takes a users-by-items CSR matrix without the hidden items, and returns any model
            that `wrap` takes. It is called up to four times. The default is implicit's ALS.
        strategies: Names, objects, or a dict of label to either. The verdict is on the first.
        ranking: What orders the lists that the verdict judges, as for `wrap`.
        split: How to hide items. By default they are hidden at random, and a log with timestamps
            is replayed; `"random"` skips the replay.
        cutoff: Split by time, and start the replay, here.
        hidden_share: The share of items to hide, unless there is a cutoff.
        min_weight: The least mean weight of a user-item pair that counts as a like. By default
            any above zero does, except a low rating.
        n: The length of a list, at most 1,000.
        shots: The numbers of first events on the warm-up curve; `()` skips it.
        max_users: The most users, and in the replay visits, to judge. Training uses everyone.
        user_ids: The ids of the rows, where `interactions` is a matrix.
        item_ids: The ids of its columns.
        id_column: The column of `items` that holds the ids.
        seed: The seed of the split and of the training.
        **wrap_options: Other options of `wrap`, such as `columns`.

    Returns:
        The figures, with a `verdict` that is true if the wrapper helps.

    Raises:
        OptionError: An argument is out of range, or `train` is a model and not a function.
        IndirectRecError: The data can't be read, or is too little to split.

    Examples:
        >>> result = evaluate(site.clicks, site.articles, split="random", strategies="auto")
        >>> result.verdict.content_helps
        True
    """
    named = _named(strategies)
    n, max_users = whole_number("n", n, 1, LONGEST_LIST), whole_number("max_users", max_users)
    shots = [whole_number("A number of shots", k) for k in _listed(shots)]
    seed = whole_number("seed", seed, 0, 2**32 - 1)
    ranking = SCORE_ONLY if checked_ranking(ranking) == "score" else ranking
    if split not in (None, "random", "time") or (split == "random" and cutoff is not None):
        raise OptionError(f'split is {quoted(split)}. Use "time", or "random" without a cutoff.')
    if not (train is None or callable(train)):
        raise OptionError(
            f"train is {quoted(train)}. A trained model has seen the hidden items, so pass a "
            "function that takes a users-by-items matrix and returns a newly trained model."
        )

    events, records = as_tables(interactions, items, user_ids, item_ids, id_column)
    tables = with_records(events, records), records
    how: dict[str, Any] = {"hidden_share": hidden_share, "min_weight": min_weight, "seed": seed}
    by_time = split == "time" or cutoff is not None
    data = (
        split_by_time(*tables, cutoff=cutoff, **how) if by_time else split_at_random(*tables, **how)
    )
    with _timed("training the base model"):
        if train is None:
            data = in_likes(data, min_weight)
        elif "least_like" in events:
            data = replace(data, train_events=data.train_events.drop(columns="least_like"))
        model = train(data.train.copy()) if train else train_als(data.train, seed=seed)
    description = (
        f"{len(data.new_rows):,} items hidden {'by time' if by_time else 'at random'}; "
        f"{type(model).__name__} trained on {len(data.train_events):,} events of "
        f"{len(data.user_ids):,} users on {data.n_known:,} items."
    )
    if "timestamp" in events and split == "random":
        description += "\nThere are timestamps, so a split by time would be closer to production."
    options = {"seed": seed, "ranking": ranking, **wrap_options}
    result = _compare(Trial(data, n, max_users, seed), model, named, shots, options, description)
    if "timestamp" not in events or split == "random":
        return result

    rng, (lead, strategy) = np.random.default_rng(seed), next(iter(named.items()))
    start = None if cutoff is None else as_seconds([cutoff], "cutoff", OptionError).item()
    line = Timeline.of(*tables, min_weight, rng)
    try:
        schedule = Schedule.of(line, start, max_users, rng)
    except TooLittle as lack:
        if by_time:
            return replace(result, verdict=replace(result.verdict, not_replayed=str(lack)))
        return replace(result, description=f"{description}\nThe log isn't replayed: {lack}.")
    with _timed("replaying the log"):
        trainer = Trainer(line, train, min_weight, seed)
        replayed = replay(schedule, trainer, lead, n, options | {"strategy": strategy})
    return replace(result, replay=replayed, verdict=result.verdict.after(replayed))


def _compare(
    trial: Trial,
    model: Any,
    strategies: dict[str, Strategy],
    shots: Sequence[int],
    wrap_options: dict[str, Any],
    description: str,
) -> Evaluation:
    split, lead = trial.split, next(iter(strategies))
    options = {"interactions": split.train_events, **wrap_options}
    lists: dict[str, dict[str, Rows]] = {}
    share_curves, warm_ups = {}, {}
    for name, strategy in strategies.items():
        # Strategies differ in their scores, so only the one that is judged needs a ranker.
        chosen = options if name == lead else options | {"ranking": SCORE_ONLY}
        with _timed(f"wrapping with {name}"):
            rec = wrap(model, split.items, strategy=strategy, **chosen)
        with _timed(f"testing {name}"):
            lists[name] = {kind: trial.served(rec, kind) for kind in trial.candidates}
            if name == lead:
                summary = rec.summary()
                samples = diagnostics.samples(trial, rec)
                if summary.ranking != "score":
                    lists[by_score(name)] = {"mixed": trial.served(rec, "mixed", ranking="score")}
            share_curves[name] = diagnostics.share_curve(trial, rec, lists[name]["mixed"])
            warm_ups[name] = diagnostics.warm_up(trial, rec, shots)
    with _timed("testing the baselines"):
        lists[BASE_ALONE] = trial.ranked(baselines.base_model_alone(split, model))
        del lists[BASE_ALONE]["new"]
        lists[CONTENT] = trial.ranked(
            baselines.content_similarity(split, wrap_options.get("columns"))
        )
        lists[RANDOM] = trial.ranked(baselines.random_order(split, trial.seed))

    figures = {
        kind: {name: trial.measure(kind, own[kind]) for name, own in lists.items() if kind in own}
        for kind in trial.candidates
    }
    recalls = {
        name: diagnostics.recall_by_popularity(trial, own["mixed"]) for name, own in lists.items()
    }
    columns = pd.DataFrame({"kind": summary.columns, "weight": summary.column_weights})
    return Evaluation(
        description=description,
        n=trial.n,
        verdict=judge(trial, lead, lists[lead], lists[BASE_ALONE]["mixed"]),
        table=_table(figures, "list", "method"),
        share_curve=_table(share_curves, "method", "floor"),
        warm_up=_table(warm_ups, "method", "events"),
        recall_by_popularity=pd.DataFrame(recalls).T,
        columns=columns.sort_values("weight", ascending=False, kind="stable"),
        samples=samples,
    )


def _named(strategies: Strategies) -> dict[str, Strategy]:
    if isinstance(strategies, Mapping):
        named = {str(name): as_strategy(strategy) for name, strategy in strategies.items()}
    else:
        named = {s if isinstance(s, str) else repr(s): as_strategy(s) for s in _listed(strategies)}
    if not named or named.keys() & {BASE_ALONE, CONTENT, RANDOM, TRENDING, *map(by_score, named)}:
        raise OptionError(
            f"strategies is {quoted(strategies)}. Give at least one, and none a baseline's name."
        )
    return named


def _listed(values: Any) -> list[Any]:
    return list(values) if pd.api.types.is_list_like(values) else [values]


def _table(figures: Mapping[str, Mapping[Any, dict[str, float]]], *levels: str) -> pd.DataFrame:
    rows = {(outer, inner): row for outer, own in figures.items() for inner, row in own.items()}
    return pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(list(rows), names=levels))


@contextmanager
def _timed(step: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    log.info("%6.1f s  %s", time.perf_counter() - start, step)
