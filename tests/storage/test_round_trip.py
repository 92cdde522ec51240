import mmap
import tempfile
from collections import namedtuple
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as nst
from storage.trees import Box, assert_same, data_files

from indirect_rec import Factors, FoldIn
from indirect_rec.errors import StorageError
from indirect_rec.storage import read, write


def round_trip(value, folder):
    write(folder, Box(value), None)
    return read(folder)[0].value


def objects(values):
    return np.fromiter(values, object, len(values))


PLAIN = {
    "none": None,
    "bool": True,
    "wide int": -(2**64) - 1,
    "int past Python's limit on digits": 10**5000,
    "inf": float("-inf"),
    "nan": float("nan"),
    "text": 'ü\0"\n😀',
    "two lone surrogates": "\ud83d" + "\ude00",
    "bytes": b"\0\xff\0",
    "uuid": UUID(int=7),
    "decimal": Decimal("1.10"),
    "date": date(2024, 2, 29),
    "datetime": datetime(2024, 2, 29, 1, 2, 3, 4),
    "aware datetime": datetime(2024, 2, 29, tzinfo=UTC),
    "timestamp": pd.Timestamp("2024-02-29 01:02:03.000000004"),
    "tuple": ("shop", (1, UUID(int=1))),
    "numpy int": np.int16(3),
    "numpy float": np.float64(0.1),
    "numpy text": np.str_("a"),
    "numpy time": np.datetime64("2024-01-01", "s"),
}


@pytest.mark.parametrize("name", PLAIN)
def test_a_plain_value_keeps_its_type_wherever_it_sits(name, tmp_path):
    value = PLAIN[name]
    tree = [value, [value] * 50, objects([value, "other"]), {value: value}, [(value, [value])] * 50]
    assert_same(round_trip(tree, tmp_path), tree)


@pytest.mark.parametrize(
    "array",
    [
        np.array(1.5),
        np.zeros((0, 3), np.float32),
        np.empty((2, 0), object),
        np.array([True, False]),
        np.arange(12, dtype=">i2").reshape(3, 4)[::2, ::-1],
        np.arange(9)[::2],
        np.broadcast_to(np.float32(1), (4,)),
        np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        np.array(["2024-01-01", "NaT"], "M8[ns]"),
        np.array(["a", "bcd"]),
        objects([["a", "b"], ["c", "d"]]),
        np.array([[1, "a"], [None, 2.5]], object).T,
        np.arange(300_000.0),
    ],
)
def test_arrays_come_back_plain_aligned_and_read_only(array, tmp_path):
    _, loaded = round_trip((np.ones(3, np.uint8), array), tmp_path)
    assert_same(loaded, array)
    assert not loaded.flags.writeable
    assert loaded.dtype == object or not loaded.size or loaded.ctypes.data % 64 == 0


def test_column_major_arrays_stay_column_major(tmp_path):
    assert round_trip(np.ones((3, 4)).T, tmp_path).flags.f_contiguous


@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csr_array, sp.csc_matrix])
def test_a_matrix_is_mapped_with_its_own_index_type(kind, tmp_path):
    matrix = kind(sp.random(30, 20, 0.2, dtype=np.float32, random_state=0))
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    loaded, empty = round_trip((matrix, kind((0, 5))), tmp_path)
    assert_same((loaded, empty), (matrix, kind((0, 5))))
    np.testing.assert_array_equal(loaded[3:9] @ np.ones(20), matrix[3:9] @ np.ones(20))
    for array in (loaded.data, loaded.indices, loaded.indptr):
        assert isinstance(array.base.base.obj, mmap.mmap)


def test_a_factor_model_predicts_as_before(tmp_path):
    rng = np.random.default_rng(0)
    model = Factors(rng.random((4, 3)), rng.random((5, 3)), fold_in=FoldIn(alpha=2.0))
    rows = np.arange(4)
    loaded = round_trip(model, tmp_path)
    assert loaded.fold_in == model.fold_in
    np.testing.assert_array_equal(loaded.predict(rows, rows), model.predict(rows, rows))


def test_an_object_in_several_places_loads_as_one(tmp_path):
    shared = [np.arange(3), Box(1), ["a"], {"a": 1}, sp.csr_matrix((2, 2)), objects(["a"])]
    first, second = round_trip((Box(shared), dict(enumerate(shared))), tmp_path)
    assert all(a is b for a, b in zip(first.value, second.values(), strict=True))


def test_many_ids_and_tags_are_saved_in_bulk_outside_the_manifest(tmp_path):
    rows = range(20_000)
    tree = (objects([("shop", i) for i in rows]), [[f"t{i}", "x"] if i % 3 else None for i in rows])
    checkout = write(tmp_path, tree, None)
    assert_same(read(tmp_path)[0], tree)
    assert len(checkout.records) == 3
    assert (tmp_path / "manifest.json").stat().st_size < 1000


def test_many_small_arrays_share_a_few_files(tmp_path):
    tree = [np.full(5000, number) for number in range(300)]
    assert_same(round_trip(tree, tmp_path), tree)
    assert 1 < len(data_files(tmp_path)) < 5


class Unregistered(Box):
    pass


@pytest.mark.parametrize(
    "value",
    [len, Unregistered(1), namedtuple("Pair", "a b")(1, 2), np.ma.array([1]), np.zeros(1, "i4,i4")],
)
def test_what_cannot_be_saved_faithfully_is_refused_with_its_place(value, tmp_path):
    write(tmp_path, Box("old"), None)
    before = data_files(tmp_path)
    with pytest.raises(StorageError, match=r"test_box\.value.*can't be saved"):
        write(tmp_path, Box([np.zeros(200_000), value]), None)
    assert read(tmp_path)[0].value == "old"
    assert data_files(tmp_path) == before


atoms = st.one_of(
    st.integers(), st.text(max_size=4), st.binary(max_size=4), st.uuids(), st.dates(),
    st.datetimes(), st.floats(), st.booleans(), st.none(),
)  # fmt: skip
arrays = nst.arrays(nst.scalar_dtypes(), nst.array_shapes(min_dims=0, min_side=0, max_side=2))
trees = st.recursive(
    atoms | arrays,
    lambda inner: st.one_of(
        st.lists(inner),
        st.lists(inner).map(tuple),
        st.lists(inner).map(objects),
        st.lists(inner, max_size=2).map(lambda few: few * 40),
        st.dictionaries(atoms | st.tuples(atoms, atoms), inner),
        inner.map(Box),
    ),
    max_leaves=12,
).filter(lambda tree: len(repr(tree)) < 50_000)


@given(st.lists(trees, min_size=1, max_size=3))
def test_any_series_of_trees_reaches_a_refreshing_reader(series):
    writer = reader = None
    with tempfile.TemporaryDirectory() as folder:
        for end in range(1, len(series) + 1):
            root = Box(series[max(0, end - 2) : end])
            writer = write(folder, root, writer)
            refreshed, reader = read(folder, reader)
            assert_same(refreshed, root)
            assert_same(read(folder)[0], root)
