"""New users from their profiles: a second recommender, with users and items swapped.

To that one a new user is a new item, which any strategy can score for each of the real items. The
user's vector is the one that best reproduces those scores in the real model.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Rows
from indirect_rec.base_model import Factors
from indirect_rec.catalogue.entries import FALLBACK, Served
from indirect_rec.catalogue.ids import IdMap, type_hint
from indirect_rec.catalogue.joining import with_model_ids
from indirect_rec.catalogue.reading import read_records, read_table
from indirect_rec.catalogue.table import Table
from indirect_rec.errors import IdError, IndirectRecError, examples
from indirect_rec.feedback.events import Events
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.parts import part
from indirect_rec.serving.estimating import from_content
from indirect_rec.serving.scoring import scores
from indirect_rec.serving.state import ModelIds, State
from indirect_rec.visitors.batch import UserBatch
from indirect_rec.visitors.described import Profile
from indirect_rec.visitors.users import Users, batch_of
from indirect_rec.wrapping.fitting import fit
from indirect_rec.wrapping.options import Options
from indirect_rec.wrapping.training import Training

SAMPLED_ITEMS, CHUNK = 512, 4096


@part("profiles")
@dataclass(eq=False, repr=False)
class Profiles:
    table: Table
    swapped: State  # its items are the users who have a profile
    item_rows: Rows  # a sample of the real items
    projection: Floats  # from scores for those to a user's vector

    def has(self, user: Any) -> bool:
        return self.swapped.catalogue.place(user) >= 0

    def vectors(self, ids: NDArray[Any]) -> Floats:
        """A vector for each id or `Profile`, of zeros where there is no usable profile."""
        catalogue = self.swapped.catalogue
        places = catalogue.places(ids)
        vectors = np.zeros((len(ids), self.projection.shape[1]), np.float32)
        if len(found := np.flatnonzero(places >= 0)):
            vectors[found] = self._vectors(catalogue.gather(places[found], lambda e: e.served))
        if given := [seat for seat, user in enumerate(ids) if isinstance(user, Profile)]:
            with _speaking_of_users():
                records = read_records([user.record for user in ids[given]], "user_id")
                features = self.swapped.encoder.encode(records)
            vectors[given] = self._vectors(from_content(self.swapped, features))
        return vectors

    @cached_property
    def _items(self) -> UserBatch:
        ids = self.swapped.model_ids.users.ids[self.item_rows]
        return batch_of(self.swapped, Users(ids, self.item_rows, None))

    def _vectors(self, users: Served) -> Floats:
        def project(chunk: slice) -> Floats:
            some = users.take(np.arange(chunk.start, chunk.stop))
            return scores(self.swapped, self._items, some).T @ self.projection

        vectors = np.concatenate(in_chunks(project, len(users), CHUNK, "Reading profiles"))
        return vectors * (users.sources != FALLBACK)[:, None]


def with_profiles(state: State, training: Training, users: Any, now: float) -> State:
    """`users` is anything that `wrap` reads items from, a `Table`, or None for no profiles."""
    if users is None:
        return state
    state.known.require("users=", factors=True)
    base, options, ids = state.known.base, state.options, training.ids
    columns, strategy = options.user_columns, options.user_strategy
    swapped_options = Options("user_id", columns, strategy, options.index, None, 0, options.seed)
    with _speaking_of_users():
        if not isinstance(users, Table):
            users = with_model_ids(*read_table(users, "user_id"), ids.users, ids.users_are_rows)
        _check_overlap(users, IdMap(ids.users.ids[base.trained_users]))
        lacks_profile = IdMap(users.ids).rows(ids.users.ids) < 0
        swapped = fit(
            _swapped(training), users, swapped_options, now, excused=lacks_profile, side="user"
        )
    sample = slice(max(SAMPLED_ITEMS, 4 * len(base.centre)))
    projection = np.linalg.pinv(base.profiles[sample].astype(float), rtol=1e-5).T.astype(np.float32)
    return replace(state, profiles=Profiles(users, swapped, base.item_rows[sample], projection))


@contextmanager
def _speaking_of_users() -> Iterator[None]:
    try:
        yield
    except IndirectRecError as error:
        hint = 'read "user" for "item", and user_columns= for columns='
        raise type(error)(f"In the profiles ({hint}): {error}") from None


def _check_overlap(users: Table, trained: IdMap) -> None:
    if not (trained.rows(users.ids) >= 0).any():
        hint = type_hint(users.ids.item(0), trained) if len(users) else ""
        raise IdError(
            f"The table has {examples(users.ids.tolist()) or 'no rows'}, and none of the trained "
            f"users, such as {examples(trained.ids.tolist())}.{hint} Include their profiles, by "
            "user_id: they are what is learned from."
        )


def _swapped(training: Training) -> Training:
    model, ids, trained_users = training.model, training.ids, training.trained_users
    assert isinstance(model, Factors)
    swapped = Factors(
        model.items,
        model.users,
        model.item_bias,
        model.user_bias,
        model.global_bias,
        trained_users=training.trained_items,
        trained_items=trained_users,
        feedback=model.feedback,
        fold_in=model.fold_in,
    )
    matrix = training.matrix
    if matrix is not None:  # An untrained user's events are a history, not a warm-up.
        matrix = sp.csr_matrix(matrix.T @ sp.diags(trained_users.astype(np.float32)))
    swapped_ids = ModelIds(ids.items, ids.users, ids.items_are_rows, ids.users_are_rows)
    return Training(swapped, swapped_ids, matrix, None, Events.stack([]))
