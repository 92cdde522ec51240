"""What the kernels are built from, against NumPy."""

from __future__ import annotations

import gc
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from indirect_rec.numerics.elementary import exp, take_logs
from indirect_rec.numerics.kernels import Indices, Matrix, Offsets, OutVector, Vector, compiled
from indirect_rec.numerics.lanes import LANES, above, load, plus_product, rectified, store
from indirect_rec.numerics.ranks import rank_of, ranks_of
from indirect_rec.numerics.selection import entry_of, row_of, score_of, sort_best
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.numerics.structs import struct


@struct(tables=tuple[Matrix, ...], rows=SparseRows, weight=float, is_negated=bool)
@dataclass
class Nested:
    tables: tuple
    rows: SparseRows
    weight: float
    is_negated: bool


@compiled
def last_cells(nested: Nested) -> float:
    total = 0.0
    for which in range(len(nested.tables)):
        total += nested.tables[which][-1, -1]
    return (total + nested.rows.indices[-1]) * nested.weight * (-1 if nested.is_negated else 1)


def test_a_kernel_reads_a_struct_whatever_its_arrays_types_and_order():
    rows = SparseRows(np.array([0, 2]), np.array([4, 5]), np.ones(2))
    tables = np.arange(6.0).reshape(2, 3), np.arange(40, dtype="f4").reshape(5, 8).T[:3, ::2]
    nested = Nested(tables, rows, 2, True)
    assert last_cells(nested) == -2 * (5 + 34 + 5)
    gc.collect()
    assert last_cells(nested) == -88
    assert "_members" not in vars(pickle.loads(pickle.dumps(rows)))
    with pytest.raises(TypeError, match="needs 2 axes"):
        last_cells(Nested((np.zeros(3),), rows, 1, False))
    with pytest.raises(TypeError):
        last_cells(rows)


@compiled
def best(scores: Vector, n: int) -> tuple:
    entries = np.array([entry_of(scores[row], row) for row in range(len(scores))] + [0])
    entries = entries[: sort_best(entries, len(scores), n)]
    return [row_of(entry) for entry in entries], [score_of(entry) for entry in entries]


@given(
    seed=st.integers(0, 99),
    size=st.integers(0, 700),
    n=st.integers(0, 300),
    order=st.sampled_from([lambda x: x, np.sort, lambda x: -np.sort(-x), np.ceil]),
)
def test_selection_agrees_with_a_stable_sort(seed, size, n, order):
    scores = order(np.random.default_rng(seed).standard_normal(size, "f4")) + np.float32(0)
    scores[::50] = -np.inf
    expected = np.argsort(-scores, kind="stable")[:n]
    assert best(scores, n) == (expected.tolist(), scores[expected].tolist())


@compiled
def ranks(words: Offsets, numbers: Indices) -> list:
    return [rank_of(words, number) for number in numbers]


@given(st.sets(st.integers(0, 200)))
def test_ranks_find_each_number_and_no_other(numbers):
    ascending, asked = sorted(numbers), np.arange(-40, 300, dtype="i4")
    expected = [ascending.index(number) if number in numbers else -1 for number in asked]
    assert ranks(ranks_of(np.array(ascending, "i4")), asked) == expected


@compiled
def logs_and_exponentials(logged: OutVector, raised: OutVector) -> None:
    take_logs(logged, 0.0)
    for place in range(len(raised)):
        raised[place] = exp(raised[place])


def test_logarithms_and_exponentials_are_right_to_single_precision():
    values, exponents = np.geomspace(1e-30, 1e30, 9999, dtype="f4"), np.linspace(-40, 80, 9999)
    logged, raised = values.copy(), np.r_[exponents, -np.inf].astype("f4")
    expected = np.exp(raised.astype(float))
    logs_and_exponentials(logged, raised)
    assert_allclose(logged, np.log(values.astype(float)), rtol=5e-7, atol=1e-7)
    assert_allclose(raised, expected, rtol=1e-5, atol=1e-17)


@compiled
def rectified_sum(values: Matrix, sums: OutVector) -> int:
    total = rectified(plus_product(load(values, 0), 2.0, load(values, LANES)))
    store(sums, 0, total)
    return above(total, 3.0)


def test_lanes_compute_as_numpy_does():
    values = np.random.default_rng(0).integers(-5, 5, (2, LANES)).astype("f4")
    sums, expected = np.empty(LANES, "f4"), np.maximum(values[0] + 2 * values[1], 0)
    bits = rectified_sum(values, sums)
    assert_array_equal(sums, expected)
    assert_array_equal([bits >> lane & 1 for lane in range(LANES)], expected > 3)
