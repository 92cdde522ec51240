"""Representative-based elicitation (Liu et al., 2011; rectangular sets: Fonarev et al., 2016).

The representatives are the rows whose vectors span the most volume, so that every other row is
close to a small combination of theirs. Answers are decoded by regression on the known users.
"""

from __future__ import annotations

import numpy as np

from indirect_rec.arrays import Floats, Keys, Positions, Rows, UserRows
from indirect_rec.caching import derived
from indirect_rec.model.known import Known
from indirect_rec.numerics.deferred import qr
from indirect_rec.numerics.sparse import SparseRows

PANEL_USERS, RIDGE = 20_000, 10.0
MIN_GROWTH, MAX_SWAPS = 1.05, 1000


def representative_items(known: Known, n: int, keys: Keys) -> Positions:
    """Up to `n` of the known items among those with these keys."""
    known.require("An interview", factors=True)
    positions: Rows = np.unique(keys[keys < len(known)])
    users = known.base.user_vectors(_still_trained(known)[:PANEL_USERS])
    return positions[representatives(known.base.item_vectors[positions], users, n)]


def representative_users(known: Known, n: int, rows: UserRows | None) -> UserRows:
    """Up to `n` of the trained users with these rows, or of all of them."""
    known.require("Choosing representative users", factors=True)
    trained = _still_trained(known)
    rows = trained if rows is None else trained[np.isin(trained, rows)]
    return rows[representatives(known.base.user_vectors(rows), known.base.item_vectors, n)]


def representatives(vectors: Floats, others: Floats, n: int) -> Rows:
    """The rows of `vectors` whose scores best tell `others` apart, the most telling first."""
    if not min(n, len(vectors)):
        return np.zeros(0, int)
    # The leading singular vectors of the centred scores, without forming the scores.
    root = np.asarray(np.linalg.qr(others - others.mean(axis=0, dtype=float), mode="r"))
    basis, sizes, _ = np.linalg.svd(vectors @ root.T, full_matrices=False)
    rank = max(int((sizes > 1e-5 * sizes[0]).sum()), 1)
    basis = basis[:, : min(n, rank)]
    return _grown(basis, _maxvol(basis), min(n, len(vectors)))


def _maxvol(basis: Floats) -> Rows:
    """As many rows as columns, swapped until no swap would enlarge their volume much."""
    chosen = qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]]
    mix = basis @ np.linalg.inv(basis[chosen])
    for _ in range(MAX_SWAPS):
        row, slot = np.unravel_index(np.abs(mix).argmax(), mix.shape)
        if abs(mix[row, slot]) <= MIN_GROWTH:
            break
        change = mix[row] - np.eye(len(chosen))[slot]
        mix -= np.outer(mix[:, slot] / mix[row, slot], change)
        chosen[slot] = row
    return chosen


def _grown(basis: Floats, chosen: Rows, n: int) -> Rows:
    """Add the row that the chosen ones express worst, until there are `n`."""
    inverse = np.linalg.inv(basis[chosen].T @ basis[chosen])
    leverage, rows = np.vecdot(basis @ inverse, basis), chosen.tolist()
    leverage[chosen] = -np.inf
    while len(rows) < n:
        rows.append(row := int(leverage.argmax()))
        direction = inverse @ basis[row] / np.sqrt(1 + leverage[row])
        inverse -= np.outer(direction, direction)
        leverage -= (basis @ direction) ** 2
        leverage[row] = -np.inf
    return np.array(rows)


def _still_trained(known: Known) -> Rows:
    """The sampled users, less any who were forgotten."""
    return known.base.sampled_users[known.base.trained_users[known.base.sampled_users]]


class Panel:
    """A sample of known users: how each would have answered about each item, and their vectors."""

    def __init__(self, known: Known) -> None:
        rows = _still_trained(known)[:PANEL_USERS]
        vectors = known.base.user_vectors(rows)
        self.answers: SparseRows = known.preferences(rows).transposed(len(known))
        self.centre = vectors.mean(axis=0)
        self.deviations = vectors - self.centre

    def decode(self, asked: Rows, preferences: Floats) -> Floats:
        """The vector to expect of a user who likes the items at these positions this much."""
        theirs, size = self.answers.take(asked), len(self.deviations)
        matrix = theirs.to_scipy(size)
        usual = np.bincount(theirs.owners, theirs.data, len(asked)) / size
        gram = (matrix @ matrix.T).toarray() - size * np.outer(usual, usual)
        coefficients = np.linalg.solve(gram + RIDGE * np.eye(len(asked)), preferences - usual)
        return self.centre + coefficients @ (theirs @ self.deviations)


def vector_from_answers(known: Known, asked: Rows, weights: Floats) -> Floats:
    """`weights` is NaN for a no."""
    return derived(known, Panel).decode(asked, np.nan_to_num(known.feedback.preferences(weights)))
