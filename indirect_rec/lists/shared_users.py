"""What an item's users also chose, counted on request, for a recommender that has no ranker."""

from __future__ import annotations

import numpy as np

from indirect_rec.arrays import Floats, Id, Places
from indirect_rec.caching import derived
from indirect_rec.data.ids import id_array, id_hashes
from indirect_rec.model.known import Known
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.ranker.signals.transitions import PRIOR_PAIRS
from indirect_rec.users.batching import likes_of
from indirect_rec.users.directory import UserDirectory, Users

# This many of an item's users show its strongest partners, and bound the time of a call.
SAMPLED_USERS = 100


def chosen_with(directory: UserDirectory, item: Id) -> tuple[Places, Floats]:
    """The places of the other items that its users like, each with a strength from 0 to 1."""
    catalogue, known = directory.items.catalogue, directory.known
    position, fans = known.ids.row(item), []
    if position >= 0 and known.histories is not None:
        fans = directory.ids.ids[derived(known, _fans).row(position)[0]].tolist()
    clicks = directory.log.clicks_on(id_array([item], "item"), len(directory.log))
    assert clicks is not None
    fans += clicks.users[known.feedback.preferences(clicks.weights) > 0].tolist()
    ids = id_array(dict.fromkeys(fans), "users")
    ids = ids[id_hashes(ids).argsort()[:SAMPLED_USERS]]
    liked = likes_of(directory, Users(ids, directory.ids.rows(ids), None))
    # As in the ranker's counts, one huge basket must not outweigh many small ones.
    weights = np.repeat(np.sqrt(2 / liked.lengths.clip(2)), liked.lengths)
    places, _ = catalogue.current_places()
    counts = np.bincount(liked.indices, weights, len(catalogue))[catalogue.keys(places)]
    counts[places == catalogue.place(item)] = 0
    return places[counts > 0], counts[counts > 0] / (counts.max() + PRIOR_PAIRS)


def _fans(known: Known) -> SparseRows:
    assert known.histories is not None
    likes = known.as_preferences(known.histories)
    return likes.where(likes.data > 0).transposed(len(known))
