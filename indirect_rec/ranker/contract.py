"""The contract for an input of the ranker, and what such a signal is told.

Signals know an item by its *number*: its position if the base model knows it, and otherwise a
larger number that it keeps until the next retrain. Their times are in the ticks of a `LogClock`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.caching import lazy
from indirect_rec.model.content import Content
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part
from indirect_rec.ranker.clock import LogClock

# Web analytics ends a session after half an hour.
VISIT_SECONDS = 1800.0


@part("rank_setting")
@dataclass(frozen=True)
class Setting:
    """What is known before any item or event. It is the same in practice and in service."""

    span: float | None  # the ticks that the practice log covers; None without timestamps
    sampled: float  # the share of this log's users that the ranker practised on
    n_events: int
    arrivals: float  # the usual number of new items in a tick
    novelty: float  # the share of the likes that go to items of under `LONGEST_SILENCE` ticks


class Arrivals(NamedTuple):
    """Items that were added or edited."""

    numbers: Rows
    is_first: Mask  # the item is not an edit of an earlier one
    content: Content
    published: Floats  # in seconds
    neighbours: SparseRows  # the known items that stand in for each; a known item is its own
    clock: LogClock


@dataclass(eq=False, repr=False)
class Choices:
    """Some users' latest likes, each after what the same user chose before. None is a repeat."""

    histories: SparseRows  # item numbers, oldest first
    is_fresh: Mask  # for each entry: whether no earlier `Choices` held it. These end their rows.
    times: Floats  # of each entry, in seconds
    ticks: Floats
    clock: LogClock

    @lazy
    def weights(self) -> Floats:
        """Later likes of one visit count for less, so that a wholesaler's basket is no trend."""
        entries, is_first = (
            np.arange(len(self.times)),
            np.diff(self.times, prepend=0) > VISIT_SECONDS,
        )
        is_first[self.histories.indptr[:-1]] = True
        return 1 / np.sqrt(1 + entries - np.maximum.accumulate(entries * is_first))

    @lazy
    def in_order(self) -> Rows:
        """The fresh entries, oldest first."""
        fresh = self.is_fresh.nonzero()[0]
        return fresh[self.times[fresh].argsort(kind="stable")]

    @lazy
    def items(self) -> Rows:
        """The distinct items of the histories, ascending."""
        return self._distinct[0]

    @lazy
    def slots(self) -> Rows:
        """Where each entry's item is in `items`."""
        return self._distinct[1]

    @lazy
    def chosen(self) -> Rows:
        """Which of `items` have a fresh entry."""
        return np.bincount(self.slots[self.is_fresh]).nonzero()[0]

    @lazy
    def _distinct(self) -> tuple[Rows, Rows]:
        return distinct(self.histories.indices)


@dataclass(eq=False, repr=False)
class Visits:
    """Some users, each at the moment of asking for a list."""

    histories: SparseRows  # item numbers, oldest first, with how many ticks ago each was chosen
    now: Floats
    clock: LogClock

    def __len__(self) -> int:
        return len(self.now)


@dataclass(eq=False, repr=False)
class Shortlists:
    """The items to rank for each visit."""

    items: Rows  # the numbers of all of them, each once
    slots: Rows  # visits by columns: where each item is in `items`
    scores: Floats  # the same shape, in standard deviations above the user's mean score
    n_known: int

    @property
    def is_new(self) -> Mask:
        """For each of `items`: whether the base model doesn't know it."""
        return self.items >= self.n_known

    def spread(self, values: Floats) -> Floats:
        """Turn inputs by `items` into inputs by visits by columns."""
        return values.take(self.slots, axis=-1)


class RankSignal(ABC):
    """Inputs of the ranker about a visit, an item or both. It must be a `@part`.

    `wrap` replays the log through the signal to learn its weight, so it sees only what was known at
    each moment. It never changes: news gives a new signal, which may share arrays with the old.
    """

    name: ClassVar[str]

    def start(self, setting: Setting, model: ModelView) -> Self | None:
        """The signal before any item or event, or None if it has nothing to say on such a log."""
        return self

    def with_items(self, items: Arrivals) -> Self:
        """Return the signal after these items were added or edited."""
        return self

    def with_events(self, choices: Choices) -> Self:
        """Return the signal after these likes."""
        return self

    def following(self, earlier: Self, numbers: Rows) -> Self:
        """After a retrain, take over from the `earlier` signal what the new log couldn't show.

        `numbers` holds the number that each known item had there, or -1.
        """
        return self

    def favourites(self, among: Rows | None) -> list[tuple[Rows, int]]:
        """Lists of items, best first, and how many of each should be on everyone's shortlist.

        A list should be several times that long, since some items will have left the catalogue.
        With a filter, `among` holds the items that pass it.
        """
        return []

    def suggestions(self, visits: Visits) -> Rows | None:
        """Visits by items that should be on that visit's shortlist, padded with -1."""
        return None

    @abstractmethod
    def values(self, visits: Visits, shortlists: Shortlists) -> Floats:
        """Finite numbers as inputs by visits by columns. Either of the last two may have length 1.

        A value must not depend on the other visits or on what else is on the shortlist.
        """

    def adjustments(self, visits: Visits, shortlists: Shortlists, scores: Floats) -> Floats | None:
        """What to add to the rank scores so far, for a situation that no log can teach."""
        return None


def distinct(numbers: Any) -> tuple[Rows, Rows]:
    """The distinct numbers, ascending, and where each of `numbers` is among them."""
    size = int(numbers.max(initial=-1)) + 1
    if size > 16 * numbers.size + 4096:
        found, slots = np.unique(numbers, return_inverse=True)
        return found.astype(np.int32), slots.astype(np.int32).reshape(numbers.shape)
    slot_of = np.zeros(size, np.int32)
    slot_of[numbers] = 1
    found = slot_of.nonzero()[0].astype(np.int32)
    slot_of[found] = np.arange(len(found))
    return found, slot_of.take(numbers)
