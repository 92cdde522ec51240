"""New users from their profiles: a second recommender, with users and items swapped.

To that one a new user is a new item, which any strategy can score for each of the real items. The
user's vector is the one that best reproduces those scores in the real model.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.caching import lazy
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.catalogue.entries import FALLBACK, ItemScoring
from indirect_rec.content.encoder import Encoder
from indirect_rec.data.reading import read_records
from indirect_rec.data.table import Table
from indirect_rec.errors import IndirectRecError
from indirect_rec.model.content import Content
from indirect_rec.model.known import Known
from indirect_rec.model.strategy import Estimator
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.parts import Fields, part
from indirect_rec.scoring.item_estimator import from_content
from indirect_rec.scoring.scorer import Scorer
from indirect_rec.users.described import Profile

CHUNK = 4096


def _without_state(saved: Fields) -> Fields:
    """Version 1 held the second recommender whole."""
    swapped = saved.pop("swapped")
    return saved | {n: getattr(swapped, n) for n in ("catalogue", "encoder", "known", "estimator")}


@part("profiles", 2, {1: _without_state})
@dataclass(eq=False, repr=False)
class Profiles:
    table: Table
    # The second recommender's parts. Its items are the users who have a profile.
    catalogue: Catalogue
    encoder: Encoder
    known: Known
    estimator: Estimator
    item_rows: Rows  # a sample of the real items
    projection: Floats  # from scores for those to a user's vector
    is_stale: bool = False  # the second recommender still holds users who were forgotten

    def without(self, who: Callable[[NDArray[Any]], Mask]) -> Profiles:
        """Any strategy may have kept anything of a user, so it will have to be fitted again."""
        is_gone = who(self.table.ids)
        if not (is_gone.any() or who(self.known.ids.ids).any()):
            return self
        return replace(self, table=self.table.take(np.flatnonzero(~is_gone)), is_stale=True)

    def has(self, user: Any) -> bool:
        return self.catalogue.place(user) >= 0

    def vectors(self, ids: NDArray[Any]) -> Floats:
        """A vector for each id or `Profile`, of zeros where there is no usable profile."""
        catalogue = self.catalogue
        places = catalogue.places(ids)
        vectors = np.zeros((len(ids), self.projection.shape[1]), np.float32)
        if len(found := np.flatnonzero(places >= 0)):
            vectors[found] = self._vectors(catalogue.gather(places[found], lambda e: e.scoring))
        if given := [member for member, user in enumerate(ids) if isinstance(user, Profile)]:
            with speaking_of_users():
                records = read_records([user.record for user in ids[given]], "user_id")
                features = self.encoder.encode(records)
            vectors[given] = self._vectors(from_content(self._scorer, Content(records, features)))
        return vectors

    @lazy
    def _items(self) -> UserBatch:
        return UserBatch.of_trained(self.known, self.item_rows)

    @lazy
    def _scorer(self) -> Scorer:
        return Scorer(self.known, self.estimator)

    def _vectors(self, users: ItemScoring) -> Floats:
        def project(chunk: slice) -> Floats:
            some = users.take(np.arange(chunk.start, chunk.stop))
            return self._scorer.scores(self._items, some).T @ self.projection

        vectors = np.concatenate(in_chunks(project, len(users), CHUNK, "Reading profiles"))
        return vectors * (users.sources != FALLBACK)[:, None]


@contextmanager
def speaking_of_users() -> Iterator[None]:
    try:
        yield
    except IndirectRecError as error:
        hint = 'read "user" for "item", and user_columns= for columns='
        raise type(error)(f"In the profiles ({hint}): {error}") from None
