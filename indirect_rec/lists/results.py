"""Ranked lists, as users receive them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Id, Rows
from indirect_rec.catalogue.entries import SOURCES
from indirect_rec.data.ids import json_id
from indirect_rec.lists.request import REASONS


@dataclass(eq=False)
class Recommendations:
    """One list, best first. Iterating gives its ids.

    Attributes:
        ids: The entries.
        scores: What ordered the list: rank scores, or with `ranking="score"` the scores.
        sources: Where each entry's score comes from. `base` is the base model, and `freshness`
            that with the age term. `content` is similar known items, and `events` those and the
            item's own events. `fallback` is popularity, or the user's typical score for an item
            that is like no other.
        reasons: Why each entry has its slot: `rank`, `quota` (`new_share`) or `explore`.
    """

    ids: list[Id]
    scores: Floats
    sources: list[str]
    reasons: list[str]
    id_name: str = "item_id"

    @classmethod
    def of(
        cls,
        ids: NDArray[Any],
        scores: Floats,
        sources: Rows,
        reasons: Rows,
        id_name: str = "item_id",
    ) -> Recommendations:
        source_names = [SOURCES[code] for code in sources.tolist()]
        return cls(
            ids.tolist(), scores, source_names, [REASONS[c] for c in reasons.tolist()], id_name
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Id]:
        return iter(self.ids)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recommendations) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        return self.to_frame().to_string(index=False, max_rows=40) if self.ids else "(no entries)"

    def to_frame(self) -> pd.DataFrame:
        """Return a table of `rank`, the id, `score`, `source` and `reason`."""
        columns = {"score": self.scores, "source": self.sources, "reason": self.reasons}
        return pd.DataFrame(
            {"rank": np.arange(1, len(self) + 1), self.id_name: self.ids, **columns}
        )

    def to_dict(self) -> dict[str, list[Any]]:
        """Plain lists, ready for JSON. An id that JSON has no type for becomes text."""
        return {
            "ids": [json_id(id_) for id_ in self.ids],
            "scores": self.scores.tolist(),
            "sources": list(self.sources),
            "reasons": list(self.reasons),
        }


@dataclass(frozen=True, eq=False)
class ManyRecommendations(Sequence[Recommendations]):
    """A sequence of `Recommendations`, held end to end in flat arrays.

    Attributes:
        users: The user of each list. Skipped users are left out.
    """

    users: NDArray[Any]
    _starts: Rows
    _ids: NDArray[Any]
    _scores: Floats
    _sources: Rows
    _reasons: Rows

    def __len__(self) -> int:
        return len(self.users)

    @overload
    def __getitem__(self, index: int) -> Recommendations: ...
    @overload
    def __getitem__(self, index: slice) -> list[Recommendations]: ...
    def __getitem__(self, index: int | slice) -> Recommendations | list[Recommendations]:
        if isinstance(index, slice):
            return [self[member] for member in range(len(self))[index]]
        member = range(len(self))[index]
        own = slice(self._starts[member], self._starts[member + 1])
        return Recommendations.of(
            self._ids[own], self._scores[own], self._sources[own], self._reasons[own]
        )

    def __repr__(self) -> str:
        return f"ManyRecommendations({len(self):,} users, {len(self._ids):,} entries)"

    def to_frame(self) -> pd.DataFrame:
        """Return one table of `user_id`, `rank`, `item_id`, `score`, `source` and `reason`."""
        lengths = np.diff(self._starts)
        return pd.DataFrame(
            {
                "user_id": np.repeat(self.users, lengths),
                "rank": np.arange(1, len(self._ids) + 1) - np.repeat(self._starts[:-1], lengths),
                "item_id": self._ids,
                "score": self._scores,
                "source": pd.Categorical.from_codes(self._sources, SOURCES),
                "reason": pd.Categorical.from_codes(self._reasons, REASONS),
            }
        )
