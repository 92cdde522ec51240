"""All that a method may learn from at `wrap`."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.content.encoder import Encoder
from indirect_rec.data.table import Table
from indirect_rec.model.content import Content
from indirect_rec.model.item_signal import ItemSignal
from indirect_rec.model.known import Known


@dataclass(eq=False, repr=False)
class TrainingView(Known):
    """The known items, with what only fitting needs and a saved folder therefore leaves out."""

    times: Floats | None  # when each pair of `histories` first met
    encoder: Encoder
    records: Table
    published: Floats  # see `Entries`
    signals: tuple[ItemSignal, ...]  # the caller's own

    @property
    def content(self) -> Content:
        return Content(self.records, self.features)

    def draws(self, rng: np.random.Generator) -> Floats:
        """A random number below 1 for each pair of `histories`, whatever row its user has."""
        assert self.histories is not None
        order = np.argsort(self.base.user_ranks[self.histories.owners], kind="stable")
        draws = np.empty(len(order), np.float32)
        draws[order] = rng.random(len(order), np.float32)
        return draws

    def for_serving(self) -> Known:
        return Known(*(getattr(self, field.name) for field in fields(Known)))
