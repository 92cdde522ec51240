"""The contract for an addend of every score, which is evaluated on each request."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from indirect_rec.arrays import Floats, Mask
from indirect_rec.data.table import Table
from indirect_rec.model.training_view import TrainingView
from indirect_rec.model.user_batch import UserBatch


class TermSettings(ABC):
    """What `wrap(terms=...)` takes. It must be a `@part`, so that `rewrap` can use it again."""

    @abstractmethod
    def fit(self, known: TrainingView, seed: int) -> Term | None:
        """Return the term that serves, or None if it would make no difference."""


class Term(TermSettings):
    """A lift for known and new items alike, which `explain` lists under the term's `name`."""

    name: ClassVar[str]
    source: ClassVar[str] = "base"  # how results label a known item's score once it has this term

    def fit(self, known: TrainingView, seed: int) -> Term | None:
        return self

    @abstractmethod
    def read(self, records: Table, published: Floats) -> Floats:
        """Read one number from each item, which is stored when the item is written.

        Args:
            records: The items. `records.column(name)` reads a stored field.
            published: Each item's time of publication, in Unix seconds.

        Returns:
            One number for each item.
        """

    @abstractmethod
    def lifts(self, values: Floats, users: UserBatch, now: float) -> Floats:
        """Say what to add on one request, in standard deviations of a user's scores.

        Args:
            values: The items' numbers from `read`.
            users: The users who are being scored.
            now: The time, in Unix seconds.

        Returns:
            One lift for each item, or users by items.
        """

    def is_active(self, values: Floats, now: float) -> Mask:
        """Where a lift may be other than zero. Top-n search can skip only the other items."""
        return np.ones(len(values), bool)

    @property
    def settings(self) -> dict[str, Any]:
        """What was chosen in fitting, for `summary()`."""
        return {}


def term_values(terms: Sequence[Term], records: Table, published: Floats) -> Floats:
    """Items by terms."""
    values = np.empty((len(records), len(terms)))
    for column, term in enumerate(terms):
        values[:, column] = term.read(records, published)
    return values
