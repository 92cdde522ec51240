"""Why a user gets the score they do for an item."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from indirect_rec.arrays import Floats, Id
from indirect_rec.catalogue.entries import BASE, EVENTS, FALLBACK, FRESHNESS, SOURCES, ItemScoring
from indirect_rec.data.ids import json_id
from indirect_rec.lists.ranked import RankedRequest
from indirect_rec.lists.request import Request
from indirect_rec.model.content import Content
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.scoring.item_estimator import from_content
from indirect_rec.scoring.lookup import Item
from indirect_rec.scoring.scorer import Scorer, history_term

DONORS_SHOWN = 5


class Donor(NamedTuple):
    """A known item from which a new one borrows.

    Attributes:
        id: The known item.
        similarity: The cosine of the two items' content.
        contribution: What it adds to the score.
        in_history: Whether the user has seen it.
    """

    id: Id
    similarity: float
    contribution: float
    in_history: bool


@dataclass(frozen=True)
class Explanation:
    """Why a user gets this score and this rank score for an item. Print it for a report.

    | Part of the score | Meaning |
    |---|---|
    | `base`, `popularity` | The whole score of a known item, or for an unknown user |
    | `anchor` | The user's score for a typical known item |
    | `donors` | From the listed donors' predictions |
    | `history` | From those of them that the user chose |
    | `distant_donors` | From all the other known items |
    | `appeal` | How much anyone is likely to want the item |
    | `calibration` | The shift onto the base model's scale |
    | `content` | Another strategy's estimate |
    | `events` | The move since the item's first event |
    | `own_ratings`, `rating_scale` | The user's own rating level; the bend at the scale's ends |
    | `freshness`, or a term's name | That term's lift |

    Attributes:
        score: What `Recommender.score` returns.
        source: Where the score comes from, as in `Recommendations.sources`.
        parts: Numbers that add up to `score`, by the names above.
        confidence: What `Recommender.confidence` returns.
        donors: The nearest known items, by falling size of contribution. The contributions add
            up to the parts `donors` and `history`.
        rank_score: The number by which a list orders the item.
        rank_parts: Numbers that add up to `rank_score`: a `baseline`, and one for each signal.
    """

    score: float
    source: str
    parts: dict[str, float]
    confidence: float
    donors: list[Donor] = field(default_factory=list)
    rank_score: float = 0.0
    rank_parts: dict[str, float] = field(default_factory=dict)

    def to_frame(self) -> pd.DataFrame:
        """Return the donors as a table."""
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
        if "baseline" in self.rank_parts:
            lines.append(f"rank score {self.rank_score:.4g}")
            lines += [f"  {value:+10.4f}  {name}" for name, value in self.rank_parts.items()]
        return "\n".join(lines)


def explain(request: Request, item: Item) -> Explanation:
    """The score is the served one, and the parts are worked out afresh, so they check it."""
    items, user, now = request.directory.items, request.users, request.now
    scorer, scoring = items.estimator.scorer, items.scoring(item, now)
    source = SOURCES[scoring.sources[0]]
    donors: list[Donor] = []
    if user.is_fallback[0]:
        source, parts = "fallback", {"popularity": float(scoring.popularity[0])}
    elif scoring.sources[0] in (BASE, FRESHNESS):
        position = items.catalogue.gather(np.array([item.place]), lambda entries: entries.known)
        parts = {"base": user.predictions(scorer.known.base, position).item()}
    else:
        content = items.content(item)
        prior = from_content(scorer, content)
        parts, donors = _from_content(scorer, user, content, prior)
        if scoring.sources[0] == EVENTS:
            parts["events"] = (scorer.scores(user, scoring) - scorer.scores(user, prior)).item()
    parts |= {name: lift.item() for name, lift in scorer.term_scores(user, scoring, now).items()}
    score, confidence = (
        scorer.scores(user, scoring, now).item(),
        scoring.estimates.confidence.item(),
    )
    ranked = request.explained(item, items) if isinstance(request, RankedRequest) else None
    return Explanation(score, source, parts, confidence, donors, *(ranked or (score, dict(parts))))


def _from_content(
    scorer: Scorer, user: UserBatch, item: Content, prior: ItemScoring
) -> tuple[dict[str, float], list[Donor]]:
    known = scorer.known
    if prior.sources[0] == FALLBACK:
        return {"anchor": float(user.vectors[0] @ known.base.typical_item)}, []
    breakdown = scorer.estimator.explain(known, item, user)
    parts, (rows, similarity) = breakdown.parts, (array[0] for array in breakdown.donors)
    contributions = np.array(breakdown.contributions, float)

    if len(prior.estimates.history.data):
        overlap = _dense(user.preferences, len(known)) * _dense(prior.estimates.history, len(known))
        parts["history"] = history_term(scorer.user_side(user), overlap.sum(keepdims=True)).item()
        if overlap.sum():
            contributions += parts["history"] * overlap[rows] / overlap.sum()

    ids, in_history = known.ids.ids[rows], np.isin(rows, user.seen.indices)
    columns = [column.tolist() for column in (ids, similarity, contributions, in_history)]
    donors = [Donor(*donor) for donor in zip(*columns, strict=True) if donor[1] > 0]
    return parts, sorted(donors, key=lambda donor: -abs(donor.contribution))


def _dense(row: SparseRows, width: int) -> Floats:
    return np.bincount(row.indices, row.data, width)
