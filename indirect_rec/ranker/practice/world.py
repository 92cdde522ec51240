"""A small copy of the recommender as it would have been before some held-out events.

The base model has seen those events and would flatter itself, so a proxy model takes its place.
Items that the proxy doesn't know are scored from their content, as new items are in service.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from indirect_rec.arrays import Floats, Mask, Positions, Rows
from indirect_rec.base_model import Factors
from indirect_rec.catalogue.entries import ItemScoring
from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.data.ids import IdMap
from indirect_rec.index.exact import ExactIndex
from indirect_rec.model.content import Content
from indirect_rec.model.strategy import Estimator
from indirect_rec.model.training_view import TrainingView
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.least_squares import fold_in
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.ranker.likes import Likes
from indirect_rec.scoring.item_estimator import from_content, known_entries
from indirect_rec.scoring.scorer import Scorer
from indirect_rec.strategies.auto.proxy import STEPS, als_rule, own_als_rule, train_als
from indirect_rec.strategies.auto.strategy import Auto

# The ranker only has to learn how far the estimates can be trusted, which this many landmarks show.
MAX_LANDMARKS = 2000


@dataclass(eq=False, repr=False)
class World:
    """Its items are numbered with the proxy's own first."""

    scorer: Scorer
    scoring: ItemScoring
    content: Content

    @classmethod
    def of(
        cls,
        known: TrainingView,
        estimator: Estimator,
        positions: Positions,
        past: Likes,
        n_users: int,
        rng: np.random.Generator,
    ) -> World:
        """`positions` gives each number's known item. The proxy knows the items of the `past`."""
        present, n_present = positions[: past.items.max() + 1], past.items.max() + 1
        histories = SparseRows.of(
            sp.csr_matrix((past.weights, (past.users, past.items)), (n_users, n_present))
        )
        rule, width, histories = als_rule(known, histories, n_present, own_als_rule(known))
        model = Factors(*train_als(histories, n_present, rule, width, rng), fold_in=rule)
        is_trained = histories.lengths > 0
        content = known.content.take(positions)
        own = content.take(np.arange(n_present))
        view = TrainingView(
            base=ModelView.of(model, np.arange(n_present), is_trained, np.flatnonzero(is_trained)),
            ids=IdMap(known.ids.ids[present]),
            index=ExactIndex.build(own.features),
            kernel=known.kernel,
            feedback=FeedbackScale.fit(False, histories.data),
            histories=histories,
            popularity=np.bincount(past.items).astype(np.float32),
            times=None,
            encoder=known.encoder,
            records=own.records,
            published=known.published[present],
            signals=known.signals,
        )
        kept = None if known.feedback.is_rating else estimator
        scorer = Scorer(view, Auto(tune=False).fitted(view, rng, kept, MAX_LANDMARKS))
        pieces = [known_entries(view, ()).scoring]
        if n_present < len(positions):
            pieces.append(from_content(scorer, content.take(np.arange(n_present, len(positions)))))
        return cls(scorer, ItemScoring.stack(pieces), content)

    @property
    def n_known(self) -> int:
        return len(self.scorer.known)

    def scores(self, users: Rows, histories: SparseRows) -> tuple[Floats, Floats]:
        """Visits by items, as they are and standardised. `histories` holds item numbers."""
        base, neighbours = self.scorer.known.base, self.scoring.estimates.neighbours
        assert base.factors and base.factors.fold_in
        liked = SparseRows.of(histories.to_scipy(len(neighbours)) @ neighbours.to_scipy(len(base)))
        vectors, strangers = base.user_vectors(users), np.flatnonzero(~base.trained_users[users])
        weights = liked.take(strangers)
        weights = weights.with_data(weights.data * self.scorer.known.feedback.plain_like)
        vectors[strangers] = fold_in(
            base.factors.fold_in, weights, base.item_vectors, base.gram, steps=3 * STEPS
        )
        batch = UserBatch.of(base, users, vectors, liked, liked, histories)
        scores = self.scorer.scores(batch, self.scoring)
        return scores, batch.standardised(base, scores)


def numbered(items: Positions, is_past: Mask, order: Floats) -> tuple[Positions, Rows]:
    """Number the items of the past first, and then the others in `order`, which is by position.

    Returns each number's position, and the number of each of `items`.
    """
    present = np.unique(items[is_past])
    absent = np.setdiff1d(items, present)
    positions: Rows = np.concatenate([present, absent[order[absent].argsort(kind="stable")]])
    number_of = np.zeros(len(order), np.int32)
    number_of[positions] = np.arange(len(positions))
    return positions, number_of[items]
