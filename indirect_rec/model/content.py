"""Items as a strategy sees them: their records, and the same encoded."""

from __future__ import annotations

from dataclasses import dataclass

from indirect_rec.content.features import Features
from indirect_rec.data.table import Table
from indirect_rec.numerics.rows import Columns


@dataclass(eq=False, repr=False)
class Content(Columns):
    records: Table
    features: Features
