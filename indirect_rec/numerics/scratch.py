"""Zeros for a kernel to count in, which it must leave as it found them.

A table with a cell for each item would cost more to allocate than a list costs to make, so each
thread keeps one.
"""

from __future__ import annotations

import threading

import numpy as np

from indirect_rec.arrays import Floats, Rows


class _Scratch(threading.local):
    integers, floats = np.zeros(0, np.int32), np.zeros(0, np.float32)


_scratch = _Scratch()


def zero_integers(least: int) -> Rows:
    if len(_scratch.integers) < least:
        _scratch.integers = np.zeros(least + least // 4, np.int32)
    return _scratch.integers


def zero_floats(least: int) -> Floats:
    if len(_scratch.floats) < least:
        _scratch.floats = np.zeros(least + least // 4, np.float32)
    return _scratch.floats
