"""From user ids and histories to a `UserBatch`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Id, Rows
from indirect_rec.catalogue.ids import id_array, one_id, type_hint
from indirect_rec.errors import EventError, IdError, OptionError, UnknownIdError
from indirect_rec.feedback.events import read_weights
from indirect_rec.feedback.log import combine_repeats
from indirect_rec.numerics.sparse import SparseRows, offsets
from indirect_rec.serving.lookup import OnUnknown, item_places, refuse_user_twin
from indirect_rec.serving.state import State
from indirect_rec.visitors.batch import UserBatch
from indirect_rec.visitors.described import Answers, Profile, is_unnamed, read_user
from indirect_rec.visitors.interview import vector_from_answers

# A profile weighs as much as this many events of a history.
PROFILE_WORTH = 1


class History(NamedTuple):
    """Items that a user met, in order. A weight of NaN means seen and nothing more."""

    keys: Rows
    weights: Floats


class Users(NamedTuple):
    """The users that a call names, checked but not yet built into a batch."""

    ids: NDArray[Any]
    rows: Rows  # in the base model, or negative
    histories: Sequence[History | None] | None  # given with the call

    def take(self, chunk: slice) -> Users:
        return Users(self.ids[chunk], self.rows[chunk], self.histories and self.histories[chunk])


def one_user(state: State, user: Id | None, history: Any, on_unknown: OnUnknown) -> Users:
    """The user, or no one if the id is unknown and to be skipped."""
    ids = np.empty(1, object)
    ids[0] = user = read_user(user, "user")
    row = state.model_ids.users.row(user)
    if row < 0 and not _is_admitted(state, user, on_unknown):
        return Users(ids[:0], np.zeros(0, int), None)
    histories = None if history is None else [read_history(state, history, on_unknown)]
    return Users(ids, np.array([row]), histories)


def many_users(state: State, users: Any, history: Any, on_unknown: OnUnknown) -> Users:
    return named_users(state, user_id_array(users), history, on_unknown)[0]


def user_id_array(users: Any) -> NDArray[Any]:
    """User ids, among which None is an anonymous user, and others may be described."""
    if isinstance(users, list | tuple) and any(map(is_unnamed, set(map(type, users)))):
        return np.fromiter((read_user(user, "users") for user in users), object, len(users))
    return id_array(users, "users")


def named_users(
    state: State, ids: NDArray[Any], history: Any, on_unknown: OnUnknown
) -> tuple[Users, Rows]:
    """The users, and the seats in the request of those that weren't skipped."""
    rows = state.model_ids.users.rows(ids)
    is_kept = rows >= 0
    is_kept[~is_kept] = [_is_admitted(state, id_, on_unknown) for id_ in ids[~is_kept].tolist()]
    kept, histories = np.flatnonzero(is_kept), None
    if (each := per_user(state, history, ids, "history")) is not None:
        histories = [
            None if each[i] is None else read_history(state, each[i], on_unknown) for i in kept
        ]
    elif history is not None:
        histories = [read_history(state, history, on_unknown)] * len(kept)
    return Users(ids[kept], rows[kept], histories), kept


def per_user(state: State, values: Any, users: NDArray[Any], name: str) -> list[Any] | None:
    """Each user's own list, from a dict by user or a list of lists; None if it is one for all."""

    def is_list(value: Any) -> bool:
        if isinstance(value, tuple):  # A tuple may be an item's id.
            return state.catalogue.place(one_id(value, name)) < 0
        return value is None or (hasattr(value, "__len__") and not isinstance(value, str | bytes))

    if isinstance(values, Mapping):
        if values and not any(map(is_list, values.values())):
            return None
        for user in values.keys() - set(users.tolist()):
            refuse_user_twin(state, user, name)
        return [values.get(user) for user in users.tolist()]
    if not (
        isinstance(values, list | tuple | np.ndarray) and len(values) and all(map(is_list, values))
    ):
        return None
    if len(values) != len(users):
        raise IdError(f"{name} has {len(values)} lists for {len(users)} users. Give one per user.")
    return list(values)


def read_history(state: State, history: Any, on_unknown: OnUnknown) -> History:
    """Read a list of item ids, or weights by item id as a mapping or an indexed Series."""
    if isinstance(history, pd.Series) and history.index.name == state.options.id_column:
        history = history.to_dict()
    ids = id_array(history, "history")
    weights = np.full(len(ids), state.known.taste.plain_like)
    if isinstance(history, Mapping):
        weights = read_weights(list(history.values()), "history's items")
        if np.isnan(weights).any():
            raise EventError("A weight in history is None. Give a number for each item.")
    places = item_places(state, ids, on_unknown)
    return History(state.catalogue.keys(places[places >= 0]), weights[places >= 0])


def is_user(state: State, user: Id) -> bool:
    if state.model_ids.users.row(user) >= 0 or state.log.has_user(user):
        return True
    return state.profiles is not None and state.profiles.has(user)


def _is_admitted(state: State, user: Id | None, on_unknown: OnUnknown) -> bool:
    if isinstance(user, Answers):
        state.known.require("An interview", factors=True, interactions=True)
    elif isinstance(user, Profile) and state.profiles is None:
        raise OptionError(
            f"The user is the record {user.record!r:.60}, but no profiles were learned from. Pass "
            "wrap(..., users=), or give a user id, or Answers({...}) for answers about items."
        )
    if user is None or isinstance(user, Answers | Profile) or is_user(state, user):
        return True
    hint = type_hint(user, state.model_ids.users)
    if on_unknown == "error" or hint:
        raise UnknownIdError(
            f"Unknown user {user!r:.80}.{hint} For a new visitor, pass None with history=[...], "
            'observe() their events first, or use on_unknown="fallback".'
        )
    return on_unknown == "fallback"


def batch_of(state: State, users: Users) -> UserBatch:
    known, base, rows = state.known, state.known.base, users.rows
    is_trained = base.trained_users[rows] & (rows >= 0)
    all_trained = np.count_nonzero(is_trained) == len(rows)
    if known.histories is None:
        histories = SparseRows.empty(len(rows))
    elif all_trained:
        histories = known.histories.take(rows)
    else:  # A user with no row reads an empty one.
        stored = [known.histories.take(rows[rows >= 0]), SparseRows.empty(1)]
        histories = SparseRows.stack(stored).take(np.where(rows >= 0, np.cumsum(rows >= 0) - 1, -1))
    likes, seen = known.as_likes(histories), histories
    vectors = base.user_vectors(rows) if base.factors else None

    further = _further_histories(state, users)
    if not all_trained:
        rows = np.where(is_trained, rows, -1)
        further = {seat: [] for seat in np.flatnonzero(~is_trained).tolist()} | further
        answers = _answers(state, users.ids)
        further |= {seat: [given, *further[seat]] for seat, given in answers.items()}
    if further:
        seats = np.array(list(further))
        merged = _merge(
            state, [[History(*histories.row(seat)), *further[seat]] for seat in further]
        )
        order = np.arange(len(rows))
        order[seats] = len(rows) + np.arange(len(seats))
        histories, likes, seen = (
            SparseRows.stack([stored, changed]).take(order)
            for stored, changed in zip((histories, likes, seen), merged[:3], strict=True)
        )
        if vectors is not None and not all_trained:
            visitors = np.flatnonzero(~is_trained[seats])
            in_order = merged.in_order.take(visitors)
            vectors[seats[visitors]] = _visitor_vectors(state, in_order)
            if state.profiles or answers:
                _add_descriptions(state, users.ids, answers, seats[visitors], in_order, vectors)
    return UserBatch.of(base, rows, vectors, histories, likes, seen)


def _further_histories(state: State, users: Users) -> dict[int, list[History]]:
    """What each seat's user has met since training, where there is anything."""
    further: dict[int, list[History]] = {}
    for seat, user in enumerate(users.ids.tolist() if state.log.runs else ()):
        if state.log.has_user(user):
            items, weights = state.log.history_of(user)
            further[seat] = [History(state.catalogue.keys(state.catalogue.places(items)), weights)]
    for seat, history in enumerate(users.histories or ()):
        if history is not None:
            further.setdefault(seat, []).append(history)
    return further


def _answers(state: State, ids: NDArray[Any]) -> dict[int, History]:
    """Each interviewed seat's answers. A no counts as seen and nothing more."""
    found = {}
    for seat, user in enumerate(ids.tolist()):
        if isinstance(user, Answers):
            keys = state.catalogue.keys(item_places(state, id_array(user.by_item, "Answers")))
            found[seat] = History(keys, user.weights(state.known.taste))
    return found


def _add_descriptions(
    state: State,
    ids: NDArray[Any],
    answers: dict[int, History],
    seats: Rows,
    histories: SparseRows,
    vectors: Floats,
) -> None:
    """Start these seats' vectors from a profile or from answers, which further events displace."""
    priors = state.profiles.vectors(ids[seats]) if state.profiles else 0 * vectors[seats]
    worth, further = np.where(priors.any(axis=1), PROFILE_WORTH, 0), histories.lengths
    for place, seat in enumerate(seats.tolist()):
        if seat in answers:
            keys, weights = answers[seat]
            is_known = keys < len(state.known)
            priors[place] = vector_from_answers(state.known, keys[is_known], weights[is_known])
            worth[place] = is_known.sum()
            further[place] -= np.isin(histories.row(place)[0], keys[is_known]).sum()
    shares = (worth / np.maximum(worth + further, 1))[:, None]
    vectors[seats] = shares * priors + (1 - shares) * vectors[seats]


class _Merged(NamedTuple):
    histories: SparseRows
    likes: SparseRows
    seen: SparseRows
    in_order: SparseRows  # keys and weights, oldest first


def _merge(state: State, users: list[list[History]]) -> _Merged:
    """Join each user's histories, and let every new item's likeness stand in for it."""
    taste, n_keys, n_users = state.known.taste, len(state.catalogue), len(users)
    seats = np.repeat(np.arange(n_users), [sum(len(h.keys) for h in user) for user in users])
    pairs = seats * n_keys + np.concatenate([h.keys for user in users for h in user])
    weights = np.concatenate([h.weights for user in users for h in user])

    def rows_of(pairs: Rows, data: Floats) -> SparseRows:
        indptr = offsets(np.bincount(pairs // n_keys, minlength=n_users))
        return SparseRows(indptr, (pairs % n_keys).astype(np.int32), data.astype(np.float32))

    seen, counted = np.unique(pairs), ~np.isnan(weights)
    pairs, weights, firsts = combine_repeats(pairs[counted], weights[counted], taste)
    likeness = state.catalogue.gather(pairs % n_keys, lambda e: e.served.estimates.likeness)
    lengths, owners = likeness.lengths, likeness.owners
    by_donor = pairs[owners] // n_keys * n_keys + likeness.indices
    order = np.argsort(firsts)[lengths[np.argsort(firsts)] > 0]
    return _Merged(
        rows_of(by_donor, weights[owners] * likeness.data),
        rows_of(by_donor, taste.likes(weights)[owners] * likeness.data),
        rows_of(seen, np.ones(len(seen))),
        rows_of(pairs[order], weights[order]),
    )


def _visitor_vectors(state: State, histories: SparseRows) -> Floats:
    assert state.history_encoder is not None
    likeness = state.catalogue.gather(histories.indices, lambda e: e.served.estimates.likeness)
    numbered = SparseRows(
        histories.indptr, np.arange(len(likeness), dtype=np.int32), histories.data
    )
    vectors = state.history_encoder.encode(
        state.known, numbered, likeness @ state.known.base.profiles
    )
    return vectors * (histories.lengths > 0)[:, None]
