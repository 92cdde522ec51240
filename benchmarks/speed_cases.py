"""What the speed benchmarks run on, and how they time a job."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from datasets import GENERATED, generate, read_source
from implicit.cpu.als import AlternatingLeastSquares
from tables import Ratio
from threadpoolctl import threadpool_limits

from indirect_rec import Recommender, wrap

LATER_SHARE, MOST_NEW = 0.1, 10_000
EVENTS_AT_ONCE, SINGLE_CALLS, USERS_AT_ONCE = 1000, 100, 1000
# After a job, the idle threads of BLAS and OpenMP spin for a while, and would slow the next.
SETTLING_SECONDS = 0.2


@dataclass
class Case:
    """A log cut in two. Users and items are numbered by their first events, so those that the
    model knows come first.
    """

    items: pd.DataFrame
    past: pd.DataFrame
    later: pd.DataFrame
    als: Any

    @classmethod
    def of(cls, source: str) -> Case:
        """A folder's last tenth of events comes later. A size has that many later events."""
        if source.isdigit():
            events, items = _generated(int(source))
            n_later = int(source)
        else:
            events, items = read_source(source)
            events = events.drop(columns=["rating", "weight"], errors="ignore")
            is_timed = "timestamp" in events
            events = (
                events.sort_values("timestamp")
                if is_timed
                else events.sample(frac=1, random_state=0)
            )
            n_later = int(LATER_SHARE * len(events))
        numbers, ids = pd.factorize(events.item_id)
        events = events.assign(user_id=pd.factorize(events.user_id)[0], item_id=numbers)
        items = items.set_index("item_id").loc[ids].reset_index(drop=True)
        items = items.drop(columns="published_at", errors="ignore").assign(item_id=items.index)
        case = cls(items, events[:-n_later], events[-n_later:], None)
        with threadpool_limits(1, "blas"):
            case.als = AlternatingLeastSquares(64, 30, 10, iterations=8, random_state=0)
            case.als.fit(matrix_of(case.past), show_progress=False)
        return case

    @property
    def known(self) -> pd.DataFrame:
        return self.items[: len(self.als.item_factors)]

    @property
    def new(self) -> pd.DataFrame:
        return self.items[len(self.als.item_factors) :]

    def wrap(self) -> Recommender:
        end = self.later.timestamp.max() if "timestamp" in self.later else time.time()
        return wrap(self.als, self.known, interactions=self.past, clock=lambda: float(end))

    def batches(self) -> Iterator[pd.DataFrame]:
        for start in range(0, len(self.later), EVENTS_AT_ONCE):
            yield self.later[start : start + EVENTS_AT_ONCE]


def _generated(size: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every item gets an event: the known ones at the start, and the new ones among the last."""
    events, items = generate(size + min(size // 10, MOST_NEW))
    events, ids = (
        events.sample(frac=1, random_state=0),
        items.item_id.sample(frac=1, random_state=0),
    )
    firsts = pd.DataFrame({"user_id": np.arange(len(ids)), "item_id": ids.to_numpy()})
    past, later = events[:-size], events[len(events) - size + len(ids) - size :]
    later = pd.concat([firsts[size:], later]).sample(frac=1, random_state=0)
    return pd.concat([firsts[:size], past[past.item_id.isin(ids[:size])], later]), items


def matrix_of(events: pd.DataFrame, shape: tuple[int, int] | None = None) -> sp.csr_matrix:
    ones = np.ones(len(events), np.float32)
    return sp.csr_matrix((ones, (events.user_id, events.item_id)), shape)


def warm_up() -> None:
    """Load the compiled loops, which happens once in a process, before anything is timed."""
    case = Case.of(GENERATED)
    rec = case.wrap()
    rec.add_items(case.new)
    rec.observe(case.later)
    rec.score(0, case.known.iloc[0].to_dict())
    for call in (rec.recommend, rec.similar_items, rec.recommend_users):
        call(0)
    rec.recommend(None, history=[0])


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def each(call: Callable[[Any], object], arguments: Iterable[Any], rounds: int = 3) -> float:
    """The seconds that one call takes in the median round. Each round has its own arguments."""
    time.sleep(SETTLING_SECONDS)
    arguments = list(arguments)[: rounds * SINGLE_CALLS]
    shares = [arguments[turn::rounds] for turn in range(min(rounds, len(arguments)))]
    return statistics.median(
        seconds(lambda share=share: [*map(call, share)]) / len(share) for share in shares
    )


def as_duration(duration: float) -> str:
    unit, size = next(
        pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if duration >= pair[1]
    )
    return f"{float(f'{duration / (size or 1e-9):.2g}'):g} {unit}"


class Race(Ratio):
    """The peer's time over ours, which prints with ours beside it."""

    ours: float

    @classmethod
    def of(cls, theirs: float, ours: float) -> Race:
        race = cls(theirs / ours)
        race.ours = ours
        return race

    def __format__(self, _: str) -> str:
        return f"{float(self):.2f} ({as_duration(self.ours)})"
