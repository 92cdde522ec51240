"""From named users to a `UserBatch`: first their histories, then the vectors of the untrained."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Rows
from indirect_rec.data.ids import id_array
from indirect_rec.data.log import NO_HISTORY
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.users.described import Answers
from indirect_rec.users.directory import History, UserDirectory, Users
from indirect_rec.users.interview import vector_from_answers
from indirect_rec.users.merging import NOTHING_FURTHER, Further, Merged

# A profile weighs as much as this many events of a history: it says less than a first few clicks.
PROFILE_WORTH = 1


def batch_of(directory: UserDirectory, users: Users) -> UserBatch:
    known, base, rows = directory.known, directory.known.base, users.rows
    trained = base.trained_rows.take(rows, mode="wrap")
    logged, given = _logged(directory, users.ids), Further.of(users.histories or ())
    has_visitors = -1 in trained.tolist()
    if logged is NOTHING_FURTHER and given is NOTHING_FURTHER and not has_visitors:
        return UserBatch.of_trained(known, rows)

    catalogue, answers = (
        directory.items.catalogue,
        _answers(directory, users) if has_visitors else [],
    )
    sources = Further.of(answers), logged, given
    merged = Merged.of(known.histories, rows, sources, known.feedback)
    vectors = base.user_vectors(rows) if base.factors else None
    if has_visitors and vectors is not None:
        assert directory.history_encoder is not None
        visitors = (trained < 0).nonzero()[0]
        histories, keys, item_vectors = merged.in_order(catalogue, visitors, base.item_vectors)
        vectors[visitors] = directory.history_encoder.encode(known, histories, item_vectors)
        if len(visitors) > 1 or not len(keys):
            vectors[visitors[histories.lengths == 0]] = 0
        if directory.profiles or answers:
            histories = SparseRows(histories.indptr, keys, histories.data)
            _add_descriptions(directory, users.ids, answers, visitors, histories, vectors)
    return UserBatch.of(
        base, trained, vectors, *merged.by_donor(catalogue, known.feedback), merged.seen
    )


def given_likes(directory: UserDirectory, users: Users) -> SparseRows | None:
    """The keys of what each user likes by the call's own `history` or answers, in order."""
    histories = users.histories or ()
    if answers := _answers(directory, users):
        histories = [*map(_followed_by, answers, histories or [None] * len(answers))]
    if (given := Further.of(histories)) is NOTHING_FURTHER:
        return None
    rows, is_liked = SparseRows(*given), directory.known.feedback.are_likes(given.weights)
    return rows if np.count_nonzero(is_liked) == len(is_liked) else rows.where(is_liked)


def _followed_by(first: History | None, second: History | None) -> History | None:
    if first is None or second is None:
        return first or second
    return History(np.r_[first.keys, second.keys], np.r_[first.weights, second.weights])


def likes_of(directory: UserDirectory, users: Users) -> SparseRows:
    """The distinct keys that each user has liked, in training or since."""
    sources = NOTHING_FURTHER, _logged(directory, users.ids), Further.of(users.histories or ())
    known = directory.known
    seen = Merged.of(known.histories, users.rows, sources, known.feedback).seen
    return seen.where(known.feedback.are_likes(seen.data))


def _logged(directory: UserDirectory, ids: NDArray[Any]) -> Further:
    """What each user has met since training."""
    log, catalogue = directory.log, directory.items.catalogue
    each = [*map(log.history_of, ids.tolist())] if log.runs else ()
    if not (found := [history for history in each if history is not NO_HISTORY]):
        return NOTHING_FURTHER
    items, weights = found[0] if len(found) == 1 else map(np.concatenate, zip(*found, strict=True))
    indptr = np.array([0, *accumulate([len(own) for own, _ in each])])
    return Further(indptr, catalogue.keys_of(items)[0], weights)


def _answers(directory: UserDirectory, users: Users) -> list[History | None]:
    """Each user's answers, or an empty list if there are none. A no only counts as seen."""
    if users.ids.dtype != object or not any(isinstance(u, Answers) for u in users.ids.tolist()):
        return []
    items, feedback = directory.items, directory.known.feedback
    return [
        History(
            items.catalogue.keys(items.places(id_array(user.by_item, "Answers"))),
            user.weights(feedback),
        )
        if isinstance(user, Answers)
        else None
        for user in users.ids
    ]


def _add_descriptions(
    directory: UserDirectory,
    ids: NDArray[Any],
    answers: list[History | None],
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
        if answers and (own := answers[member]):
            keys, weights = own
            is_known = keys < len(directory.known)
            priors[place] = vector_from_answers(directory.known, keys[is_known], weights[is_known])
            worth[place] = is_known.sum()
            further[place] -= np.isin(histories.row(place)[0], keys[is_known]).sum()
    shares = (worth / np.maximum(worth + further, 1))[:, None]
    vectors[members] = shares * priors + (1 - shares) * vectors[members]
