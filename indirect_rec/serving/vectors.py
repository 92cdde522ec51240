"""Users and items as plain vectors, for a vector store."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Id
from indirect_rec.catalogue.ids import id_array
from indirect_rec.errors import ModelError
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.serving.lookup import live_places
from indirect_rec.serving.scoring import user_side
from indirect_rec.serving.state import State
from indirect_rec.strategies.contract import widened
from indirect_rec.visitors.users import batch_of, many_users


class Vectors(NamedTuple):
    ids: list[Id]
    vectors: Floats


def item_vectors(state: State, ids: Iterable[Id] | None, now: float) -> Vectors:
    catalogue, width = state.catalogue, user_vectors(state, []).vectors.shape[1]
    places = (
        catalogue.live_places(now) if ids is None else live_places(state, id_array(ids, "ids"), now)
    )
    vectors = catalogue.gather(
        places, lambda entries: widened(entries.served.estimates.vectors, width)
    )
    return Vectors(catalogue.labels(places)[0].tolist(), vectors)


def user_vectors(state: State, ids: Iterable[Id] | None) -> Vectors:
    if not state.known.base.factors:
        raise ModelError("The base model has no factors to export. Use recommend_many() instead.")
    users = many_users(state, state.model_ids.users.ids if ids is None else ids, None, "error")

    def vectors(chunk: slice) -> Floats:
        return user_side(state, batch_of(state, users.take(chunk))).vectors

    pieces = in_chunks(vectors, len(users.ids), 8192, "Exporting")
    return Vectors(users.ids.tolist(), np.concatenate(pieces))
