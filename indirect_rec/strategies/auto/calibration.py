"""Putting new items' scores on the base model's scale: `gain * score + offset`, in spreads."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.kernels import Matrix, OutVector, kernel
from indirect_rec.known import Known
from indirect_rec.parallel import in_chunks
from indirect_rec.strategies.auto.rehearsal import TOP, Rehearsal, top_columns
from indirect_rec.strategies.auto.stand_in import StandIn

MOST_RIVALS = 20_000
GAINS = (0.25, 0.35, 0.5, 0.7, 1.0, 1.4)
SHARES = np.r_[0.001, 0.003, 0.01, 0.02, 0.035, np.geomspace(0.05, 0.7, 10)]
# Of the settings within this many standard errors of the best, the one with fewest new items wins.
CAUTION = 0.5


class Contest(NamedTuple):
    """Each judged user's best known and hidden items, best first, and whether they were hits."""

    known_scores: Floats
    known_hits: Floats
    new_scores: Floats
    new_hits: Floats
    new_presence: Floats
    weights: Floats

    @classmethod
    def hold(cls, known: Known, rehearsal: Rehearsal, rival: StandIn, scores: Floats) -> Contest:
        """Hits come from a rival that hasn't seen them; the scores to beat are the base model's."""
        fold = rehearsal.fold
        assert fold.past is not None and fold.held_back is not None and known.histories is not None
        items = np.flatnonzero(~fold.is_absent)[:MOST_RIVALS]
        seen, past, held = (
            rows.to_scipy(len(known))[:, items]
            for rows in (
                known.histories.take(fold.users),
                fold.past.take(fold.users),
                fold.held_back,
            )
        )
        held.data = np.float32(known.taste.likes(held.data) > 0)
        rival_items = rival.items[items]

        def known_lists(chunk: slice) -> tuple[Floats, Floats]:
            base_scores = _in_spreads(known.base.predict(fold.users[chunk], items))
            rival_scores = rival.users[chunk] @ rival_items.T
            base_scores[seen[chunk].nonzero()] = rival_scores[past[chunk].nonzero()] = -np.inf
            hits = np.take_along_axis(held[chunk].toarray(), top_columns(rival_scores, TOP), 1)
            return np.take_along_axis(base_scores, top_columns(base_scores, TOP), 1), hits

        pieces = in_chunks(known_lists, len(fold.users), 128, "Calibrating", threads=False)
        known_scores, known_hits = map(np.vstack, zip(*pieces, strict=True))

        # Only a share of the known items' events was held back, so hidden items' hits are thinned
        # alike: the rest would have been seen already, and would take no slot.
        rate, best = fold.held_back_rate, top_columns(scores, 2 * TOP)
        is_hit = np.take_along_axis(rehearsal.wanted, best, 1)
        n_hits = np.asarray(held.sum(axis=1)).ravel() + rate * rehearsal.wanted.sum(axis=1)
        ideal = np.cumsum(1 / np.log2(np.arange(TOP) + 2))[
            np.clip(np.rint(n_hits), 1, TOP).astype(int) - 1
        ]
        new_scores = np.take_along_axis(scores, best, 1)
        return cls(
            known_scores,
            known_hits,
            new_scores,
            rate * is_hit,
            1 - (1 - rate) * is_hit,
            fold.user_weights / ideal,
        )

    def ndcg(self, gain: float, offset: float) -> Floats:
        dcg = np.zeros(len(self.weights), np.float32)
        _mixed_dcg(
            self.known_scores,
            self.known_hits,
            self.new_scores,
            self.new_hits,
            self.new_presence,
            gain,
            offset,
            dcg,
        )
        return dcg * self.weights


def by_contest(contests: list[Contest]) -> tuple[float, float]:
    """The gain and offset under which lists of known and hidden items together do best."""
    widths = [
        min(column.shape[-1] for column in columns) for columns in zip(*contests, strict=True)
    ]
    columns = zip(zip(*contests, strict=True), widths, strict=True)
    contest = Contest(
        *(np.concatenate([c if c.ndim == 1 else c[:, :w] for c in cs]) for cs, w in columns)
    )
    depth = min(contest.known_scores.shape[1], contest.new_scores.shape[1])
    settings, results = [], []
    for gain in GAINS:
        # A user's r-th new item makes the list when it beats the r-th known item from the end.
        needed = contest.known_scores[:, ::-1][:, :depth] - gain * contest.new_scores[:, :depth]
        offsets = (
            np.quantile(needed[np.isfinite(needed)], SHARES)
            if np.isfinite(needed).any()
            else 0 * SHARES
        )
        settings.append([(float(gain), float(offset)) for offset in offsets])
        results.append([contest.ndcg(*setting) for setting in settings[-1]])
    by_user = np.array(results)
    means = by_user.mean(axis=2)
    best = np.unravel_index(means.argmax(), means.shape)
    errors = (by_user - by_user[best]).std(axis=2) / np.sqrt(by_user.shape[2])
    column, row = np.argwhere((means >= means[best] - CAUTION * errors).T)[0]
    return settings[row][column]


def by_agreement(rehearsals: list[Rehearsal], scores: list[Floats]) -> tuple[float, float]:
    """Without interactions: score an item as the base model is expected to, once it knows it."""
    ours, theirs = [], []
    for rehearsal, matrix in zip(rehearsals, scores, strict=True):
        best: Rows = top_columns(matrix, TOP)
        base_scores = rehearsal.users @ rehearsal.profiles[rehearsal.fold.hidden].T
        ours.append(np.take_along_axis(matrix, best, 1).ravel())
        theirs.append(np.take_along_axis(base_scores, best, 1).ravel())
    x, y = np.concatenate(ours, dtype=float), np.concatenate(theirs, dtype=float)
    gain = max(np.mean((x - x.mean()) * y) / max(x.var(), 1e-12), GAINS[0] / 4)
    return float(gain), float(y.mean() - gain * x.mean())


def _in_spreads(scores: Floats) -> Floats:
    sample = scores[:, :4096]
    scores -= sample.mean(axis=1, keepdims=True)
    scores /= np.maximum(sample.std(axis=1, keepdims=True), 1e-20)
    return scores


@kernel
def _mixed_dcg(
    known_scores: Matrix,
    known_hits: Matrix,
    new_scores: Matrix,
    new_hits: Matrix,
    new_presence: Matrix,
    gain: float,
    offset: float,
    dcg: OutVector,
) -> None:
    for user in range(len(dcg)):
        known, new, slot = 0, 0, 0.0
        while slot < TOP and known < known_scores.shape[1]:
            if (
                new < new_scores.shape[1]
                and gain * new_scores[user, new] + offset > known_scores[user, known]
            ):
                hit, width, new = new_hits[user, new], new_presence[user, new], new + 1
            else:
                hit, width, known = known_hits[user, known], np.float32(1), known + 1
            if hit:
                dcg[user] += hit * min(TOP - slot, 1) / np.log2(slot + 2)
            slot += width
