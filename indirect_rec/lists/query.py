"""Items for users: filters, then top-n, then policies."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arguments import OnUnknown
from indirect_rec.arrays import Floats, Keys, Mask, Rows
from indirect_rec.catalogue.entries import FALLBACK, SOURCES
from indirect_rec.lists.eligibility import (
    check_seen_is_known,
    excluded_keys,
    read_filter,
    with_keys,
)
from indirect_rec.lists.filters import Filter
from indirect_rec.lists.policies.contract import Policy
from indirect_rec.lists.ranked import RankedRequest
from indirect_rec.lists.request import REASONS, Lists, Request
from indirect_rec.lists.results import ManyRecommendations, Recommendations
from indirect_rec.numerics.parallel import cores, in_chunks
from indirect_rec.numerics.sparse import SparseRows, offsets
from indirect_rec.ranker.ranker import Ranker
from indirect_rec.scoring.scorer import MAX_SCORES, Scorer
from indirect_rec.users.batching import batch_of, given_likes
from indirect_rec.users.directory import UserDirectory, Users, user_id_array

# Users at once. Fewer than the second aren't worth a thread.
CHUNK, LEAST_SHARED = 512, 128

# The lengths of some lists, then their ids, scores, sources and reasons, end to end.
_Flat = tuple[Rows, NDArray[Any], Floats, Rows, Rows]


@dataclass(eq=False, repr=False)
class ListQuery:
    """What a call asks for, checked and ready to run for any users."""

    scorer: Scorer
    directory: UserDirectory
    now: float
    seed: int
    n: int
    where: Filter | None
    exclude_seen: bool
    policies: tuple[Policy, ...]
    ranker: Ranker | None  # None to order by the score

    def for_one(self, user: Users, exclude: Any) -> Recommendations:
        if self.exclude_seen:
            check_seen_is_known(self.directory, user)
        lists, is_fallback = self._rank(user, excluded_keys(self.directory.items, exclude), None)
        # For one short list, a Python loop beats the fixed cost of array calls.
        ids, sources = self.directory.items.catalogue.each_label(lists.places.ravel().tolist())
        return Recommendations(
            ids,
            lists.scores.ravel()[: len(ids)],
            [SOURCES[FALLBACK]] * len(ids) if ids and is_fallback.item(0) else sources,
            [REASONS[reason] for reason in lists.reasons.ravel().tolist()[: len(ids)]],
        )

    def for_many(
        self, ids: Any, history: Any, candidates: Any, exclude: Any, on_unknown: OnUnknown
    ) -> ManyRecommendations:
        ids, items = user_id_array(ids), self.directory.items
        users, members = self.directory.named(ids, history, on_unknown)
        if self.exclude_seen:
            check_seen_is_known(self.directory, users)
        each = self.directory.per_user(exclude, ids, "exclude")
        excluded = excluded_keys(items, exclude if each is None else None)
        exclusions = each and [excluded_keys(items, each[member]) for member in members]
        offered = self.directory.per_user(candidates, ids, "candidates")

        def narrowed(candidates: Any) -> ListQuery:
            return replace(self, where=read_filter(items, candidates, self.where, on_unknown))

        shared = narrowed(candidates if offered is None else None)

        def rank(chunk: slice) -> _Flat:
            own = exclusions and exclusions[chunk]
            query = narrowed(offered[members[chunk][0]]) if offered and len(members) else shared
            lists, is_fallback = query._rank(users.take(chunk), excluded, own)
            is_filled = lists.places >= 0
            lengths = is_filled.sum(axis=1)
            ids, sources = items.catalogue.labels(lists.places[is_filled])
            sources[np.repeat(is_fallback, lengths)] = FALLBACK
            return lengths, ids, lists.scores[is_filled], sources, lists.reasons[is_filled]

        # Users with their own candidates share no work. A user's own predict function may not be
        # safe to call from two threads.
        size = 1 if offered else self._users_at_once()
        threads = bool(self.scorer.known.base.factors) and not offered
        if threads:
            size = min(size, max(-(-len(users.ids) // cores()), LEAST_SHARED))
        pieces = in_chunks(rank, len(users.ids), size, "Recommending", threads=threads)
        lengths, *columns = map(np.concatenate, zip(*pieces, strict=True))
        return ManyRecommendations(users.ids, offsets(lengths), *columns)

    def _rank(
        self, users: Users, excluded: Keys, exclusions: list[Keys] | None
    ) -> tuple[Lists, Mask]:
        """The users' lists, and which users got the fallback."""
        request = self.request(users, excluded, exclusions)
        return self.served(request), request.users.is_fallback

    def served(self, request: Request) -> Lists:
        if not (self.policies and len(request.user_ids)):
            return request.top(self.n)
        for policy in self.policies:
            request = policy.prepare(request)
        lists = request.top(self._depth())
        for policy in self.policies:
            lists = policy.apply(lists, request)
        return lists.where(lists.places >= 0).first(self.n)

    def request(self, users: Users, excluded: Keys, exclusions: list[Keys] | None) -> Request:
        directory = self.directory
        batch = batch_of(directory, users)
        blocked = batch.seen if self.exclude_seen else SparseRows.empty(len(batch))
        if exclusions:
            blocked = with_keys(blocked, exclusions)
        fields = (
            self.n, self.now, self.seed, directory.items.catalogue, self.scorer, directory,
            batch, users.ids, self.where, excluded, blocked,
        )  # fmt: skip
        if self.ranker is None or not len(batch):
            return Request(*fields)
        numbers = self.ranker.users.numbers(users.ids)
        return RankedRequest(*fields, self.ranker, numbers, given_likes(directory, users))

    def _users_at_once(self) -> int:
        n_items = len(self.directory.items.catalogue)
        size = self.scorer.users_at_once(n_items)
        holds_all_scores = self.scorer.terms or any(p.scores_every_item for p in self.policies)
        if self.scorer.known.base.factors and not holds_all_scores:
            size = min(CHUNK, max(MAX_SCORES // (min(self._depth(), n_items) + 1), 1))
        if self.ranker:
            size = min(size, CHUNK, max(MAX_SCORES // 32 // (self._depth() + 1), 1))
        return size

    def _depth(self) -> int:
        return max([self.n, *(policy.depth(self.n) for policy in self.policies)])
