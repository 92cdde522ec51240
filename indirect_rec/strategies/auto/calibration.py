"""Putting new items' scores on the base model's scale: `gain * score + offset`.

Both sides are in standard deviations of the user's scores. The gain and offset decide how many
slots of a list go to new items. So for each of a grid of gains, and of shares of the slots, we find
the offset that gives that share, merge each user's best known and best hidden items by score, and
measure the NDCG of the merged list on held-out events of both kinds.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.model.known import Known
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.numerics.ranking import discount, ideal_dcg
from indirect_rec.numerics.statistics import standardised
from indirect_rec.strategies.auto.folds import HIDDEN_SHARE
from indirect_rec.strategies.auto.proxy import ProxyModel
from indirect_rec.strategies.auto.validation import TOP, Validation, top_columns

MAX_KNOWN_ITEMS = 10_000
# Steps of about 1.4 times; finer ones can't be told apart on the held-out events.
GAINS = (0.1, 0.17, 0.25, 0.35, 0.5, 0.7, 1.0, 1.4)
SHARES = np.r_[0.001, 0.003, 0.01, 0.02, 0.035, np.geomspace(0.05, 0.7, 10)]
# Settings within this many standard errors of the best count as equally good.
CAUTION = 0.5
# A difference of under about this share of the NDCG decides nothing, however sure it is.
NOISE_FLOOR = 0.005
# A share beyond the hidden items' own starts as this much less likely: a flood does more harm.
PAST_FAIR = 0.2
# However much one fold gains from new items, the other may not lose more than this.
MAX_LOSS = 0.1


class MixedLists(NamedTuple):
    """Each judged user's best known and hidden items, best first, and what each would gain."""

    known_scores: Floats
    known_gains: Floats
    new_scores: Floats
    new_gains: Floats
    new_widths: Floats  # the share of a slot that each takes

    @classmethod
    def of(
        cls, known: Known, validation: Validation, unbiased: ProxyModel, scores: Floats
    ) -> MixedLists:
        """Rank a fold's known and hidden items apart.

        A new item will compete with the base model's scores for the whole catalogue, so those are
        the known items' scores. But that model has seen the held-out events, so the hits at each
        rank come from `unbiased`.
        """
        fold = validation.fold
        assert fold.past is not None and fold.held_back is not None and known.histories is not None
        items = np.flatnonzero(~fold.is_absent)[:MAX_KNOWN_ITEMS]
        rivals = np.arange(min(len(known), MAX_KNOWN_ITEMS))
        seen = known.histories.take(fold.users).to_scipy(len(known))[:, rivals]
        past, held = (
            rows.to_scipy(len(known))[:, items]
            for rows in (fold.past.take(fold.users), fold.held_back)
        )
        held.data = (known.feedback.preferences(held.data) > 0).astype(np.float32)
        unbiased_items = unbiased.items[items]

        def known_lists(chunk: slice) -> tuple[Floats, Floats]:
            base_scores = standardised(known.base.predict(fold.users[chunk], rivals))
            unbiased_scores = unbiased.users[chunk] @ unbiased_items.T
            base_scores[seen[chunk].nonzero()] = unbiased_scores[past[chunk].nonzero()] = -np.inf
            hits = np.take_along_axis(held[chunk].toarray(), top_columns(unbiased_scores, TOP), 1)
            return np.take_along_axis(base_scores, top_columns(base_scores, TOP), 1), hits

        pieces = in_chunks(known_lists, len(fold.users), 128, "Calibrating", threads=False)
        known_scores, known_hits = map(np.vstack, zip(*pieces, strict=True))

        # Only a share of the known items' events was held back, so hidden items' hits are thinned
        # alike. The rest would have been seen already, and would take no slot.
        hits, best = fold.held_back_rate * validation.wanted, top_columns(scores, TOP)
        # The ideal list goes by the hits expected: those that occurred would favour hidden items.
        activity = validation.preferences.lengths / max(len(validation.preferences.data), 1)
        n_hits = np.rint(1 + activity * (held.sum() + hits.sum())).clip(1, TOP)
        worth = (fold.user_weights / ideal_dcg(n_hits.astype(int), TOP))[:, None]
        new_scores, new_hits = (np.take_along_axis(matrix, best, 1) for matrix in (scores, hits))
        widths = np.where(new_hits > 0, new_hits, 1)
        return cls(known_scores, worth * known_hits, new_scores, worth * new_hits, widths)

    def offsets_needed(self, gain: float) -> Floats:
        """A user's r-th new item makes the list when it beats the r-th known item from the end."""
        return (self.known_scores[:, ::-1] - gain * self.new_scores).ravel()

    def ndcg(self, gain: float, offsets: Floats) -> Floats:
        """Offsets by users: the NDCG of the list that mixes both kinds."""
        new_scores, known_scores = gain * self.new_scores, self.known_scores.clip(-1e6)
        # Only hits count, and each is pushed down by the items of the other kind that beat it.
        users, ranks = np.nonzero(self.known_gains)
        ahead = new_scores[users] - known_scores[users, ranks, None] > -offsets[:, None, None]
        slots = ranks + np.vecdot(ahead, self.new_widths[users])
        ndcg = self._by_user(users, self.known_gains[users, ranks], slots)

        users, ranks = np.nonzero(self.new_gains)
        ahead = known_scores[users] - new_scores[users, ranks, None] > offsets[:, None, None]
        slots = (self.new_widths.cumsum(axis=1) - self.new_widths)[users, ranks] + ahead.sum(axis=2)
        return ndcg + self._by_user(users, self.new_gains[users, ranks], slots)

    def _by_user(self, users: Rows, gains: Floats, slots: Floats) -> Floats:
        discounted = gains * (TOP - slots).clip(0, 1) * discount(slots)
        return np.array([np.bincount(users, row, len(self.new_scores)) for row in discounted])


def by_mixed_lists(mixed: list[MixedLists], typical_score: float) -> tuple[float, float]:
    """The gain and offset under which mixed lists do best, by their geometric mean over folds."""
    needed = [np.concatenate([c.offsets_needed(gain) for c in mixed]) for gain in GAINS]
    offsets = np.array([np.quantile(each.clip(-1e3), SHARES) for each in needed], np.float32)
    # For each fold: gains by offsets by users.
    results = [np.array(list(map(c.ndcg, GAINS, offsets))) + 1e-9 for c in mixed]
    means = np.array([result.mean(axis=2) for result in results])
    is_safe = (means >= (1 - MAX_LOSS) * means[..., :1]).all(axis=0)
    merit = np.where(is_safe, np.log(means).sum(axis=0), -np.inf)

    best = np.unravel_index(merit.argmax(), merit.shape)
    variances = [(r - r[best]).var(axis=2) / r.shape[2] / r[best].mean() ** 2 for r in results]
    shortfall, noise = merit[best] - merit, np.sqrt(np.sum(variances, axis=0))
    column = _share_to_give(shortfall, noise)
    rows = np.flatnonzero(merit[:, column] >= merit[:, column].max() - CAUTION * noise[:, column])
    # Of the gains that do as well, take the one that scores a typical new item as a known one.
    row = rows[np.abs(np.take(GAINS, rows) * typical_score + offsets[rows, column]).argmin()]
    return GAINS[row], float(offsets[row, column])


def _share_to_give(shortfall: Floats, noise: Floats) -> int:
    """Choose among `SHARES`. Many do equally well within the noise, so the best one is luck, and
    this takes the mean of those that could be the best.
    """
    errors = (shortfall / np.maximum(noise, NOISE_FLOOR)).min(axis=0)
    chances = np.exp(-(errors**2) / 2) * np.where(SHARES > HIDDEN_SHARE, PAST_FAIR, 1)
    return int(np.abs(np.log(chances @ SHARES / chances.sum() / SHARES)).argmin())


def by_agreement(
    validations: list[Validation], scores: list[Floats], is_rating: bool
) -> tuple[float, float]:
    """Without interactions: score an item as the base model is expected to, once it knows it.

    Only the head of a list needs to agree, unless the scores are read as ratings.
    """
    ours, theirs = [], []
    for validation, matrix in zip(validations, scores, strict=True):
        best = top_columns(matrix, matrix.shape[1] if is_rating else TOP)
        base_scores = validation.base_scores
        assert base_scores is not None
        ours.append(np.take_along_axis(matrix, best, 1).ravel())
        theirs.append(np.take_along_axis(base_scores, best, 1).ravel())
    x, y = np.concatenate(ours, dtype=float), np.concatenate(theirs, dtype=float)
    gain = max(np.mean((x - x.mean()) * y) / max(x.var(), 1e-12), GAINS[0])
    return float(gain), float(y.mean() - gain * x.mean())
