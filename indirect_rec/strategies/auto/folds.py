"""Which items to hide, and which users to judge by."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.known import Known
from indirect_rec.sparse import SparseRows

N_FOLDS = 2
HIDDEN_SHARE, NEWEST_SHARE = 0.2, 0.15
FEWEST_HIDDEN, MOST_HIDDEN = 20, 1500
FEWEST_USERS, MOST_USERS = 30, 1500
# Of the judged users' other events, this share is held back to see how well known items do.
HELD_BACK = 0.15
LEAST_PAST = 0.1


@dataclass(eq=False, repr=False)
class Fold:
    hidden: Rows  # positions
    is_absent: Mask  # the hidden items, and any others that have yet to arrive
    users: Rows
    user_weights: Floats  # how many users each stands for
    past: SparseRows | None  # all users' interactions, less those with absent items or held back
    past_times: Floats | None
    held_back: SparseRows | None
    held_back_rate: float  # the chance that an event was held back; 1 where time decides


def make_folds(known: Known, rng: np.random.Generator) -> list[Fold]:
    """The newest items if there are timestamps, else random ones; none if data are too few."""
    return (known.times is not None and _by_time(known, rng)) or _at_random(known, rng)


def _at_random(known: Known, rng: np.random.Generator) -> list[Fold]:
    size = min(int(HIDDEN_SHARE * len(known.donors)), MOST_HIDDEN)
    folds = []
    for hidden in rng.permutation(known.donors)[: N_FOLDS * size].reshape(N_FOLDS, size):
        is_absent = np.zeros(len(known), bool)
        is_absent[hidden] = True
        folds.append(_fold(known, hidden, is_absent, None, rng))
    return _if_sound(folds)


def _by_time(known: Known, rng: np.random.Generator) -> list[Fold]:
    assert known.histories is not None and known.times is not None
    arrivals = np.full(len(known), np.inf)
    np.minimum.at(arrivals, known.histories.indices, known.times)
    arrivals[np.isinf(arrivals)] = -np.inf
    shares = 1 - NEWEST_SHARE * np.arange(1, N_FOLDS + 1)
    cuts = np.quantile(arrivals[known.donors], shares, method="higher")
    # Where most items are there from the first day, their order of arrival says little.
    cuts = np.maximum(cuts, np.quantile(known.times, LEAST_PAST))
    if cuts[0] == cuts[-1] or (arrivals >= cuts[-1]).sum() < 1.5 * (arrivals >= cuts[0]).sum():
        later = arrivals[arrivals >= cuts[-1]]
        cuts[0] = np.median(later) if len(later) else cuts[0]
    folds = []
    for cut, end in zip(cuts, [np.inf, *cuts[:-1]], strict=True):
        arrived = known.donors[(arrivals[known.donors] >= cut) & (arrivals[known.donors] < end)]
        folds.append(
            _fold(known, rng.permutation(arrived)[:MOST_HIDDEN], arrivals >= cut, cut, rng)
        )
    return _if_sound(folds)


def _if_sound(folds: list[Fold]) -> list[Fold]:
    def is_sound(fold: Fold) -> bool:
        has_enough = len(fold.hidden) >= FEWEST_HIDDEN and len(fold.users) >= FEWEST_USERS
        return has_enough and fold.is_absent.mean() < 0.6

    return folds if all(map(is_sound, folds)) else []


def _fold(
    known: Known, hidden: Rows, is_absent: Mask, cut: float | None, rng: np.random.Generator
) -> Fold:
    histories, everyone = known.histories, known.base.sampled_users
    if histories is None:
        # A model with no factors is known only through its probe users.
        users = everyone[: MOST_USERS if known.base.factors else len(known.base.centre)]
        return Fold(hidden, is_absent, users, np.ones(len(users)), None, None, None, 1.0)

    owners, is_present = histories.owners, ~is_absent[histories.indices]
    if cut is None or known.times is None:
        is_held, rate = rng.random(len(owners), np.float32) < HELD_BACK, HELD_BACK
    else:
        is_held, rate = known.times >= cut, 1.0
    has_past, met_hidden = np.zeros((2, len(histories)), bool)
    has_past[owners[is_present & ~is_held]] = True
    met_hidden[owners[np.isin(histories.indices, hidden)]] = True
    everyone = rng.permutation(everyone[has_past[everyone]])

    # Tuning learns only from users who met a hidden item; calibration needs the others as well.
    groups = everyone[met_hidden[everyone]], everyone[~met_hidden[everyone]]
    samples = groups[0][:MOST_USERS], groups[1][: MOST_USERS // 2]
    users = np.concatenate(samples if len(groups[0]) >= FEWEST_USERS else [everyone[:0]])
    stand_for = [
        len(group) / max(len(sample), 1) for group, sample in zip(groups, samples, strict=True)
    ]
    weights = np.where(met_hidden[users], *stand_for)
    if cut is None:
        is_held &= np.isin(owners, users)
    is_past = is_present & ~is_held
    past_times = None if known.times is None else known.times[is_past]
    held_back = histories.where(is_present & is_held).take(users)
    return Fold(
        hidden, is_absent, users, weights, histories.where(is_past), past_times, held_back, rate
    )
