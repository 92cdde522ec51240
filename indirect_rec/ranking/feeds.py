"""Items for users: filters, then top-n, then policies."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.catalogue.entries import FALLBACK, SOURCES
from indirect_rec.limits import whole_number
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.numerics.sparse import SparseRows, offsets
from indirect_rec.ranking.candidates import Candidates
from indirect_rec.ranking.exploration import Exploration, as_exploration
from indirect_rec.ranking.filters import (
    check_seen_is_known,
    excluded_keys,
    read_candidates,
    with_keys,
)
from indirect_rec.ranking.quota import Quota
from indirect_rec.ranking.request import REASONS, Lists, Policy, Request
from indirect_rec.ranking.results import ManyRecommendations, Recommendations
from indirect_rec.serving.lookup import OnUnknown, check_on_unknown
from indirect_rec.serving.scoring import MOST_CELLS, users_at_once
from indirect_rec.serving.state import State
from indirect_rec.visitors.users import Users, batch_of, named_users, per_user, user_id_array

CHUNK = 512

# The lengths of some lists, then their ids, scores, sources and reasons, end to end.
_Flat = tuple[Rows, NDArray[Any], Floats, Rows, Rows]


@dataclass(eq=False, repr=False)
class Feed:
    """What a call asks for, checked and ready to run for any users."""

    state: State
    now: float
    n: int
    candidates: Candidates | None
    exclude_seen: bool
    policies: list[Policy]

    @classmethod
    def of(
        cls,
        state: State,
        now: float,
        n: int,
        candidates: Any,
        exclude_seen: bool,
        new_share: float | None,
        explore: Any,
        on_unknown: OnUnknown,
    ) -> Feed:
        check_on_unknown(on_unknown, "skip", "fallback")
        n = whole_number("n", n, 0)
        policies: list[Policy] = [] if new_share is None else [Quota(new_share, n)]
        if explore is not None:
            policies.append(as_exploration(explore))
        candidates = read_candidates(state, candidates, on_unknown)
        return cls(state, now, n, candidates, exclude_seen, policies)

    def for_one(self, user: Users, exclude: Any) -> Recommendations:
        if self.exclude_seen:
            check_seen_is_known(self.state, user)
        lists, is_fallback = self._rank(user, excluded_keys(self.state, exclude), None)
        # For one short list, a Python loop beats the fixed cost of array calls.
        labels = self.state.catalogue.each_label(lists.places.ravel().tolist())
        return Recommendations(
            [id_ for id_, _ in labels],
            lists.scores.ravel()[: len(labels)],
            ["fallback"] * len(labels) if any(is_fallback) else [SOURCES[s] for _, s in labels],
            [REASONS[reason] for reason in lists.reasons.ravel().tolist()[: len(labels)]],
        )

    def for_many(
        self, ids: Any, history: Any, exclude: Any, on_unknown: OnUnknown
    ) -> ManyRecommendations:
        ids = user_id_array(ids)
        users, seats = named_users(self.state, ids, history, on_unknown)
        if self.exclude_seen:
            check_seen_is_known(self.state, users)
        each = per_user(self.state, exclude, ids, "exclude")
        excluded = excluded_keys(self.state, exclude if each is None else None)
        exclusions = each and [excluded_keys(self.state, each[seat]) for seat in seats]

        def rank(chunk: slice) -> _Flat:
            own = exclusions and exclusions[chunk]
            lists, is_fallback = self._rank(users.take(chunk), excluded, own)
            is_filled = lists.places >= 0
            lengths = is_filled.sum(axis=1)
            ids, sources = self.state.catalogue.labels(lists.places[is_filled])
            sources[np.repeat(is_fallback, lengths)] = FALLBACK
            return lengths, ids, lists.scores[is_filled], sources, lists.reasons[is_filled]

        n_items, has_factors = len(self.state.catalogue), bool(self.state.known.base.factors)
        size = users_at_once(self.state, n_items)
        explores = any(isinstance(policy, Exploration) for policy in self.policies)
        if has_factors and not (explores or self.state.age_term):  # No scores are held in full.
            size = min(CHUNK, max(MOST_CELLS // (min(self.n, n_items) + 1), 1))
        # A user's own predict function may not be safe to call from two threads.
        pieces = in_chunks(rank, len(users.ids), size, "Recommending", threads=has_factors)
        lengths, *columns = map(np.concatenate, zip(*pieces, strict=True))
        return ManyRecommendations(users.ids, offsets(lengths), *columns)

    def _rank(
        self, users: Users, excluded: Rows, exclusions: list[Rows] | None
    ) -> tuple[Lists, Mask]:
        """The users' lists, and which users got the fallback."""
        batch = batch_of(self.state, users)
        blocked = batch.seen if self.exclude_seen else SparseRows.empty(len(batch))
        if exclusions:
            blocked = with_keys(blocked, exclusions)
        request = Request(
            self.state, batch, users.ids, self.now, self.candidates, excluded, blocked
        )
        lists = request.top(self.n)
        for policy in self.policies:
            lists = policy.apply(lists, request)
        return lists, batch.is_fallback
