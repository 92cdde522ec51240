"""The default warm-up: borrow from the known items that an item's first users also chose.

Three users say too little to solve for a vector, but their histories pick out donors well. As
events pile up, those donors displace the content's, and then the model's own fold-in takes over.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.content.features import Features
from indirect_rec.model.also_chosen import Visitors, WarmUpStrength, also_chosen
from indirect_rec.model.estimates import Estimates, borrow
from indirect_rec.model.known import Known
from indirect_rec.model.strategy import Estimator
from indirect_rec.model.training_view import TrainingView
from indirect_rec.model.updater import Updater
from indirect_rec.numerics.least_squares import fold_in
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part

# The number of events at which each stage is half done.
JOINS_AT, DISPLACES_AT, FOLDS_IN_AT = 2, 20, 100


@part("warm_up", 2)
@dataclass(frozen=True)
class WarmUp(Updater):
    """Its fields come from the strategy, in `fit`."""

    reads_visitors = True

    gain: float = 1.0  # the strategy's scale
    history_mass: float = 0.0  # the usual total of an item's history weights
    strength: tuple[float, ...] = tuple(WarmUpStrength())

    def fit(self, known: TrainingView, estimator: Estimator, seed: int) -> Updater:
        sample = known.content.take(known.donors[:128])
        history = estimator.estimate(known, sample).history
        return WarmUp(estimator.gain, float(np.median(history.sums())), tuple(estimator.warm_up))

    def update(
        self,
        known: Known,
        prior: Estimates,
        features: Features,
        audiences: SparseRows,
        visitors: Sequence[Visitors],
    ) -> Estimates:
        base = known.base
        chosen = also_chosen(known, features, audiences, visitors)
        trained = np.bincount(audiences.owners, np.abs(audiences.data).clip(max=1), len(audiences))
        events = trained + [np.abs(own.preferences).clip(max=1).sum() for own in visitors]
        joined, displaced = _rising(events / JOINS_AT), _rising(events / DISPLACES_AT)
        folded, solved = _fold_in(known, audiences, trained)
        kept, left = (1 - displaced) * (1 - folded), 1 - folded

        vote, added = self.strength
        strength = (1 - displaced) * self.gain * vote * joined + displaced * max(self.gain, 1)
        votes = chosen.scaled(left * strength)
        vectors, borrowed = borrow(base, votes, anchored=True)
        vectors += kept[:, None] * (prior.vectors[:, : vectors.shape[1]] - base.typical_item)
        vectors += folded[:, None] * (solved - base.typical_item)
        # The strategy's own axes hold the item's level, which only a fold-in replaces.
        vectors = np.hstack([vectors, left[:, None] * prior.vectors[:, vectors.shape[1] :]])
        history = prior.history.scaled(kept)
        if self.history_mass:
            mass = self.history_mass * (added * joined + (1 - added) * displaced)
            history += chosen.scaled(left * mass)
        neighbours = prior.neighbours
        if not (has_neighbours := neighbours.lengths > 0).all():
            neighbours += chosen.where(chosen.data > 0).scaled(1.0 * ~has_neighbours)
        return Estimates(
            vectors.astype(np.float32),
            prior.borrowed if borrowed is None else prior.borrowed.scaled(kept) + borrowed,
            history,
            neighbours,
            (1 - (1 - prior.confidence) / (1 + 2 * events / DISPLACES_AT)).astype(np.float32),
        )


def _rising(ratio: Floats) -> Floats:
    return ratio**2 / (1 + ratio**2)


def _fold_in(known: Known, audiences: SparseRows, events: Floats) -> tuple[Floats, Floats]:
    """How far each item has moved to the model's own fold-in, and that vector."""
    base = known.base
    model = base.factors
    if not (model and model.fold_in and model.fold_in.kind == "als") or base.has_biases:
        return 0 * events, base.typical_item
    weighted = audiences.with_data(known.feedback.weights(audiences.data))
    return _rising(events / FOLDS_IN_AT), fold_in(
        model.fold_in, weighted, model.users, base.user_gram
    )
