"""The default warm-up: borrow from the known items that an item's first users also chose.

Three users say too little to solve for a vector, but their histories pick out donors well. As
events pile up, those donors displace the content's, and then the model's own fold-in takes over.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.content.features import Features
from indirect_rec.model.estimates import Estimates, borrow
from indirect_rec.model.known import Known
from indirect_rec.model.strategy import Estimator
from indirect_rec.model.training_view import TrainingView
from indirect_rec.model.updater import Updater
from indirect_rec.numerics.least_squares import fold_in
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.numerics.statistics import standardised
from indirect_rec.parts import part

MAX_USERS, MAX_CANDIDATES, DONORS = 256, 1024, 64
# The number of events at which each stage is half done.
JOINS_AT, DISPLACES_AT, FOLDS_IN_AT = 2, 20, 100
# What the chosen donors add to the prediction and to the history term, before they displace.
VOTE, HISTORY = 0.45, 0.6
# Added to a donor's cosine, so that one with unrelated content can still be chosen.
CONTENT_FLOOR = 0.1
# This power of a donor's support favours those that several of the users agree on.
AGREEMENT = 1.5
# Added to a user's and to a donor's count of events, so that a count of one or two, which is
# mostly chance, doesn't give a choice a huge weight.
USER_SMOOTHING, DONOR_SMOOTHING = 5, 2
# Without histories, a user is taken to have chosen what scores this many deviations above average.
CHOSEN_ABOVE = 0.5


@part("warm_up")
@dataclass(frozen=True)
class WarmUp(Updater):
    """Its fields come from the strategy, in `fit`."""

    gain: float = 1.0  # the strategy's scale
    history_mass: float = 0.0  # the usual total of an item's history weights

    def fit(self, known: TrainingView, estimator: Estimator, seed: int) -> Updater:
        sample = known.content.take(known.donors[:128])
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


def _also_chosen(known: Known, item: Features, users: Rows, preferences: Floats) -> SparseRows:
    """Donors weighted by how many of these users chose them, and by similarity to the item."""
    if len(users) > MAX_USERS:
        sample = np.argpartition(known.base.user_ranks[users], MAX_USERS)[:MAX_USERS]
        users, preferences = users[sample], preferences[sample]
    if known.histories is None:
        donors, support = _predicted_choices(known, item, users, preferences)
    else:
        histories = known.preferences(users)
        # A choice says less when it comes from someone who chooses much, or is everyone's.
        shares = histories.scaled(preferences / np.sqrt(histories.lengths + USER_SMOOTHING))
        donors, totals = _column_totals(shares, len(known))
        support = totals / np.cbrt(known.popularity[donors] + DONOR_SMOOTHING)
    floor = CONTENT_FLOOR + (len(users) / DISPLACES_AT) ** 2  # Many users outvote the content.
    strongest = _contenders(np.abs(support), floor)
    donors, support = donors[strongest], support[strongest]
    cosines = item.block_products(known.features, donors[None])[0].sum(axis=1)
    weights = np.sign(support) * np.abs(support) ** AGREEMENT * (cosines.clip(0) + floor) ** 2
    best = np.argsort(-np.abs(weights), kind="stable")[:DONORS]
    total = max(np.abs(weights[best]).sum(), 1e-30)
    return SparseRows.from_padded(donors[None, best], weights[None, best] / total)


def _column_totals(rows: SparseRows, width: int) -> tuple[Rows, Floats]:
    """The columns in use, ascending, and the sum of each."""
    if width > 32 * len(rows.indices):  # Sorting a few entries beats a pass over every column.
        columns, places = np.unique(rows.indices, return_inverse=True)
        return columns, np.bincount(places, rows.data)
    totals = np.bincount(rows.indices, rows.data)
    columns = np.flatnonzero(totals)
    return columns, totals[columns]


def _contenders(support: Floats, floor: float) -> Rows:
    """The strongest candidates, less those whom not even identical content would make donors."""
    kept = np.arange(len(support))
    if len(support) > DONORS:
        most_gained = ((1.001 + floor) / floor) ** (2 / AGREEMENT)  # A cosine of 1 may round up.
        least = np.partition(support, -DONORS)[-DONORS] / most_gained
        kept = np.flatnonzero(support >= least)
    return kept[np.argsort(-support[kept], kind="stable")[:MAX_CANDIDATES]]


def _predicted_choices(
    known: Known, item: Features, users: Rows, preferences: Floats
) -> tuple[Rows, Floats]:
    """Without histories: the items that the model scores well above the rest for these users."""
    nearest = known.index.search(item, 2 * DONORS).rows[0]
    donors = np.union1d(nearest, np.arange(min(len(known), 2 * MAX_CANDIDATES)))
    scores = standardised(known.base.predict(users, donors))
    return donors, preferences @ (scores - CHOSEN_ABOVE).clip(0)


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
