"""Choosing an index for a catalogue, and checking an approximate one against exact search."""

from __future__ import annotations

import warnings
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from indirect_rec.content.features import Features
from indirect_rec.errors import IndirectRecWarning, OptionError, examples
from indirect_rec.index.approximate import AnnoyIndex, ApproximateIndex, HnswIndex, PrunedIndex
from indirect_rec.index.exact import ExactIndex, Index

APPROXIMATE: dict[str, type[ApproximateIndex]] = {
    kind.name: kind for kind in (AnnoyIndex, HnswIndex, PrunedIndex)
}
NAMES = ("auto", "exact", *APPROXIMATE)
# Below this, exact search is as fast as an approximate one of good enough recall.
LARGE_CATALOGUE = 200_000
MIN_RECALL, NEIGHBOURS_CHECKED, QUERIES_CHECKED = 0.99, 20, 100
# An index that finds one neighbour in twenty is broken, and doesn't serve even if named.
BROKEN_RECALL = 0.051
EFFORTS = (1, 2, 4, 8, 16)
ROUNDING = 5e-5  # of the cosines of exact search, whose commonest terms are packed


def check_index_name(name: str) -> None:
    if name not in NAMES:
        raise OptionError(f"index is {name!r}. Use one of {examples(NAMES, 9)}.")


def build_index(items: Features, name: str, seed: int) -> tuple[Index, float]:
    """Return the index and its measured recall. `"auto"` falls back to exact search."""
    exact = ExactIndex.build(items)
    kind = _suited_to(items) if name == "auto" else APPROXIMATE.get(name)
    if kind is None:
        return exact, 1.0
    index, recall = _with_enough_effort(kind.build(exact, seed))
    if recall >= MIN_RECALL:
        return index, recall
    if name == "auto":
        return exact, 1.0
    is_broken = recall < BROKEN_RECALL
    effect = "exact search serves" if is_broken else "new items will miss some nearest donors"
    warnings.warn(
        f"The {name} index has a recall of {recall:.2f} against exact search on this content, so "
        f'{effect}. index="auto" chooses one that suits it.',
        IndirectRecWarning,
        stacklevel=5,
    )
    return (exact, 1.0) if is_broken else (index, recall)


def _suited_to(items: Features) -> type[ApproximateIndex] | None:
    if len(items) < LARGE_CATALOGUE:
        return None
    if not items.dense.size:
        return PrunedIndex
    return HnswIndex if find_spec("faiss") else AnnoyIndex if find_spec("annoy") else None


def _with_enough_effort(index: ApproximateIndex) -> tuple[ApproximateIndex, float]:
    items = index.exact.items
    queries = items.take(np.flatnonzero(items.has_content)[:QUERIES_CHECKED])
    # Each query finds itself first, which proves nothing.
    wanted = index.exact.search(queries, NEIGHBOURS_CHECKED + 1).similarity[:, 1:]
    floor = np.where(wanted > 0, wanted, np.inf).min(axis=1, keepdims=True) - ROUNDING
    for effort in EFFORTS:
        index = replace(index, effort=effort)
        found = index.search(queries, NEIGHBOURS_CHECKED + 1).similarity[:, 1:]
        recall = float((found >= floor).sum() / (wanted > 0).sum()) if wanted.any() else 1.0
        if recall >= MIN_RECALL:
            break
    return index, recall
