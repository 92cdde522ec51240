"""What a Spark worker does with one Arrow batch: it serves it from a recommender of its own."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from indirect_rec.arguments import OnUnknown
from indirect_rec.arrays import Floats, Id
from indirect_rec.base_model import Factors
from indirect_rec.extras import import_extra
from indirect_rec.recommender import Recommender


def frozen(rec: Recommender) -> Recommender:
    """A copy whose clock stands still, so that every worker agrees on what has expired."""
    return rec.copy(clock=partial(float, rec.clock()))


def item_vectors(snapshot: Recommender, items: Any) -> Any:
    rec, id_column = snapshot.copy(), snapshot.schema.id_column
    rec.add_items(_arrow().table(items))
    ids = [id_ for id_ in items[id_column].to_pylist() if rec.has_item(id_)]
    return vector_table(id_column, *rec.item_vectors(ids))


def user_vectors(snapshot: Recommender, users: Any) -> Any:
    return vector_table("id", *_with_users(snapshot, users, "error").user_vectors())


def recommend(snapshot: Recommender, users: Any, n: int, **options: Any) -> Any:
    rec = _with_users(snapshot, users, options.get("on_unknown", "error"))
    # One who came with factors or events, and is unknown all the same, was forgotten.
    pairs = zip(users["user_id"].to_pylist(), _are_described(users), strict=True)
    ids = [user for user, is_described in pairs if not is_described or rec.has_user(user)]
    frame = rec.recommend_many(ids, n, **options).to_frame()
    if not rec.schema.has_integer_item_ids:
        frame["item_id"] = frame["item_id"].astype(str)
    return _arrow().Table.from_pandas(frame, preserve_index=False)


def vector_table(id_column: str, ids: list[Id], vectors: Floats) -> Any:
    arrow = _arrow()
    features = arrow.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return arrow.table({id_column: ids, "features": features.cast(arrow.list_(arrow.float32()))})


def _arrow() -> Any:
    return import_extra("pyarrow", "spark")


def _with_users(rec: Recommender, users: Any, on_unknown: OnUnknown) -> Recommender:
    """`users` has `user_id`, `features` and perhaps `events`. A user with neither stays unknown."""
    has_events = "events" in users.schema.names
    users = users.filter(_are_described(users))
    if not len(users):
        return rec
    assert isinstance(rec.model, Factors)
    width = rec.model.items.shape[1]
    vectors = np.zeros((len(users), width), np.float32)
    vectors[_is_valid(users["features"])] = np.reshape(users["features"].flatten(), (-1, width))
    events = _arrow().Table.from_struct_array(users["events"].flatten()) if has_events else None
    return rec.with_users(
        users["user_id"].to_pylist(), vectors, interactions=events, on_unknown=on_unknown
    )


def _are_described(users: Any) -> Any:
    has_events = "events" in users.schema.names
    return _is_valid(users["features"]) | (has_events and _is_valid(users["events"]))


def _is_valid(column: Any) -> Any:
    return column.is_valid().to_numpy(zero_copy_only=False)
