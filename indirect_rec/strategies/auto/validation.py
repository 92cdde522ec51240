"""A validation fold: some known items are hidden, and scored as if they were new."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.content.features import Features
from indirect_rec.index.exact import Neighbours
from indirect_rec.model.known import Known
from indirect_rec.model.training_view import TrainingView
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.numerics.ranking import ndcg_of_hits, top_n
from indirect_rec.numerics.sparse import Postings, SparseRows
from indirect_rec.strategies.auto.blend import Blend
from indirect_rec.strategies.auto.evidence import MAX_DONORS, Evidence, Inputs
from indirect_rec.strategies.auto.facts import facts_and_targets
from indirect_rec.strategies.auto.folds import Fold
from indirect_rec.strategies.auto.proxy import ProxyModel
from indirect_rec.strategies.auto.regression import Regression

TOP = 20
# Without interactions, a user is taken to want the model's best items, up to this share.
WANTED_SHARE = 0.01


@dataclass(eq=False, repr=False)
class Validation:
    fold: Fold
    evidence: Evidence
    votes: list[Floats]  # for each of `VOTES`, users by hidden items
    model: ProxyModel  # with its users scaled, so that their scores are standardised
    centre: Floats  # of its items; a centred copy for each fold would cost too much memory
    preferences: SparseRows  # the users' histories without the hidden items
    wanted: Floats  # users by hidden items: 1 where the user liked the item
    base_scores: Floats | None  # without interactions: the base model's, standardised

    @classmethod
    def of(
        cls,
        known: TrainingView,
        fold: Fold,
        model: ProxyModel,
        regression: Regression,
        inputs: Inputs,
    ) -> Validation:
        present = ~fold.is_absent
        centre = model.items.mean(axis=0, where=present[:, None], dtype=float).astype(np.float32)
        item_vectors = model.items - centre
        facts, targets = facts_and_targets(
            known, item_vectors, fold.past, fold.past_times, present, regression.landmarks
        )
        predicted = regression.predict_hidden(targets, fold.is_absent, fold.hidden)
        items = known.content.take(fold.hidden)
        nearest = _nearest_present(known, items.features, fold)
        evidence = Evidence.gather(items, known.features, facts, nearest, predicted, inputs)

        sample = item_vectors[np.flatnonzero(present)[:2000]]
        stds = (model.users @ sample.T).std(axis=1, keepdims=True)
        users = model.users / np.maximum(stds, 1e-6 * stds.max() + 1e-30)
        vectors = [evidence.donors_weighted(w) @ item_vectors for w in evidence.vote_weights]
        regressed = evidence.regressed if evidence.regressed.size else 0 * vectors[0]
        votes = [users @ vector.T for vector in (regressed, *vectors)]
        model = model._replace(users=users)
        if fold.past is None:
            scores = users @ item_vectors[fold.hidden].T
            floor = np.quantile(scores, 1 - max(WANTED_SHARE, 3 / len(fold.hidden)), 1)[:, None]
            nothing = SparseRows.empty(len(users))
            wanted = 1.0 * (scores > floor)
            return cls(fold, evidence, votes, model, centre, nothing, wanted, scores)
        past = fold.past.take(fold.users)
        liked = known.preferences(fold.users).to_scipy(len(known))[:, fold.hidden].toarray() > 0
        preferences = past.with_data(known.feedback.preferences(past.data))
        wanted = liked.astype(np.float32)
        return cls(fold, evidence, votes, model, centre, preferences, wanted, None)

    def scores(self, blend: Blend, n_donors: int = MAX_DONORS) -> Floats:
        evidence, history = self.evidence, np.zeros((), np.float32)
        if len(self.preferences.data):
            weights = blend.history_weights(evidence) * (np.arange(MAX_DONORS) < n_donors)
            totals = Postings.of(evidence.donors_weighted(weights)).products(self.preferences)
            history = blend.history_scales(self.preferences)[:, None] * totals
        return blend.score(blend.trusts(evidence), self.votes, blend.appeals(evidence), history)

    def ndcg(self, scores: Floats) -> Floats:
        return ndcg_among(scores, self.wanted)


def ndcg_among(scores: Floats, wanted: Floats) -> Floats:
    """The NDCG among these items, for each user who wanted any."""
    hits = np.take_along_axis(wanted, top_columns(scores, TOP), 1)
    counts = wanted.sum(axis=1).astype(int)
    return ndcg_of_hits(hits[counts > 0], counts[counts > 0])


def top_columns(scores: Floats, n: int) -> Rows:
    """Each row's best columns, even where too few have a finite score."""
    return top_n(np.maximum(scores, -1e30), min(n, scores.shape[1]))[0]


def _nearest_present(known: Known, features: Features, fold: Fold) -> Neighbours:
    reach = int(MAX_DONORS * (1.05 + 2 * fold.is_absent.mean()))

    def search(chunk: slice) -> Neighbours:
        rows, similarity = known.index.search(features.take(chunk), reach)
        similarity[fold.is_absent[rows]] = 0
        kept = np.argsort(similarity == 0, axis=1, kind="stable")[:, :MAX_DONORS]
        return Neighbours(*(np.take_along_axis(found, kept, 1) for found in (rows, similarity)))

    pieces = in_chunks(search, len(features), 128, "Validating")
    return Neighbours(*map(np.vstack, zip(*pieces, strict=True)))
