"""The known items that a new item's first users also chose, as donors for it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Rows, UserRows
from indirect_rec.content.features import Features
from indirect_rec.model.known import Known
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.numerics.statistics import standardised

MAX_USERS, MAX_CANDIDATES, DONORS = 256, 1024, 64
# Added to a donor's cosine, so that one with unrelated content can still be chosen. About this many
# users outvote the content.
CONTENT_FLOOR, OUTVOTING = 0.1, 20
# This power of a donor's support favours those that several of the users agree on.
AGREEMENT = 1.5
# Added to a user's and to a donor's count of events, so that a count of one or two, which is
# mostly chance, doesn't give a choice a huge weight.
USER_SMOOTHING, DONOR_SMOOTHING = 5, 2
# Without histories, a user is taken to have chosen what scores this many deviations above average.
CHOSEN_ABOVE = 0.5


class Visitors(NamedTuple):
    """One item's users whom the base model hasn't met."""

    histories: SparseRows  # their likes of known items; no row is empty
    preferences: Floats  # how much each liked this item


NO_VISITORS = Visitors(SparseRows.empty(0), np.zeros(0, np.float32))


class WarmUpStrength(NamedTuple):
    """What these donors add to an item's prediction, and to its history term.

    The first is in units of the strategy's gain, and the second in those of an item's usual history
    weights. The defaults suit most public data.
    """

    votes: float = 0.45
    history: float = 0.6


def also_chosen(
    known: Known,
    item: Features,
    users: UserRows,
    preferences: Floats,
    visitors: Visitors = NO_VISITORS,
) -> SparseRows:
    """One row of donors, weighted by how many of the users chose them and by their similarity."""
    if len(users) > MAX_USERS:
        sample = np.argpartition(known.base.user_ranks[users], MAX_USERS)[:MAX_USERS]
        users, preferences = users[sample], preferences[sample]
    n_visitors = len(visitors.preferences)
    if known.histories is None:
        donors, support = _without_histories(known, item, users, preferences, visitors)
    else:
        histories = known.preferences(users)
        if n_visitors:
            histories = SparseRows.stack([histories, visitors.histories])
            preferences = np.concatenate([preferences, visitors.preferences])
        donors, totals = _column_totals(_shares(histories, preferences), len(known))
        # A choice says less when it is everyone's.
        support = totals / np.cbrt(known.popularity[donors] + DONOR_SMOOTHING)
    floor = CONTENT_FLOOR + ((len(users) + n_visitors) / OUTVOTING) ** 2
    strongest = _contenders(np.abs(support), floor)
    donors, support = donors[strongest], support[strongest]
    cosines = item.block_products(known.features, donors[None])[0].sum(axis=1)
    weights = np.sign(support) * np.abs(support) ** AGREEMENT * (cosines.clip(0) + floor) ** 2
    best = np.argsort(-np.abs(weights), kind="stable")[:DONORS]
    total = max(np.abs(weights[best]).sum(), 1e-30)
    return SparseRows.from_padded(donors[None, best], weights[None, best] / total)


def _shares(histories: SparseRows, preferences: Floats) -> SparseRows:
    """A choice says less when it comes from someone who chooses much."""
    return histories.scaled(preferences / np.sqrt(histories.lengths + USER_SMOOTHING))


def _without_histories(
    known: Known, item: Features, users: UserRows, preferences: Floats, visitors: Visitors
) -> tuple[Rows, Floats]:
    """For trained users, the items that the model scores well above the rest stand in."""
    shares = _shares(*visitors)
    if not len(users):
        return _column_totals(shares, len(known))
    nearest = known.index.search(item, 2 * DONORS).rows[0]
    donors = np.union1d(nearest, np.arange(min(len(known), 2 * MAX_CANDIDATES)))
    donors = np.union1d(donors, shares.indices)
    scores = standardised(known.base.predict(users, donors))
    support = preferences @ (scores - CHOSEN_ABOVE).clip(0)
    # A visitor's like counts as much as a trained user's best guess does.
    likes = visitors.histories.scaled(visitors.preferences * (scores.max() - CHOSEN_ABOVE))
    return donors, support + np.bincount(
        donors.searchsorted(likes.indices), likes.data, len(donors)
    )


def _column_totals(rows: SparseRows, width: int) -> tuple[Rows, Floats]:
    """The columns in use, ascending, and the sum of each."""
    if width > 32 * len(rows.indices):  # Sorting a few entries beats a pass over every column.
        columns, places = np.unique(rows.indices, return_inverse=True)
        return columns, np.bincount(places, rows.data)
    totals = np.bincount(rows.indices, rows.data)
    columns = np.flatnonzero(totals)
    return columns, totals[columns]


def _contenders(support: Floats, floor: float) -> Rows:
    """The strongest candidates, less those whom not even identical content would make donors."""
    kept = np.arange(len(support))
    if len(support) > DONORS:
        most_gained = ((1.001 + floor) / floor) ** (2 / AGREEMENT)  # A cosine of 1 may round up.
        least = np.partition(support, -DONORS)[-DONORS] / most_gained
        kept = np.flatnonzero(support >= least)
    return kept[np.argsort(-support[kept], kind="stable")[:MAX_CANDIDATES]]
