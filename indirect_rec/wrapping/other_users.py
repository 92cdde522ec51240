"""A fitted recommender for other users of the same factor model, such as one partition of them."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from indirect_rec.arguments import OnUnknown
from indirect_rec.data.event_reading import read_events
from indirect_rec.data.events import Events
from indirect_rec.data.ids import IdMap, ordered_ids
from indirect_rec.errors import ModelError
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.ranker.likes import Likes, likes_among
from indirect_rec.ranker.other_users import for_other_users
from indirect_rec.ranker.ranker import Ranker
from indirect_rec.serving.forgetting import erased
from indirect_rec.serving.state import State
from indirect_rec.serving.writes import filled_in
from indirect_rec.wrapping.training import by_position, events_as_matrix


def with_users(
    state: State, user_ids: Any, vectors: Any, interactions: Any, on_unknown: OnUnknown, now: float
) -> State:
    """The state that wrapping these users would have given, had it tuned to the same settings."""
    state.known.require("with_users", factors=True)
    base, feedback = state.known.base, state.known.feedback
    assert base.factors is not None
    ids = replace(state.model_ids, users=IdMap(ordered_ids(user_ids, "user_ids")))
    model, shape = copy(base.factors), (len(ids.users), base.factors.items.shape[1])
    model.users = np.array(vectors, np.float32, order="C")
    if model.users.shape != shape or not np.isfinite(model.users).all():
        raise ModelError(
            f"The vectors have shape {model.users.shape}. Give {shape[0]} rows of {shape[1]} "
            "finite numbers, one row for each user."
        )
    model.user_bias, model.n_users = np.zeros(shape[0], np.float32), shape[0]
    model.trained_users = is_trained = np.count_nonzero(model.users, axis=1) > 0
    base = replace(base, model=model, trained_users=is_trained)

    histories, times, untrained = None, None, Events.stack([])
    if interactions is not None:
        events = read_events(interactions, "interactions", "item_id", feedback.is_rating)
        matrix, times, untrained = events_as_matrix(events, ids, feedback.is_rating)
        histories, times = by_position(matrix, times, base.item_rows)
        if feedback.is_rating and np.isnan(events.weights).all():  # seen, but not rated
            histories = histories.with_data(np.full_like(histories.data, feedback.plain_like))
            feedback = feedback.without_stated_ratings()
        # Events on new items count for their user alone, since the rest of the audience is absent.
        untrained = untrained.take(state.items.places(untrained.items, on_unknown) >= 0)
        untrained = filled_in(feedback, untrained, 0)
    known = replace(state.known, base=base, feedback=feedback, histories=histories)
    ranker, log = state.ranker, state.log.extended(untrained)
    if isinstance(ranker, Ranker):
        likes = Likes.of_histories(histories or SparseRows.empty(0), times, feedback)
        later = likes_among(untrained, feedback)
        ranker = for_other_users(ranker, ids.users, likes, later, Events.stack(state.log.runs), now)
    gone = IdMap(ids.users.ids[state.are_forgotten(ids.users.ids)])
    state = replace(state, model_ids=ids, known=known, log=log, ranker=ranker)
    return erased(state, lambda users: gone.rows(users) >= 0) if len(gone) else state
