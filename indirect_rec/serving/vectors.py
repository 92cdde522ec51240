"""Users and items as plain vectors, for a vector store."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Id
from indirect_rec.data.ids import id_array
from indirect_rec.errors import ModelError
from indirect_rec.lists.where import read_where
from indirect_rec.model.estimates import widened
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.scoring.scorer import Scorer
from indirect_rec.users.batching import batch_of
from indirect_rec.users.directory import UserDirectory


class Vectors(NamedTuple):
    """Users or items as vectors.

    Attributes:
        ids: The id of each row.
        vectors: A matrix of float32.
    """

    ids: list[Id]
    vectors: Floats


def item_vectors(
    scorer: Scorer, directory: UserDirectory, ids: Iterable[Id] | None, where: Any, now: float
) -> Vectors:
    catalogue, width = (
        directory.items.catalogue,
        user_vectors(scorer, directory, []).vectors.shape[1],
    )
    places = (
        catalogue.live_places(now)
        if ids is None
        else directory.items.live_places(id_array(ids, "ids"), now)
    )
    if (where := read_where(where, directory.items)) is not None:
        places = places[where.passes(catalogue, places)]
    vectors = catalogue.gather(
        places, lambda entries: widened(entries.scoring.estimates.vectors, width)
    )
    return Vectors(catalogue.labels(places)[0].tolist(), vectors)


def user_vectors(scorer: Scorer, directory: UserDirectory, ids: Iterable[Id] | None) -> Vectors:
    if not scorer.known.base.factors:
        raise ModelError("The base model has no factors to export. Use recommend_many() instead.")
    users = directory.many(directory.ids.ids[~directory.ids.is_vacant] if ids is None else ids)

    def vectors(chunk: slice) -> Floats:
        return scorer.user_side(batch_of(directory, users.take(chunk))).vectors

    pieces = in_chunks(vectors, len(users.ids), 8192, "Exporting")
    return Vectors(users.ids.tolist(), np.concatenate(pieces))
