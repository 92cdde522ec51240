"""Which items to hide, and which users to judge by."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Mask, Positions, Rows, UserRows
from indirect_rec.data.arrivals import cutoff_before_newest, first_event_times
from indirect_rec.model.training_view import TrainingView
from indirect_rec.numerics.sparse import SparseRows

# Hiding more would leave a proxy model too unlike the base model to learn from.
HIDDEN_SHARE, NEWEST_SHARE = 0.2, 0.15
# Below the minimum, tuning would fit noise; the maximum bounds its time.
MIN_HIDDEN, MAX_HIDDEN = 20, 1500
# Folds are added until the hidden items are worth this many equally popular ones. The limits bound
# the time, and keep all of them among the regression's landmarks.
ENOUGH_HIDDEN, MAX_FOLDS, MAX_ALL_HIDDEN = 700, 5, 6000
MIN_USERS, MAX_USERS = 30, 1500
# Of the judged users' other events, this share is held back to see how well known items do.
HELD_BACK = 0.15
# A split by time leaves at least this share of the events to learn from.
MIN_PAST = 0.3


@dataclass(eq=False, repr=False)
class Fold:
    hidden: Positions
    is_absent: Mask  # the hidden items, and any others that have yet to arrive
    users: UserRows
    user_weights: Floats  # how many users each stands for
    past: SparseRows | None  # all users' interactions, less those with absent items or held back
    past_times: Floats | None
    held_back: SparseRows | None
    held_back_rate: float  # the chance that an event was held back; 1 where time decides
    is_newest: bool = False  # whether the hidden items are those that arrived last


def make_folds(known: TrainingView, rng: np.random.Generator) -> list[Fold]:
    """Some folds, or none on too few data. With timestamps, the first hides the newest items.

    The others stay random even then: one stretch of time is too little to trust alone.
    """
    size = min(int(HIDDEN_SHARE * len(known.donors)), MAX_HIDDEN)
    # Positions are in random order already, and much the same one after a retrain, so the settings
    # don't jump with the luck of the draw. The similarity was tuned on the other end.
    shuffled = known.donors[::-1]
    first = _newest(known, rng) or _at_random(known, shuffled[:size], rng)
    if not first:
        return []
    n_others = _n_folds(known, size) - 1
    rest = shuffled[~first.is_absent[shuffled]][: n_others * size]
    others = [_at_random(known, hidden, rng) for hidden in np.array_split(rest, n_others)]
    return [first, *filter(None, others)] if any(others) else []


def _n_folds(known: TrainingView, size: int) -> int:
    """Where a few hits take most of the events, hidden items teach as much as far fewer would."""
    effective = float(size)
    if known.histories is not None:
        counts = known.popularity[known.donors].astype(float)
        effective *= counts.mean() ** 2 / (np.mean(counts**2) + 1e-9)
    wanted = math.ceil(ENOUGH_HIDDEN / max(effective, 1))
    return min(max(wanted, 2), MAX_FOLDS, MAX_ALL_HIDDEN // size)


def _at_random(known: TrainingView, hidden: Rows, rng: np.random.Generator) -> Fold | None:
    is_absent = np.zeros(len(known), bool)
    is_absent[hidden] = True
    return _fold(known, hidden, is_absent, None, rng)


def _newest(known: TrainingView, rng: np.random.Generator) -> Fold | None:
    if known.histories is None or known.times is None:
        return None
    arrivals = first_event_times(known.histories.indices, known.times, len(known))
    cut = cutoff_before_newest(arrivals[known.donors], NEWEST_SHARE)
    # Where most items are there from the first day, their order of arrival says little.
    cut = max(cut, np.quantile(known.times, MIN_PAST))
    if (is_absent := arrivals >= cut).mean() > 2 * HIDDEN_SHARE:
        return None
    hidden = known.donors[is_absent[known.donors]][-MAX_HIDDEN:]
    return _fold(known, hidden, is_absent, cut, rng)


def _fold(
    known: TrainingView, hidden: Rows, is_absent: Mask, cut: float | None, rng: np.random.Generator
) -> Fold | None:
    histories = known.histories
    everyone: Rows = known.base.sampled_users
    if len(hidden) < MIN_HIDDEN or len(everyone) < MIN_USERS:
        return None
    if histories is None:
        # A model with no factors is known only through its probe users.
        users = everyone[: MAX_USERS if known.base.factors else len(known.base.centre)]
        return Fold(hidden, is_absent, users, np.ones(len(users)), None, None, None, 1.0)

    owners, is_present = histories.owners, ~is_absent[histories.indices]
    if cut is None or known.times is None:
        is_held, rate = known.draws(rng) < HELD_BACK, HELD_BACK
    else:
        is_held, rate = known.times >= cut, 1.0
    has_past, met_hidden = np.zeros((2, len(histories)), bool)
    has_past[owners[is_present & ~is_held]] = True
    met_hidden[owners[np.isin(histories.indices, hidden)]] = True
    everyone = rng.permutation(everyone[has_past[everyone]])

    # Tuning learns only from users who met a hidden item; calibration needs the others as well.
    groups = everyone[met_hidden[everyone]], everyone[~met_hidden[everyone]]
    samples = groups[0][:MAX_USERS], groups[1][: MAX_USERS // 2]
    if len(groups[0]) < MIN_USERS:
        return None
    users = np.concatenate(samples)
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
        hidden,
        is_absent,
        users,
        weights,
        histories.where(is_past),
        past_times,
        held_back,
        rate,
        cut is not None,
    )
