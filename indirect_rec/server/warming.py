"""Calls whose only purpose is that no request is the first to need a kernel or an index."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import suppress

from indirect_rec.errors import IndirectRecError
from indirect_rec.inputs import Id
from indirect_rec.recommender import Recommender


def build_indexes(rec: Recommender) -> None:
    """Have a newly loaded version build what its lists look up."""
    user, items = _examples(rec)
    _try(lambda: rec.recommend(user, exclude_seen=False), lambda: rec.recommend(user))
    for item in items[:1]:
        _try(lambda: rec.similar_items(item))  # noqa: B023 - it is called at once


def compile_kernels(rec: Recommender) -> None:
    """Make each kind of call once, on a copy that is then dropped."""
    rec, (user, items) = rec.copy(), _examples(rec)
    if not items:
        return
    item, new, visitor = items[0], ("warming", "item"), ("warming", "user")
    events = [(user, item), (user, new), (visitor, item), (visitor, new)]
    with warnings.catch_warnings(action="ignore"):
        _try(
            lambda: rec.add_items({new: rec.get_items([item])[item]}),
            lambda: rec.observe(events, on_unknown="skip"),
            lambda: rec.observe([(visitor, each) for each in items]),
            lambda: build_indexes(rec),
            lambda: rec.recommend(visitor, history=items),
            lambda: rec.recommend(user, new_share=0.5, diversity=0.5, explore="thompson"),
            lambda: rec.recommend(user, candidates=items, ranking="score"),
            lambda: rec.recommend_many([user, visitor], ranking="score"),
            lambda: rec.recommend_many([user, visitor], 200, candidates=[*items, new]),
            lambda: rec.recommend_users(new),
            lambda: rec.similar_items(new),
            lambda: rec.explain(user, new),
            lambda: rec.score_matrix([user], [item, new]),
        )


def _examples(rec: Recommender) -> tuple[Id | None, list[Id]]:
    schema = rec.schema
    users = schema.user_ids[~schema.is_forgotten][:1].tolist()
    return users[0] if users else None, rec.recommend(None).ids


def _try(*calls: Callable[[], object]) -> None:
    for call in calls:
        with suppress(IndirectRecError):  # Not every model can answer every call.
            call()
