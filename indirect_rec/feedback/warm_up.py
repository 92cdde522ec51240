"""The default warm-up: borrow from the known items that an item's first users also chose.

Three users say too little to solve for a vector, but their histories pick out donors well. As
events pile up, those donors displace the content's, and then the model's own fold-in takes over.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.content.features import Features
from indirect_rec.feedback.updater import Updater
from indirect_rec.known import Known
from indirect_rec.numerics.least_squares import fold_in
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part
from indirect_rec.strategies.contract import Estimates, Estimator, borrow

MOST_USERS, MOST_CANDIDATES, DONORS = 256, 1024, 64
# The number of events at which each stage is half done.
JOINS_AT, DISPLACES_AT, FOLDS_IN_AT = 2, 20, 100
# What the chosen donors add to the prediction and to the history term, before they displace.
VOTE, HISTORY = 0.45, 0.6
CONTENT_FLOOR = 0.1


@part("warm_up")
@dataclass(frozen=True)
class WarmUp(Updater):
    name = "warm_up"

    gain: float = 1.0  # the strategy's scale
    history_mass: float = 0.0  # the usual total of an item's history weights

    def fit(self, known: Known, estimator: Estimator, seed: int) -> Updater:
        sample = known.features.take(known.donors[:128])
        history = estimator.estimate(known, sample).history
        return WarmUp(estimator.gain, float(np.median(history.sums())))

    def update(
        self, known: Known, prior: Estimates, features: Features, audiences: SparseRows
    ) -> Estimates:
        base = known.base
        chosen = SparseRows.stack(
            [
                _also_chosen(known, features.take(slice(item, item + 1)), *audiences.row(item))
                for item in range(len(audiences))
            ]
        )
        events = np.bincount(audiences.owners, np.abs(audiences.data).clip(max=1))
        joined, displaced = _rising(events / JOINS_AT), _rising(events / DISPLACES_AT)
        folded, solved = _fold_in(known, audiences, events)
        kept, left = (1 - displaced) * (1 - folded), 1 - folded

        strength = (1 - displaced) * self.gain * VOTE * joined + displaced * max(self.gain, 1)
        votes = chosen.scaled(left * strength)
        vectors, borrowed = borrow(base, votes, anchored=True)
        vectors += kept[:, None] * (prior.vectors[:, : vectors.shape[1]] - base.typical_item)
        vectors += folded[:, None] * (solved - base.typical_item)
        # The strategy's own axes hold the item's level, which only a fold-in replaces.
        vectors = np.hstack([vectors, left[:, None] * prior.vectors[:, vectors.shape[1] :]])
        history = prior.history.scaled(kept)
        if self.history_mass:
            mass = self.history_mass * (HISTORY * joined + (1 - HISTORY) * displaced)
            history += chosen.scaled(left * mass)
        likeness = prior.likeness
        if not (has_likeness := likeness.lengths > 0).all():
            likeness += chosen.where(chosen.data > 0).scaled(1.0 * ~has_likeness)
        return Estimates(
            vectors.astype(np.float32),
            prior.borrowed if borrowed is None else prior.borrowed.scaled(kept) + borrowed,
            history,
            likeness,
            (1 - (1 - prior.confidence) / (1 + 2 * events / DISPLACES_AT)).astype(np.float32),
        )


def _rising(ratio: Floats) -> Floats:
    return ratio**2 / (1 + ratio**2)


def _also_chosen(known: Known, item: Features, users: Rows, likes: Floats) -> SparseRows:
    """Donors weighted by how many of these users chose them, and by likeness to the item."""
    if len(users) > MOST_USERS:
        spaced = np.linspace(0, len(users) - 1, MOST_USERS).astype(int)
        users, likes = users[spaced], likes[spaced]
    if known.histories is None:
        donors, support = _predicted_choices(known, item, users, likes)
    else:
        histories = known.likes(users)
        # A choice says less when it comes from someone who chooses much, or is everyone's.
        shares = histories.scaled(likes / np.sqrt(histories.lengths + 5))
        donors, places = np.unique(histories.indices, return_inverse=True)
        support = np.bincount(places, shares.data) / np.cbrt(known.popularity[donors] + 2)
    strongest = np.argsort(-np.abs(support), kind="stable")[:MOST_CANDIDATES]
    donors, support = donors[strongest], support[strongest]
    cosines = item.block_products(known.features, donors[None])[0].sum(axis=1)
    floor = CONTENT_FLOOR + (len(users) / DISPLACES_AT) ** 2  # Many users outvote the content.
    weights = support * np.sqrt(np.abs(support)) * (cosines.clip(0) + floor) ** 2
    best = np.argsort(-np.abs(weights), kind="stable")[:DONORS]
    total = max(np.abs(weights[best]).sum(), 1e-30)
    return SparseRows.from_padded(donors[None, best], weights[None, best] / total)


def _predicted_choices(
    known: Known, item: Features, users: Rows, likes: Floats
) -> tuple[Rows, Floats]:
    """Without histories: the items that the model scores well above the rest for these users."""
    nearest = known.index.search(item, 2 * DONORS).rows[0]
    donors = np.union1d(nearest, np.arange(min(len(known), 2 * MOST_CANDIDATES)))
    scores = known.base.predict(users, donors)
    scores -= scores.mean(axis=1, keepdims=True)
    scores /= scores.std(axis=1, keepdims=True) + 1e-20
    return donors, likes @ (scores - 0.5).clip(0)


def _fold_in(known: Known, audiences: SparseRows, events: Floats) -> tuple[Floats, Floats]:
    """How far each item has moved to the model's own fold-in, and that vector."""
    base = known.base
    model = base.factors
    if not (model and model.fold_in and model.fold_in.kind == "als") or base.has_biases:
        return 0 * events, base.typical_item
    weighted = audiences.with_data(known.taste.weights(audiences.data))
    return _rising(events / FOLDS_IN_AT), fold_in(
        model.fold_in, weighted, model.users, base.user_gram
    )
