"""A cold start acted out on the training data: some known items are hidden, and treated as new."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.content.features import Features
from indirect_rec.index.exact import Neighbours
from indirect_rec.known import Known
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.numerics.sparse import Postings, SparseRows
from indirect_rec.strategies.auto.blend import Blend
from indirect_rec.strategies.auto.evidence import MOST_DONORS, DonorFacts, Evidence
from indirect_rec.strategies.auto.folds import Fold
from indirect_rec.strategies.auto.regression import Regression
from indirect_rec.strategies.auto.stand_in import StandIn
from indirect_rec.strategies.contract import damp

TOP = 20
DISCOUNTS = 1 / np.log2(np.arange(TOP) + 2)
# Without interactions, a user is taken to want the model's best items, up to this share.
WANTED_SHARE = 0.01


@dataclass(eq=False, repr=False)
class Rehearsal:
    fold: Fold
    evidence: Evidence
    users: Floats  # vectors that know nothing of the hidden items, scaled to a spread of one
    profiles: Floats  # the centred item vectors that face them
    likes: SparseRows  # the users' histories without the hidden items
    wanted: Floats  # users by hidden items: 1 where the user liked the item

    @classmethod
    def stage(
        cls, known: Known, fold: Fold, model: StandIn, regression: Regression, blocks: Rows
    ) -> Rehearsal:
        present = ~fold.is_absent
        profiles = model.items - model.items.mean(
            axis=0, where=present[:, None], dtype=float
        ).astype(np.float32)
        facts = donor_facts(profiles, fold.past, fold.past_times, present)
        targets = regression_targets(known, profiles, facts, regression.landmarks)
        predicted = regression.predict_hidden(targets, fold.is_absent, fold.hidden)
        features = known.features.take(fold.hidden)
        nearest = _nearest_present(known, features, fold)
        evidence = Evidence.gather(features, known.features, blocks, facts, nearest, predicted)

        sample = profiles[np.flatnonzero(present)[:2000]]
        spreads = (model.users @ sample.T).std(axis=1, keepdims=True)
        users = model.users / np.maximum(spreads, 1e-6 * spreads.max() + 1e-30)
        if fold.past is None:
            scores = users @ profiles[fold.hidden].T
            floor = np.quantile(scores, 1 - max(WANTED_SHARE, 3 / len(fold.hidden)), 1)[:, None]
            return cls(
                fold,
                evidence,
                users,
                profiles,
                SparseRows.empty(len(users)),
                1.0 * (scores > floor),
            )
        past = fold.past.take(fold.users)
        liked = known.likes(fold.users).to_scipy(len(known))[:, fold.hidden].toarray() > 0
        likes = past.with_data(known.taste.likes(past.data))
        staged = cls(fold, evidence, users, profiles, likes, liked.astype(np.float32))
        # Once the votes are counted the profiles have no further use, and they are large.
        _, staged.profiles = staged.votes, np.empty((len(known), 0), np.float32)
        return staged

    @cached_property
    def votes(self) -> list[Floats]:
        """Users by hidden items: the regression's prediction, then each of the donors' votes."""
        evidence = self.evidence
        vectors = [evidence.donors_weighted(w) @ self.profiles for w in evidence.vote_weights]
        regressed = evidence.regressed if evidence.regressed.size else 0 * vectors[0]
        return [self.users @ vector.T for vector in (regressed, *vectors)]

    def scores(self, blend: Blend, n_donors: int = MOST_DONORS) -> Floats:
        evidence = self.evidence
        scores = sum(share * vote for share, vote in zip(blend.votes, self.votes, strict=True))
        scores = scores * blend.trusts(evidence) + blend.appeals(evidence)
        if len(self.likes.data):
            weights = blend.history_weights(evidence) * (np.arange(MOST_DONORS) < n_donors)
            totals = Postings.of(evidence.donors_weighted(weights)).products(self.likes)
            scores += blend.history[0] * damp(blend.history_scales(self.likes)[:, None] * totals)
        return scores

    def ndcg(self, scores: Floats) -> Floats:
        """Each judged user's NDCG among the hidden items."""
        best = top_columns(scores, TOP)
        counts = np.minimum(self.wanted.sum(axis=1), TOP).astype(int)
        gains = np.take_along_axis(self.wanted, best, 1) @ DISCOUNTS
        return gains[counts > 0] / DISCOUNTS.cumsum()[counts[counts > 0] - 1]


def top_columns(scores: Floats, n: int) -> Rows:
    n = min(n, scores.shape[1])
    best = np.argpartition(scores, -n, axis=1)[:, -n:]
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), axis=1), 1)


def donor_facts(
    centred: Floats, histories: SparseRows | None, times: Floats | None, present: Rows
) -> DonorFacts:
    lengths = np.sqrt(np.vecdot(centred, centred))
    usual = float(np.sqrt(np.mean(lengths[present] ** 2))) or 1.0
    lengths = np.maximum(lengths / usual, 0.02)
    # Without interactions, the length of an item's vector is the best sign of its popularity.
    popularity, age = np.log(lengths), np.zeros(len(centred))
    if histories is not None:
        counts = np.bincount(histories.indices, minlength=len(centred)).clip(1)
        popularity = np.log(counts)
        if times is not None and len(times) and np.ptp(times):
            ages = (times.max() - times) / np.ptp(times)
            age = np.bincount(histories.indices, ages, len(centred)) / counts
    popularity -= popularity[present].mean()
    return DonorFacts(popularity.astype(np.float32), age.astype(np.float32), lengths, usual)


def regression_targets(known: Known, centred: Floats, facts: DonorFacts, landmarks: Rows) -> Floats:
    """A model with no factors has no vectors to predict, only popularity."""
    vectors = centred[landmarks, : None if known.base.factors else 0]
    return np.column_stack([vectors, facts.popularity[landmarks]])


def _nearest_present(known: Known, features: Features, fold: Fold) -> Neighbours:
    reach = int(MOST_DONORS * (1.05 + 2 * fold.is_absent.mean()))

    def search(chunk: slice) -> Neighbours:
        rows, similarity = known.index.search(features.take(chunk), reach)
        similarity[fold.is_absent[rows]] = 0
        kept = np.argsort(similarity == 0, axis=1, kind="stable")[:, :MOST_DONORS]
        return Neighbours(*(np.take_along_axis(found, kept, 1) for found in (rows, similarity)))

    pieces = in_chunks(search, len(features), 128, "Rehearsing")
    return Neighbours(*map(np.vstack, zip(*pieces, strict=True)))
