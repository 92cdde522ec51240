"""From named users to a `UserBatch`: first their histories, then the vectors of the untrained."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Rows, UserRows
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.data.ids import id_array
from indirect_rec.data.log import combine_repeats
from indirect_rec.model.known import Known
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.numerics.rows import with_rows
from indirect_rec.numerics.sparse import SparseRows, offsets
from indirect_rec.users.described import Answers
from indirect_rec.users.directory import History, UserDirectory, Users
from indirect_rec.users.interview import vector_from_answers

# A profile weighs as much as this many events of a history: it says less than a first few clicks.
PROFILE_WORTH = 1


def batch_of(directory: UserDirectory, users: Users) -> UserBatch:
    known, base, rows = directory.known, directory.known.base, users.rows
    is_trained = base.trained_users[rows] & (rows >= 0)
    further = _further_histories(directory, users)
    if not further and np.count_nonzero(is_trained) == len(rows):
        return UserBatch.of_trained(known, rows)

    visitors = np.flatnonzero(~is_trained)
    answers = _answers(directory, users.ids) if len(visitors) else {}
    further = {member: [] for member in visitors.tolist()} | further
    further |= {member: [given, *further[member]] for member, given in answers.items()}
    members, stored = np.array(list(further)), _training_histories(known, rows)
    each = [[History(*stored.row(member)), *own] for member, own in further.items()]
    merged = _merge(directory.items.catalogue, known.feedback, each)

    vectors = base.user_vectors(rows) if base.factors else None
    if vectors is not None and len(visitors):
        in_order = merged.in_order.take(slice(0, len(visitors)))
        vectors[visitors] = _visitor_vectors(directory, in_order)
        if directory.profiles or answers:
            _add_descriptions(directory, users.ids, answers, visitors, in_order, vectors)
    tables = [merged.histories, merged.preferences, merged.seen]
    if len(rows) > 1:
        pairs = zip((stored, known.as_preferences(stored), stored), tables, strict=True)
        tables = [with_rows(whole, members, own) for whole, own in pairs]
    return UserBatch.of(base, np.where(is_trained, rows, -1), vectors, *tables)


def given_likes(directory: UserDirectory, users: Users) -> SparseRows | None:
    """The keys of what each user likes by the call's own `history` or answers, in order."""
    answers = _answers(directory, users.ids) if users.rows.min(initial=0) < 0 else {}
    if not (answers or users.histories):
        return None
    rows = []
    for member, history in enumerate(users.histories or [None] * len(users.rows)):
        given = [each for each in (answers.get(member), history) if each is not None]
        liked = [keys[directory.known.feedback.preferences(weights) > 0] for keys, weights in given]
        rows.append(np.concatenate([np.zeros(0, np.int32), *liked]))
    keys = np.concatenate(rows, dtype=np.int32)
    return SparseRows(offsets(np.array([len(row) for row in rows])), keys, keys)


def likes_of(directory: UserDirectory, users: Users) -> SparseRows:
    """The distinct keys that each user has liked, in training or since."""
    stored, further = (
        _training_histories(directory.known, users.rows),
        _further_histories(directory, users),
    )
    rows, feedback = [np.zeros(0, np.int32)], directory.known.feedback
    for member in range(len(users.ids)):
        keys, weights = map(
            np.concatenate, zip(stored.row(member), *further.get(member, ()), strict=True)
        )
        rows.append(np.unique(keys[feedback.preferences(weights) > 0]))
    keys = np.concatenate(rows, dtype=np.int32)
    return SparseRows(offsets(np.array([len(row) for row in rows[1:]], int)), keys, keys)


def _training_histories(known: Known, rows: UserRows) -> SparseRows:
    """A user with no row reads an empty one."""
    if known.histories is None:
        return SparseRows.empty(len(rows))
    return known.histories.take(rows[rows >= 0]).spread(rows >= 0)


def _further_histories(directory: UserDirectory, users: Users) -> dict[int, list[History]]:
    """What each member of the batch has met since training, where there is anything."""
    further: dict[int, list[History]] = {}
    log, catalogue = directory.log, directory.items.catalogue
    ids = users.ids.tolist() if log.runs else []
    logged = {member: log.history_of(id_) for member, id_ in enumerate(ids) if log.has_user(id_)}
    if logged:
        items, start = np.concatenate([items for items, _ in logged.values()]), 0
        keys = catalogue.keys(catalogue.places(items))
        for member, (_, weights) in logged.items():
            further[member] = [History(keys[start : start + len(weights)], weights)]
            start += len(weights)
    for member, history in enumerate(users.histories or ()):
        if history is not None:
            further.setdefault(member, []).append(history)
    return further


def _answers(directory: UserDirectory, ids: NDArray[Any]) -> dict[int, History]:
    """Each interviewed member's answers. A no counts as seen and nothing more."""
    found = {}
    for member, user in enumerate(ids.tolist()):
        if isinstance(user, Answers):
            keys = directory.items.catalogue.keys(
                directory.items.places(id_array(user.by_item, "Answers"))
            )
            found[member] = History(keys, user.weights(directory.known.feedback))
    return found


def _add_descriptions(
    directory: UserDirectory,
    ids: NDArray[Any],
    answers: dict[int, History],
    members: Rows,
    histories: SparseRows,
    vectors: Floats,
) -> None:
    """Start these members' vectors from a profile or answers, which further events displace."""
    priors = (
        directory.profiles.vectors(ids[members]) if directory.profiles else 0 * vectors[members]
    )
    worth, further = np.where(priors.any(axis=1), PROFILE_WORTH, 0), histories.lengths
    for place, member in enumerate(members.tolist()):
        if member in answers:
            keys, weights = answers[member]
            is_known = keys < len(directory.known)
            priors[place] = vector_from_answers(directory.known, keys[is_known], weights[is_known])
            worth[place] = is_known.sum()
            further[place] -= np.isin(histories.row(place)[0], keys[is_known]).sum()
    shares = (worth / np.maximum(worth + further, 1))[:, None]
    vectors[members] = shares * priors + (1 - shares) * vectors[members]


class _Merged(NamedTuple):
    histories: SparseRows
    preferences: SparseRows
    seen: SparseRows
    in_order: SparseRows  # keys and weights, oldest first


def _merge(catalogue: Catalogue, feedback: FeedbackScale, users: list[list[History]]) -> _Merged:
    """Join each user's histories, and let every new item's neighbours stand in for it."""
    n_keys, n_users = len(catalogue), len(users)
    members = np.repeat(np.arange(n_users), [sum(len(h.keys) for h in user) for user in users])
    pairs = members * n_keys + np.concatenate([h.keys for user in users for h in user])
    weights = np.concatenate([h.weights for user in users for h in user])

    def rows_of(pairs: Rows, data: Floats) -> SparseRows:
        owners, keys = np.divmod(pairs, n_keys)
        indptr = offsets(np.bincount(owners, minlength=n_users))
        return SparseRows(indptr, keys.astype(np.int32), data.astype(np.float32))

    counted, every_pair = ~np.isnan(weights), pairs
    pairs, weights, firsts = combine_repeats(pairs[counted], weights[counted], feedback)
    seen = pairs if counted.all() else np.unique(every_pair)
    neighbours = catalogue.gather(pairs % n_keys, lambda e: e.scoring.estimates.neighbours)
    lengths, owners = neighbours.lengths, neighbours.owners
    by_donor = pairs[owners] // n_keys * n_keys + neighbours.indices
    order = firsts.argsort()
    order = order[lengths[order] > 0]
    histories = rows_of(by_donor, weights[owners] * neighbours.data)
    return _Merged(
        histories,
        histories.with_data(feedback.preferences(weights)[owners] * neighbours.data),
        rows_of(seen, np.ones(len(seen))),
        rows_of(pairs[order], weights[order]),
    )


def _visitor_vectors(directory: UserDirectory, histories: SparseRows) -> Floats:
    assert directory.history_encoder is not None
    neighbours = directory.items.catalogue.gather(
        histories.indices, lambda e: e.scoring.estimates.neighbours
    )
    numbered = SparseRows(
        histories.indptr, np.arange(len(neighbours), dtype=np.int32), histories.data
    )
    vectors = directory.history_encoder.encode(
        directory.known, numbered, neighbours @ directory.known.base.item_vectors
    )
    return vectors * (histories.lengths > 0)[:, None]
