"""Learning how far an item's first users should move it, on the hidden items' own first users."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.model.also_chosen import WarmUpStrength, also_chosen
from indirect_rec.model.training_view import TrainingView
from indirect_rec.numerics.sparse import Postings, SparseRows
from indirect_rec.strategies.auto.blend import Blend
from indirect_rec.strategies.auto.evidence import MAX_DONORS
from indirect_rec.strategies.auto.folds import MAX_USERS
from indirect_rec.strategies.auto.validation import Validation, ndcg_among

# It is with few events that the strength matters; with many, they displace the content anyway. At
# this many, the warm-up gives this share of its strength.
N_EVENTS, JOINED = 3, 0.7
# The items of all folds together. Fewer in a fold than the least can't fill a list twice.
MAX_ITEMS, MIN_ITEMS = 600, 40
MULTIPLES = np.array(list(product((0, 1, 2.2), repeat=2)))
# Strengths are averaged, with weights that fall by e for each such loss of NDCG. That is about the
# noise of the measure, so luck doesn't choose.
TEMPERATURE = 0.007


def warm_up_strength(
    known: TrainingView,
    validations: list[Validation],
    blend: Blend,
    n_donors: int,
    rng: np.random.Generator,
) -> WarmUpStrength:
    most = MAX_ITEMS // len(validations)
    ndcg = sum(_ndcg(known, each, blend, n_donors, most, rng) for each in validations)
    if not np.all(ndcg):
        return WarmUpStrength()
    weights = np.exp(np.log(ndcg / np.max(ndcg)) / TEMPERATURE)
    return WarmUpStrength(*(weights @ MULTIPLES / weights.sum() * WarmUpStrength()).tolist())


def _ndcg(
    known: TrainingView,
    validation: Validation,
    blend: Blend,
    n_donors: int,
    most: int,
    rng: np.random.Generator,
) -> Floats:
    """For each of `MULTIPLES`, how well the items' other users are found."""
    fold, evidence = validation.fold, validation.evidence
    assert known.histories is not None
    histories = known.as_preferences(known.histories.where(fold.is_absent[known.histories.indices]))
    fans = histories.where(histories.data > 0).transposed(len(known)).take(fold.hidden)
    items = np.flatnonzero(fans.lengths > N_EVENTS)[:most]
    if len(items) < MIN_ITEMS:
        return np.zeros(len(MULTIPLES))

    before, rows = replace(known, histories=fold.past), []
    users = slice(0, min(MAX_USERS, len(fold.users)))
    is_first = np.zeros((len(items), users.stop), bool)
    for column, item in enumerate(items):
        own, liked = fans.row(item)
        first = rng.permutation(known.base.user_ranks[own].argsort())[:N_EVENTS]
        rows.append(SparseRows(np.array([0, len(first)]), own[first], liked[first]))
        is_first[column] = (fold.users[users] == own[first, None]).any(axis=0)
    chosen = also_chosen(before, known.features.take(fold.hidden[items]), SparseRows.stack(rows))
    preferences = validation.preferences.take(users)

    weights = blend.history_weights(evidence)[items] * (np.arange(MAX_DONORS) < n_donors)
    donors = SparseRows.from_padded(evidence.nearest.rows[items], weights)
    totals, added = (
        blend.history_scales(preferences)[:, None] * Postings.of(each).products(preferences)
        for each in (donors, chosen)
    )
    added *= np.median(weights.sum(axis=1))
    votes = [vote[users, items] for vote in validation.votes]
    vectors = chosen @ validation.model.items - chosen.sums()[:, None] * validation.centre
    votes_added = validation.model.users[users] @ vectors.T
    trusts, appeals = blend.trusts(evidence)[items], blend.appeals(evidence)[items]
    appeals = np.where(is_first.T, -np.inf, appeals)
    wanted = validation.wanted[users, items] * ~is_first.T
    # The votes add to the score, so the rest of it is worked out once for each strength of history.
    strengths = JOINED * MULTIPLES * WarmUpStrength()
    ndcg = np.zeros(len(strengths))
    for history in np.unique(strengths[:, 1]).tolist():
        scores = blend.score(trusts, votes, appeals, totals + history * added)
        for row in np.flatnonzero(strengths[:, 1] == history):
            ndcg[row] = ndcg_among(scores + strengths.item(row, 0) * votes_added, wanted).sum()
    return ndcg
