"""Hide items from training, at random or by time."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy.sparse as sp

from indirect_rec.arrays import Id, Mask, Rows, Sparse
from indirect_rec.caching import lazy
from indirect_rec.data.arrivals import cutoff_before_newest, first_event_times
from indirect_rec.data.times import as_seconds
from indirect_rec.errors import (
    EventError,
    IdError,
    IndirectRecWarning,
    OptionError,
    examples,
    quoted,
)
from indirect_rec.evaluation.likes import PAIR, is_liked
from indirect_rec.inputs import Time

HELD_OUT_SHARE = 0.2


@dataclass(frozen=True, repr=False, eq=False)
class Split:
    """Training events, and the test events that a recommender should find.

    Users and items go by row number, also in the tables' id columns; `user_ids` and `item_ids`
    hold the original ids. The `n_known` items of the training events come first and the new ones
    follow, each group shuffled so that a row number gives nothing away.

    `test_events` has one row for each pair that was liked and is not in training, in time order
    (in random order without timestamps). Those marked `in_mixed` sample known and new items at one
    rate, so that a list gains nothing by favouring either.
    """

    user_ids: list[Id]
    item_ids: list[Id]
    n_known: int
    items: pd.DataFrame
    train_events: pd.DataFrame
    test_events: pd.DataFrame
    passed_events: pd.DataFrame

    @property
    def is_new(self) -> Mask:
        return np.arange(len(self.item_ids)) >= self.n_known

    @property
    def known_rows(self) -> Rows:
        return np.flatnonzero(~self.is_new)

    @property
    def new_rows(self) -> Rows:
        return np.flatnonzero(self.is_new)

    @lazy
    def train(self) -> Sparse:
        """The summed training weights, users by known items."""
        return self.matrix(self.train_events)[:, : self.n_known]

    @lazy
    def seen(self) -> Sparse:
        """The pairs in training, users by all items."""
        return self.matrix(self.train_events[PAIR])

    @lazy
    def passed(self) -> Sparse:
        """The pairs with new items that the mixed test doesn't sample, users by all items.

        A known item's other pairs are in training, and so out of the list. These stay out too,
        or they would count against new items as misses.
        """
        return self.matrix(self.passed_events)

    @lazy
    def truth(self) -> dict[str, Sparse]:
        """What the `"new"`, `"known"` and `"mixed"` lists should hold, users by all items."""
        events = self.test_events
        on_new = events["item_id"] >= self.n_known
        chosen = {"new": on_new, "known": ~on_new, "mixed": events["in_mixed"]}
        return {name: self.matrix(events.loc[rows, PAIR]) for name, rows in chosen.items()}

    def matrix(self, events: pd.DataFrame) -> Sparse:
        """Sum a table of this split's events into users by all items."""
        weights = events.get("weight", np.ones(len(events)))
        shape = len(self.user_ids), len(self.item_ids)
        return sp.csr_matrix((weights, (events["user_id"], events["item_id"])), shape, np.float32)

    def first_events(self, k: int) -> pd.DataFrame:
        """Return the first `k` test events of each new item that has more than `k`.

        Their `shot` column counts from 1 within an item.
        """
        events = self.test_events[self.test_events["item_id"] >= self.n_known]
        by_item = events.groupby("item_id")
        events = events.assign(shot=by_item.cumcount() + 1).drop(columns="in_mixed")
        return events[(events["shot"] <= k) & (by_item["user_id"].transform("size") > k)]

    def __repr__(self) -> str:
        return (
            f"Split({len(self.user_ids):,} users, {self.n_known:,} known and "
            f"{len(self.new_rows):,} new items, {len(self.train_events):,} training and "
            f"{len(self.test_events):,} test events)"
        )


def split_at_random(
    events: pd.DataFrame,
    items: pd.DataFrame,
    *,
    hidden_share: float = 0.2,
    min_weight: float | None = None,
    seed: int = 0,
) -> Split:
    """Hide a random share of the items, and hold out a fifth of the others' user-item pairs.

    Args:
        events: A table of `user_id`, `item_id`, and optionally `weight` and `timestamp`.
        items: A table with an `item_id` column.
        hidden_share: The share of items to hide.
        min_weight: The least mean weight of a pair that is liked; by default, any above zero.
        seed: The seed of the draws. The order of the rows doesn't matter.

    Returns:
        The training events, and the test events to find.
    """
    rng = np.random.default_rng(seed)
    events = shuffled(with_records(events, items), rng)
    pairs = events.groupby(PAIR, sort=False).ngroup().to_numpy()
    held_out = (rng.random(pairs.max() + 1) < HELD_OUT_SHARE)[pairs]
    chosen_items = rng.permutation(_sorted_ids(events["item_id"]))
    hidden = events["item_id"].isin(chosen_items[: _how_many(hidden_share, len(chosen_items))])
    split = _assemble(events.assign(in_mixed=held_out), items, held_out | hidden, min_weight, rng)
    # Given timestamps, `wrap` prepares for the future, which this test is not.
    return replace(
        split, train_events=split.train_events.drop(columns="timestamp", errors="ignore")
    )


def split_by_time(
    events: pd.DataFrame,
    items: pd.DataFrame,
    *,
    cutoff: Time | None = None,
    hidden_share: float = 0.2,
    min_weight: float | None = None,
    seed: int = 0,
) -> Split:
    """Train on the events before a cutoff and test on the rest; later arrivals are the new items.

    Args:
        events: As for `split_at_random`, with timestamps.
        items: A table with an `item_id` column.
        cutoff: A date, ISO 8601 text or a Unix time.
        hidden_share: Without a cutoff, it is the moment that leaves this share still to arrive.
        min_weight: As for `split_at_random`.
        seed: The seed that settles ties and numbers the rows.

    Returns:
        The training events, and the test events to find.
    """
    if "timestamp" not in events:
        raise EventError("A split by time needs a timestamp column. Add one, or split at random.")
    rng = np.random.default_rng(seed)
    events = shuffled(with_records(events, items), rng)
    times = as_seconds(events["timestamp"], "the timestamps", EventError)
    if cutoff is None:
        codes, distinct = pd.factorize(events["item_id"])
        arrivals = first_event_times(codes, times, len(distinct))
        seconds = cutoff_before_newest(
            arrivals, _how_many(hidden_share, len(arrivals)) / len(arrivals)
        )
    else:
        seconds = as_seconds([cutoff], "cutoff", OptionError)[0]
    later = pd.Series(times >= seconds)
    if later.all() or not later.any():
        moment, first, last = pd.to_datetime(
            [seconds, times[0], times[-1]], unit="s", errors="coerce"
        )
        raise OptionError(
            f"The cutoff {moment} leaves nothing on one side: the events run from {first} to "
            f"{last}. Choose a cutoff between those, or split at random."
        )
    return _assemble(events.assign(in_mixed=True), items, later, min_weight, rng)


def _assemble(
    events: pd.DataFrame,
    items: pd.DataFrame,
    is_test: pd.Series,
    min_weight: float | None,
    rng: np.random.Generator,
) -> Split:
    train, test = events[~is_test].drop(columns="in_mixed"), events[is_test]
    users, known = _sorted_ids(train["user_id"]), rng.permutation(_sorted_ids(train["item_id"]))
    is_repeat = pd.concat([train[PAIR], test[PAIR]]).duplicated().iloc[len(train) :]
    is_countable = ~is_repeat & test["user_id"].isin(users)
    passed = test.loc[is_countable & ~test["in_mixed"], PAIR]
    test = test[is_countable & is_liked(test, min_weight)]
    on_new = ~test["item_id"].isin(known)
    new = rng.permutation(_sorted_ids(test.loc[on_new, "item_id"]))
    if len(known) < 2 or len(new) < 2 or on_new.all():
        raise EventError(
            f"The split leaves {len(known)} known items, {len(new)} hidden items that a known user "
            f"liked, and {(~on_new).sum()} test events on known items: too few to evaluate. "
            "Give more interactions, or hide another share of the items."
        )
    rows = {"user_id": pd.Index(users), "item_id": pd.Index(np.concatenate([known, new]))}

    def by_row(table: pd.DataFrame) -> pd.DataFrame:
        numbers = {name: ids.get_indexer(table[name]) for name, ids in rows.items()}
        return table.assign(**numbers).reset_index(drop=True)

    records = items.iloc[pd.Index(items["item_id"]).get_indexer(rows["item_id"])]
    return Split(
        user_ids=rows["user_id"].tolist(),
        item_ids=rows["item_id"].tolist(),
        n_known=len(known),
        items=records.assign(item_id=np.arange(len(records))).reset_index(drop=True),
        train_events=by_row(train),
        test_events=by_row(test.drop(columns="least_like", errors="ignore")),
        passed_events=by_row(passed[passed["item_id"].isin(new)]),
    )


def with_records(events: pd.DataFrame, items: pd.DataFrame) -> pd.DataFrame:
    """Keep the events on items that have a record, since only those can be hidden and found."""
    ids = items["item_id"]
    if ids.duplicated().any():
        repeated = examples(ids[ids.duplicated()].tolist())
        raise IdError(f"The items list {repeated} more than once. Keep one record for each id.")
    has_record = events["item_id"].isin(ids)
    if not has_record.all():
        fact = (
            f"{(~has_record).sum():,} of {len(events):,} interactions are on items with no record, "
            f"such as {examples(events.loc[~has_record, 'item_id'].drop_duplicates().tolist())}"
        )
        if has_record.mean() < 0.5:
            raise IdError(
                f"{fact}; the records' ids are like {examples(ids.head(4).tolist())}. "
                "Use the same ids, of the same type, in both."
            )
        warnings.warn(f"{fact}. They are left out.", IndirectRecWarning, stacklevel=3)
    return events.loc[
        has_record, events.columns.intersection([*PAIR, "weight", "timestamp", "least_like"])
    ]


def shuffled(events: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Order events by time, and otherwise by the seed, whatever order they came in."""
    keys = [pd.Index(_sorted_ids(events[name])).get_indexer(events[name]) for name in PAIR]
    weights = events.get("weight", np.zeros(len(events)))
    events = events.iloc[rng.permutation(np.lexsort([weights, *keys]))]
    if "timestamp" in events:
        events = events.sort_values("timestamp", kind="stable")
    return events.reset_index(drop=True)


def _sorted_ids(column: pd.Series) -> np.ndarray:
    return np.fromiter(sorted(column.drop_duplicates().tolist(), key=str), object)


def _how_many(share: float, total: int) -> int:
    if not 0 < share < 1:
        raise OptionError(
            f"hidden_share is {quoted(share)}. Use a share between 0 and 1, such as 0.2."
        )
    return max(1, round(share * total))
