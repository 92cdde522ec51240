from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from indirect_rec.streams import kernels

N_FEATURES, FACTORS, RATE, NUDGE = 8, 3, 0.01, 1e-5
seeds = st.integers(0, 10_000)


def random_machine(rng):
    weights = rng.normal(0, 0.3, (N_FEATURES, 1 + FACTORS))
    weights[0, 1:] = 0
    return weights, rng.uniform(0.5, 2, 2 + FACTORS)


def random_input(rng):
    """Five of the seven features, so that two inputs share some and differ in others."""
    return np.column_stack([1 + rng.permutation(N_FEATURES - 1)[:5], rng.uniform(-1, 1, 5)])


def by_definition(weights, x):
    terms = [weights[int(feature)] * value for feature, value in x]
    pairs = sum(a[1:] @ b[1:] for a, b in combinations(terms, 2))
    return weights[0, 0] + sum(term[0] for term in terms) + pairs


def stepped(weights, penalties, x, rate=RATE):
    weights = weights.copy()
    kernels.descend(weights, penalties, x, *kernels.slopes(weights, x, 1.0), rate, True)
    return weights


def finite_differences(loss, point):
    nudges = NUDGE * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(loss(point + nudge) - loss(point - nudge)) / (2 * NUDGE) for nudge in nudges]
    return np.reshape(slopes, point.shape)


@given(seeds)
def test_the_fast_sum_equals_the_sum_over_pairs(seed):
    rng = np.random.default_rng(seed)
    (weights, _), x = random_machine(rng), random_input(rng)
    error, _ = kernels.slopes(weights, x, 1.0)
    assert 1 - error == pytest.approx(by_definition(weights, x))


@given(seeds)
def test_a_step_descends_the_penalised_error_of_the_features_present(seed):
    rng = np.random.default_rng(seed)
    (weights, penalties), x = random_machine(rng), random_input(rng)

    def loss(w):
        size = penalties[0] * w[0, 0] ** 2 + (penalties[1:] * w[x[:, 0].astype(int)] ** 2).sum()
        return (1 - by_definition(w, x)) ** 2 + size

    expected = weights - RATE * finite_differences(loss, weights)
    assert_allclose(stepped(weights, penalties, x), expected, atol=1e-9)


@given(seeds)
def test_every_penalty_descends_the_next_events_error(seed):
    rng = np.random.default_rng(seed)
    (weights, penalties), first, second = random_machine(rng), random_input(rng), random_input(rng)

    def loss(tried):
        return (1 - by_definition(stepped(weights, tried, first), second)) ** 2

    adapted, before = penalties.copy(), kernels.remember(weights, first)
    error, slope = kernels.slopes(stepped(weights, penalties, first), second, 1.0)
    kernels.adapt(adapted, second, error, slope, before, RATE)
    assert (adapted != penalties).all()
    assert_allclose((penalties - adapted) / RATE, finite_differences(loss, penalties), atol=1e-8)


@pytest.mark.parametrize(("error", "limit"), [(1e9, 0.0), (-1e9, 0.5 / RATE)])
def test_penalties_stay_in_their_safe_range(error, limit):
    weights, penalties = np.ones((3, 3)), np.ones(4)
    x = np.array([[1.0, 1.0], [2.0, 1.0]])
    kernels.adapt(penalties, x, error, np.ones((2, 3)), kernels.remember(weights, x), RATE)
    assert_allclose(penalties, limit)


def test_a_long_step_stops_at_the_target():
    weights, x = np.zeros((2, 2)), np.array([[1.0, 50.0]])
    assert by_definition(stepped(weights, np.zeros(3), x, rate=0.5), x) == pytest.approx(1)
