"""When to merge immutable runs, so that writes stay cheap and reads meet only a few runs."""

from __future__ import annotations

GROWTH = 8


def first_to_merge(sizes: list[int], most: float = float("inf")) -> int:
    """The run from which the rest should become one, keeping each far larger than the next.

    No merge makes a run longer than `most`.
    """
    first, total = len(sizes) - 1, sizes[-1]
    while first > 0 and sizes[first - 1] <= min(GROWTH * total, most - total):
        first -= 1
        total += sizes[first]
    return first
