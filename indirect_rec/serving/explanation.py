"""Why a user gets the score they do for an item."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from indirect_rec.arrays import Floats, Id
from indirect_rec.catalogue.entries import BASE, EVENTS, FALLBACK, FRESHNESS, SOURCES, Served
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.ranking.results import json_id
from indirect_rec.serving.estimating import from_content
from indirect_rec.serving.lookup import Item, served_item
from indirect_rec.serving.scoring import history_term, scores, user_side
from indirect_rec.serving.state import State
from indirect_rec.visitors.batch import UserBatch

DONORS_SHOWN = 5


class Donor(NamedTuple):
    """A known item: its cosine with the item explained, and what it adds to the score."""

    id: Id
    similarity: float
    contribution: float
    in_history: bool


@dataclass(frozen=True)
class Explanation:
    """`parts` add up to `score`. `donors` are the nearest known items, by falling contribution."""

    score: float
    source: str
    parts: dict[str, float]
    confidence: float
    donors: list[Donor] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.donors, columns=list(Donor._fields))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        donors = [donor._asdict() | {"id": json_id(donor.id)} for donor in self.donors]
        return vars(self) | {"donors": donors}

    def __repr__(self) -> str:
        lines = [f"score {self.score:.4g}, from {self.source} (confidence {self.confidence:.2f})"]
        lines += [f"  {value:+10.4f}  {name}" for name, value in self.parts.items()]
        if self.donors:
            lines.append(f"{len(self.donors)} donors, of which the largest:")
        for id_, similarity, contribution, in_history in self.donors[:DONORS_SHOWN]:
            remark = ", in the user's history" * in_history
            lines.append(f"  {contribution:+10.4f}  {id_!r} (similarity {similarity:.2f}{remark})")
        return "\n".join(lines + self.notes)


def explain(state: State, user: UserBatch, item: Item, now: float) -> Explanation:
    served = served_item(state, item)
    ageless = _without_age(state, user, item, served)
    if not state.age_term:
        return ageless
    score = float(scores(state, user, served, now)[0, 0])
    return replace(ageless, score=score, parts=ageless.parts | {"freshness": score - ageless.score})


def _without_age(state: State, user: UserBatch, item: Item, served: Served) -> Explanation:
    score, source = float(scores(state, user, served)[0, 0]), served.sources[0]
    confidence = float(served.estimates.confidence[0])
    if user.is_fallback[0]:
        return Explanation(score, "fallback", {"popularity": score}, confidence)
    if source in (BASE, FRESHNESS):
        return Explanation(score, SOURCES[source], {"base": score}, confidence)

    prior = from_content(state, item.features) if source == EVENTS else served
    prior_score = float(scores(state, user, prior)[0, 0])
    parts = {"anchor": prior_score}
    donors: list[Donor] = []
    notes: list[str] = []
    if prior.sources[0] != FALLBACK:
        parts, donors, notes = _from_content(state, user, item, prior, prior_score)
    if source == EVENTS:
        parts["events"] = score - prior_score
    return Explanation(score, SOURCES[source], parts, confidence, donors, notes)


def _from_content(
    state: State, user: UserBatch, item: Item, served: Served, score: float
) -> tuple[dict[str, float], list[Donor], list[str]]:
    breakdown = state.estimator.explain(state.known, item.features, user)
    parts, (rows, similarity) = breakdown.parts, (array[0] for array in breakdown.donors)
    contributions = np.array(breakdown.contributions, float)

    if len(served.estimates.history.data):
        likes = _dense(user.likes, len(state.known))
        pulls = likes * _dense(served.estimates.history, len(state.known))
        parts["history"] = history_term(user_side(state, user), pulls.sum(keepdims=True)).item()
        if pulls.sum():
            contributions += parts["history"] * pulls[rows] / pulls.sum()

    rest = score - sum(parts.values())
    is_rounding = abs(rest) <= 1e-4 * (sum(map(abs, parts.values())) + user.spread[0])
    name = max(parts, key=lambda name: abs(parts[name])) if is_rounding else "content"
    parts[name] = parts.get(name, 0) + rest

    ids, in_history = state.known.ids.ids[rows], np.isin(rows, user.seen.indices)
    columns = [column.tolist() for column in (ids, similarity, contributions, in_history)]
    donors = [Donor(*donor) for donor in zip(*columns, strict=True) if donor[1] > 0]
    return parts, sorted(donors, key=lambda donor: -abs(donor.contribution)), breakdown.notes


def _dense(row: SparseRows, width: int) -> Floats:
    return np.bincount(row.indices, row.data, width)
