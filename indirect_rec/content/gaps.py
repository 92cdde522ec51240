"""Noticing that new records lack the content that the catalogue is matched on."""

from __future__ import annotations

import warnings

import numpy as np
import pandas as pd

from indirect_rec.content.encoder import Encoder
from indirect_rec.content.features import Features, fill_shares
from indirect_rec.content.kinds import NEVER_CONTENT
from indirect_rec.data.table import Table
from indirect_rec.data.times import TIME_COLUMNS
from indirect_rec.errors import IndirectRecWarning, examples
from indirect_rec.numerics.kernels import OutVector, compiled
from indirect_rec.numerics.sparse import SparseRows

SAMPLE = 128
# Missing fields are ordinary. These shares of a typical item's content are worth a warning: for
# any columns, and for text or for what a column of unknown name was probably meant to be.
MOST, MUCH = 0.5, 0.1
# Where some known items lack a text too, a small batch without it is no surprise above these odds.
BY_CHANCE = 0.01


@compiled
def scale_by_comparable(
    items: Features, known: Features, donors: SparseRows, confidence: OutVector
) -> None:
    """Scale by the share of its donors' content that each item has something to compare with.

    A close match on a category says little without the title.
    """
    n_blocks = len(items.sparse_edges) + len(items.dense_edges) - 2
    own, theirs = np.empty(n_blocks, np.float32), np.empty(n_blocks, np.float32)
    for item in range(len(confidence)):
        fill_shares(items, item, own)
        share, is_whole = 1.0, True
        for block in range(n_blocks):
            is_whole &= own[block] != 0
        for entry in range(donors.indptr[item], 0 if is_whole else donors.indptr[item + 1]):
            fill_shares(known, np.int64(donors.indices[entry]), theirs)
            for block in range(n_blocks):
                share -= donors.data[entry] * theirs[block] * (own[block] == 0)
        confidence[item] *= share if share > 0 else 0


def warn_of_gaps(records: Table, encoder: Encoder, known: Features) -> None:
    absent = [column for column in encoder.columns if not _is_given(records, column.name)]
    if not absent or not len(records):
        return
    by_item = known.block_shares(np.arange(min(SAMPLE, len(known))))
    sample = by_item.sum(axis=0)
    shares = dict.fromkeys(encoder.block_names, 0.0)
    for name, share in zip(encoder.block_names, sample / max(sample.sum(), 1e-9), strict=True):
        shares[name] += share
    lost = sum(shares[column.name] for column in absent)
    texts = [column.name for column in encoder.columns if column.kind in ("text", "embedding")]
    main = max(texts, key=shares.__getitem__, default=None)
    also_lack = ~by_item[:, [name == main for name in encoder.block_names]].any(axis=1)
    lacks_main_text = (
        main in [column.name for column in absent] and also_lack.mean() ** len(records) < BY_CHANCE
    )
    unknown = sorted(records.columns.keys() - {*encoder.kinds, *NEVER_CONTENT, *TIME_COLUMNS})
    if lost >= (MUCH if unknown or lacks_main_text else MOST):
        names = sorted((column.name for column in absent), key=shares.__getitem__, reverse=True)
        hint = f" They have {examples(unknown)}, which the catalogue hasn't." if unknown else ""
        warnings.warn(
            f"These items lack {examples(names)}, which makes up {lost:.0%} of the catalogue's "
            f"content, so their scores are rough and their confidence is low.{hint}",
            IndirectRecWarning,
            stacklevel=4,
        )


def _is_given(records: Table, name: str) -> bool:
    cells = records.columns.get(name)
    if cells is None or cells.dtype != object:
        return cells is not None and not pd.isna(cells).all()
    return any(cell is not None and cell != [] and cell != "" for cell in cells)
