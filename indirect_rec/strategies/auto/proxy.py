"""Proxy models, which haven't seen the hidden items. The base model has, and would cheat."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.base_model import FoldIn
from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.model.history_encoder import FoldInEncoder
from indirect_rec.model.known import Known
from indirect_rec.numerics.least_squares import fold_in
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.strategies.auto.folds import Fold

# Past this much data, only users are solved again: one user barely moves the items that matter.
MAX_EVENTS, MAX_ROWS = 1_500_000, 60_000
# A proxy only has to rank as the base model does, which a small and barely converged one manages.
WIDTH, WIDEST, SWEEPS, STEPS = 48, 128, 6, 2
# Sparser data needs more confidence in each event: so much that the events together weigh this
# share of the matrix, within the range that suits ALS.
EVENT_WEIGHT_SHARE, MIN_ALPHA, MAX_ALPHA, MAX_REGULARIZATION = 0.07, 3, 40, 30.0


class ProxyModel(NamedTuple):
    users: Floats  # the fold's
    items: Floats


def proxy_models(
    known: Known, fold: Fold, rng: np.random.Generator
) -> tuple[ProxyModel, ProxyModel]:
    """One model like the base, to predict from; and one whose known items new ones must beat."""
    base, factors = known.base, known.base.factors
    if fold.past is None:
        users = (
            base.user_vectors(fold.users) if factors else np.eye(len(fold.users), dtype=np.float32)
        )
        return (ProxyModel(users, base.item_vectors),) * 2
    is_small = len(fold.past.data) <= MAX_EVENTS and len(fold.past) + len(known) <= MAX_ROWS
    rule = own_als_rule(known)
    if not factors or (is_small and rule):
        return (_train_als(known, fold, rule, rng),) * 2
    if known.feedback.is_rating and not np.ptp(fold.past.data):  # Equal ratings are plain likes.
        known = replace(known, feedback=FeedbackScale.fit(False, fold.past.data))
    users = FoldInEncoder.of(known).encode(known, fold.past.take(fold.users), base.item_vectors)
    alike = ProxyModel(users, base.item_vectors)
    return alike, _train_als(known, fold, None, rng) if is_small else alike


def _train_als(
    known: Known, fold: Fold, rule: FoldIn | None, rng: np.random.Generator
) -> ProxyModel:
    assert fold.past is not None
    others = known.base.sampled_users[~np.isin(known.base.sampled_users, fold.users)]
    users = np.concatenate([fold.users, others])
    users = users[
        : max(len(fold.users), fold.past.lengths[users].cumsum().searchsorted(MAX_EVENTS) + 1)
    ]
    rule, width, by_user = als_rule(known, fold.past.take(users), len(known), rule)
    vectors, items = train_als(by_user, len(known), rule, width, rng)
    judged = by_user.take(slice(0, len(fold.users)))
    return ProxyModel(
        fold_in(
            rule, judged, items, items.T @ items, start=vectors[: len(judged)], steps=3 * STEPS
        ),
        items,
    )


def own_als_rule(known: Known) -> FoldIn | None:
    """The base model's settings, if it is an ALS that is small enough to imitate."""
    rule = known.base.factors.fold_in if known.base.factors else None
    return rule if rule and rule.kind == "als" and len(known.base.centre) <= WIDEST else None


def als_rule(
    known: Known, histories: SparseRows, n_items: int, own: FoldIn | None
) -> tuple[FoldIn, int, SparseRows]:
    """The rule, the width and the weights: the base model's `own`, or usual ones for such data."""
    if own:
        return own, len(known.base.centre), histories
    per_user = len(histories.data) / len(histories)
    alpha = float(np.clip(EVENT_WEIGHT_SHARE * n_items / per_user, MIN_ALPHA, MAX_ALPHA))
    rule = FoldIn("als", min(MAX_REGULARIZATION, alpha * per_user / 2), alpha)
    return rule, WIDTH, histories.with_data(known.feedback.preferences(histories.data))


def train_als(
    by_user: SparseRows, n_items: int, rule: FoldIn, width: int, rng: np.random.Generator
) -> ProxyModel:
    by_item = by_user.transposed(n_items)
    items = 0.01 * rng.standard_normal((n_items, width), np.float32)
    users = np.zeros((len(by_user), width), np.float32)
    for _ in range(SWEEPS):
        users = fold_in(rule, by_user, items, items.T @ items, start=users, steps=STEPS)
        items = fold_in(rule, by_item, users, users.T @ users, start=items, steps=STEPS)
    return ProxyModel(users, items)
