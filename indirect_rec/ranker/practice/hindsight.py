"""Finding out that a base model knows more than its log, which only later events can show.

A model that knows its users from elsewhere, and one that has only guessed from their events, can
fit those events equally well. So `wrap` can't tell them apart, and a retrain can.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from indirect_rec.arrays import Floats
from indirect_rec.errors import ModelError
from indirect_rec.model.known import Known
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.numerics.ranking import ndcg_of_hits, top_n
from indirect_rec.numerics.statistics import is_clear_gain
from indirect_rec.ranker.likes import Likes
from indirect_rec.ranker.practice.held_out import TOP
from indirect_rec.ranker.practice.lesson import MIN_VISITS
from indirect_rec.ranker.ranker import Lesson, NoRanker
from indirect_rec.strategies.auto import proxy

# Enough to show a gap of a tenth. They bound the predictions that are asked of the model.
MAX_USERS, MAX_ITEMS = 1000, 5000
# The ranker, too, gains from a better score, so the model's lead must be this many times as large.
MARGIN = 1.2

OUTRANKED = NoRanker(
    "on events that it hadn't seen, the earlier model beat an ALS by more than the ranker does"
)


def outranks(known: Known, later: Likes, lesson: Lesson, seed: int) -> bool | None:
    """Whether the model's lead over an ALS on these `later` likes is clearly above the ranker's.

    None if there is no telling. The ALS must have the whole log, or any model would lead it.
    """
    base, histories = known.base, known.histories
    if histories is None or len(histories.data) > proxy.MAX_EVENTS:
        return None
    items = np.argsort(-known.popularity, kind="stable")[:MAX_ITEMS]
    shape = len(histories), len(known)
    wanted = sp.csr_matrix((np.ones(len(later)), (later.users, later.items)), shape)[:, items]
    users = base.sampled_users[wanted.getnnz(axis=1)[base.sampled_users] > 0][:MAX_USERS]
    if len(users) < MIN_VISITS:
        return None
    try:
        if base.refit_watch:
            base.refit_watch.check()
        own = UserBatch.of_trained(known, users).predictions(base, items)
    except ModelError:  # It was fitted again in place, and has seen the events.
        return None
    rule, width, past = proxy.als_rule(known, histories, len(known), None)
    als = proxy.train_als(past, len(known), rule, width, np.random.default_rng(seed))
    is_wanted, seen = wanted[users].toarray() > 0, histories.take(users)
    is_seen = seen.to_scipy(len(known))[:, items].toarray() != 0

    def ndcg(scores: Floats) -> Floats:
        best = top_n(np.where(is_seen, -np.inf, scores), TOP)[0]
        hits = np.take_along_axis(is_wanted, best, 1) & (best >= 0)
        return ndcg_of_hits(hits, is_wanted.sum(axis=1))

    by_als = ndcg(als.users[users] @ als.items[items].T)
    return is_clear_gain(lesson.score_ndcg * ndcg(own) - MARGIN * lesson.ndcg * by_als)
