"""Learning from users' profiles, by fitting a second recommender with users and items swapped."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from indirect_rec.base_model import Factors
from indirect_rec.data.events import Events
from indirect_rec.data.ids import IdMap, type_hint
from indirect_rec.data.joining import with_model_ids
from indirect_rec.data.model_ids import ModelIds
from indirect_rec.data.reading import read_table
from indirect_rec.data.table import Table
from indirect_rec.errors import IdError, IndirectRecError, IndirectRecWarning, examples
from indirect_rec.serving.options import Options
from indirect_rec.serving.state import State
from indirect_rec.users.profiles import Profiles, speaking_of_users
from indirect_rec.wrapping.fitting import fit
from indirect_rec.wrapping.training import Training

SAMPLED_ITEMS = 512


def with_profiles(
    state: State, training: Training, users: Any, now: float, kept: Profiles | None = None
) -> State:
    """`users` is anything that `wrap` reads items from, a `Table`, or None for no profiles.

    `kept` is earlier `Profiles`, whose tuned settings to reuse.
    """
    if users is None:
        return state
    state.known.require("users=", factors=True)
    base, options, ids = state.known.base, state.options, training.ids
    columns, strategy = options.user_columns, options.user_strategy
    swapped_options = Options(
        id_column="user_id",
        columns=columns,
        strategy=strategy,
        index=options.index,
        seed=options.seed,
    )
    with speaking_of_users():
        if not isinstance(users, Table):
            users = with_model_ids(*read_table(users, "user_id"), ids.users, ids.users_are_rows)
        if (is_forgotten := state.are_forgotten(users.ids)).any():
            users = users.take(np.flatnonzero(~is_forgotten))
        _check_overlap(users, IdMap(ids.users.ids[base.trained_users]))
        lacks_profile = IdMap(users.ids).rows(ids.users.ids) < 0
        swapped = fit(
            _swapped(training),
            users,
            swapped_options,
            now,
            excused=lacks_profile,
            kept=kept,
            side="user",
        )
    sample = slice(max(SAMPLED_ITEMS, 4 * len(base.centre)))
    projection = np.linalg.pinv(base.item_vectors[sample].astype(float), rtol=1e-5).T.astype(
        np.float32
    )
    parts = swapped.catalogue, swapped.encoder, swapped.known, swapped.estimator
    return replace(state, profiles=Profiles(users, *parts, base.item_rows[sample], projection))


def with_fresh_profiles(state: State) -> State:
    """Fit the profiles again if some were forgotten. With too few left to learn from, all go."""
    profiles, known = state.profiles, state.known
    if profiles is None or not profiles.is_stale:
        return state
    model, matrix = known.base.model, None
    if known.histories is not None:
        by_row = replace(known.histories, indices=known.base.item_rows[known.histories.indices])
        matrix = by_row.to_scipy(model.n_items).sorted_indices()
    training = Training(model, state.model_ids, matrix, None, Events.stack([]))
    try:
        # Whatever there is to warn of in these profiles was said at `wrap`.
        with warnings.catch_warnings(action="ignore", category=IndirectRecWarning):
            return with_profiles(state, training, profiles.table, 0.0, profiles)
    except IndirectRecError:
        return replace(state, profiles=None)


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
