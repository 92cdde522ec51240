"""What a Spark worker does with one Arrow batch: it serves it from a recommender of its own."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Id
from indirect_rec.catalogue.ids import IdMap, id_array
from indirect_rec.errors import import_extra
from indirect_rec.feedback.events import read_events
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.recommender import Recommender
from indirect_rec.serving.live import Live
from indirect_rec.serving.lookup import OnUnknown, item_places
from indirect_rec.serving.state import State
from indirect_rec.serving.writes import filled_in
from indirect_rec.wrapping.training import events_as_matrix


@dataclass(frozen=True)
class Snapshot:
    """A recommender at one moment, so that every worker agrees on what has expired."""

    state: State
    now: float

    @classmethod
    def of(cls, rec: Recommender) -> Snapshot:
        return cls(rec.state, rec._clock())

    def serving(self, state: State) -> Recommender:
        return Recommender(Live(state, None, False), lambda: self.now)


def item_vectors(snapshot: Snapshot, items: Any) -> Any:
    rec, id_column = snapshot.serving(snapshot.state), snapshot.state.options.id_column
    rec.add_items(_arrow().table(items))
    ids = [id_ for id_ in items[id_column].to_pylist() if rec.has_item(id_)]
    return vector_table(id_column, *rec.item_vectors(ids))


def user_vectors(snapshot: Snapshot, users: Any) -> Any:
    rec = snapshot.serving(_with_users(snapshot.state, users, "error"))
    return vector_table("id", *rec.user_vectors())


def recommend(snapshot: Snapshot, users: Any, n: int, **options: Any) -> Any:
    rec = snapshot.serving(_with_users(snapshot.state, users, options.get("on_unknown", "error")))
    frame = rec.recommend_many(users["user_id"].to_pylist(), n, **options).to_frame()
    if not has_integer_ids(rec):
        frame["item_id"] = frame["item_id"].astype(str)
    return _arrow().Table.from_pandas(frame, preserve_index=False)


def has_integer_ids(rec: Recommender) -> bool:
    return all(segment.ids.ids.dtype != object for segment in rec.state.catalogue.segments)


def vector_table(id_column: str, ids: list[Id], vectors: Floats) -> Any:
    arrow = _arrow()
    features = arrow.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return arrow.table({id_column: ids, "features": features.cast(arrow.list_(arrow.float32()))})


def _arrow() -> Any:
    return import_extra("pyarrow", "spark")


def _with_users(state: State, users: Any, on_unknown: OnUnknown) -> State:
    """The state that wrapping these users would have given, had it tuned to the same settings.

    `users` has `user_id`, `features` and perhaps `events`. A user with neither stays unknown.
    """
    base, has_events = state.known.base, "events" in users.schema.names
    assert base.factors is not None
    is_met = _is_valid(users["features"]) | (has_events and _is_valid(users["events"]))
    users = users.filter(is_met)
    if not len(users):
        return state
    ids = replace(state.model_ids, users=IdMap(id_array(users["user_id"].to_pylist(), "users")))

    model, width = copy(base.factors), base.factors.items.shape[1]
    model.users = np.zeros((len(users), width), np.float32)
    model.users[_is_valid(users["features"])] = np.reshape(users["features"].flatten(), (-1, width))
    model.user_bias, model.n_users = np.zeros(len(users), np.float32), len(users)
    base = replace(base, model=model, trained_users=np.count_nonzero(model.users, axis=1) > 0)

    histories, log = None, state.log
    if has_events:
        is_rating = state.known.taste.is_rating
        table = _arrow().Table.from_struct_array(users["events"].flatten())
        events = read_events(table, "interactions", "item_id", is_rating)
        matrix, _, untrained = events_as_matrix(events, ids, is_rating)
        histories = SparseRows.of(matrix[:, base.item_rows].sorted_indices())
        # Events on new items count for their user alone, since no worker sees an item's audience.
        untrained = untrained.take(item_places(state, untrained.items, on_unknown) >= 0)
        log = log.extended(filled_in(state, untrained, 0))
    known = replace(state.known, base=base, histories=histories)
    return replace(state, model_ids=ids, known=known, log=log)


def _is_valid(column: Any) -> Any:
    return column.is_valid().to_numpy(zero_copy_only=False)
