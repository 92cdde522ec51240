"""A fitted recommender for other users of the same factor model, such as one partition of them."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from indirect_rec.arguments import OnUnknown
from indirect_rec.data.event_reading import read_events
from indirect_rec.data.ids import IdMap, ordered_ids
from indirect_rec.errors import ModelError
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.serving.state import State
from indirect_rec.serving.writes import filled_in
from indirect_rec.wrapping.training import events_as_matrix


def with_users(
    state: State, user_ids: Any, vectors: Any, interactions: Any, on_unknown: OnUnknown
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
    is_trained = np.count_nonzero(model.users, axis=1) > 0
    base = replace(base, model=model, trained_users=is_trained)

    histories, log = None, state.log
    if interactions is not None:
        events = read_events(interactions, "interactions", "item_id", feedback.is_rating)
        matrix, _, untrained = events_as_matrix(events, ids, feedback.is_rating)
        histories = SparseRows.of(matrix[:, base.item_rows].sorted_indices())
        if feedback.is_rating and np.isnan(events.weights).all():  # seen, but not rated
            histories = histories.with_data(np.full_like(histories.data, feedback.plain_like))
            feedback = feedback.without_stated_ratings()
        # Events on new items count for their user alone, since the rest of the audience is absent.
        untrained = untrained.take(state.items.places(untrained.items, on_unknown) >= 0)
        log = log.extended(filled_in(feedback, untrained, 0))
    known = replace(state.known, base=base, feedback=feedback, histories=histories)
    return replace(state, model_ids=ids, known=known, log=log)
