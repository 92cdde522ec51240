"""Finding a number among some ascending ones in constant time, without branches.

Each word covers 32 numbers. It has a bit for each, and above those the count of all earlier ones.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from indirect_rec.arrays import Rows
from indirect_rec.numerics.kernels import Indices, compiled, helper
from indirect_rec.numerics.lanes import count_bits

NO_RANKS = np.zeros(1, np.int64)


@compiled
def ranks_of(ascending: Indices) -> Rows:
    """The words for these distinct numbers, followed by an empty one."""
    words = np.zeros((ascending[-1] >> 5) + 2 if len(ascending) else 1, np.int64)
    for rank in range(len(ascending)):
        word = ascending[rank] >> 5
        words[word] = (words[word] or rank << 32) | 1 << (ascending[rank] & 31)
    return words


@helper
def rank_of(words: Any, number: Any) -> Any:
    """Where the number is among them, or -1."""
    word, bit = words[min(np.uint64(number >> 5), np.uint64(len(words) - 1))], number & 31
    return (word >> 32) + count_bits(word & (1 << bit) - 1) | (word >> bit & 1) - 1
