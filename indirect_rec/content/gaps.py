"""Noticing that new records lack the content that the catalogue is matched on."""

from __future__ import annotations

import warnings

import numpy as np
import pandas as pd

from indirect_rec.arrays import Floats
from indirect_rec.content.encoder import Encoder
from indirect_rec.content.features import Features
from indirect_rec.content.kinds import NEVER_CONTENT
from indirect_rec.data.table import Table
from indirect_rec.data.times import TIME_COLUMNS
from indirect_rec.errors import IndirectRecWarning, examples
from indirect_rec.numerics.sparse import SparseRows

SAMPLE = 128
# Missing fields are ordinary. These shares of a typical item's content are worth a warning: for
# any columns, and for text or for what a column of unknown name was probably meant to be.
MOST, MUCH = 0.5, 0.1
# Where some known items lack a text too, a small batch without it is no surprise above these odds.
BY_CHANCE = 0.01


def comparable_shares(items: Features, known: Features, donors: SparseRows) -> Floats | float:
    """The share of its donors' content that each item has something to compare with.

    Confidence is scaled by it: a close match on a category says little without the title.
    """
    own = items.block_shares(np.arange(len(items)))
    if np.count_nonzero(own) == own.size:
        return 1.0
    theirs, owners = known.block_shares(donors.indices.astype(np.int64)), donors.owners
    unmatched = np.einsum("ij,ij,i->i", theirs, own[owners] == 0, donors.data)
    return np.maximum(1 - np.bincount(owners, unmatched, len(items)), 0, dtype=np.float32)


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
