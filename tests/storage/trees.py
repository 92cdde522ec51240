"""Small trees of parts, and a strict comparison of them."""

from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from indirect_rec.parts import part


@part("test_box")
@dataclass(frozen=True, eq=False)
class Box:
    value: object
    label: str = ""

    @cached_property
    def costly(self):
        return object()


def numbered(number):
    """A tree whose every leaf tells its number, with a shared file and a file of one array."""
    return Box((np.full(10, number), np.full(140_000, number), [f"item {number}"]), str(number))


def number_of(tree):
    """Return the number of a `numbered` tree, which must be whole."""
    assert_same(tree, numbered(int(tree.label)))
    return int(tree.label)


def data_files(folder):
    return {file.name: file.stat().st_size for file in folder.glob("*.data")}


def assert_same(found, expected):
    assert type(found) is type(expected)
    if is_dataclass(expected):
        for field in fields(expected):
            assert_same(getattr(found, field.name), getattr(expected, field.name))
    elif sp.issparse(expected):
        for name in ("shape", "data", "indices", "indptr"):
            assert_same(getattr(found, name), getattr(expected, name))
    elif isinstance(expected, np.ndarray):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        if expected.dtype == object:
            assert_same(found.tolist(), expected.tolist())
        else:
            assert found.tobytes() == expected.tobytes()
    elif isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert found == expected or (found != found and expected != expected)
