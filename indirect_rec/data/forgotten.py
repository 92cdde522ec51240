"""The users who were forgotten, remembered without their ids."""

from __future__ import annotations

from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Mask
from indirect_rec.numerics.rows import Columns
from indirect_rec.parts import part


@part("forgotten_users")
@dataclass(eq=False, repr=False)
class Forgotten(Columns):
    """A row for each time that a user was forgotten: a one-way hash of the id, and when."""

    hashes: NDArray[np.uint64]
    times: Floats

    def newly(self, ids: NDArray[Any], now: float) -> Forgotten:
        """The rows for a further call. Their time tells them from earlier ones, on any clock."""
        time = max(now, np.nextafter(self.times.max(initial=-np.inf), np.inf))
        hashes = np.unique(_digests(ids))
        return Forgotten(hashes, np.full(len(hashes), time))

    def covers(self, ids: NDArray[Any]) -> Mask:
        return self.last_times(ids) > -np.inf

    def last_times(self, ids: NDArray[Any]) -> Floats:
        """When each user was last forgotten; minus infinity if never."""
        if not (len(self) and len(ids)):
            return np.full(len(ids), -np.inf)
        codes, distinct = pd.factorize(ids)
        latest = pd.Series(self.times).groupby(self.hashes).max()
        return latest.reindex(_digests(distinct), fill_value=-np.inf).to_numpy()[codes]

    def beyond(self, other: Forgotten) -> Forgotten:
        """The rows that the other lacks."""
        if self is other or not len(self):
            return NOBODY
        own, theirs = (
            pd.MultiIndex.from_arrays([each.hashes, each.times]) for each in (self, other)
        )
        return self.take(np.flatnonzero(~own.isin(theirs)))


NOBODY = Forgotten(np.zeros(0, np.uint64), np.zeros(0))


def _digests(ids: NDArray[Any]) -> NDArray[np.uint64]:
    """Not `id_hashes`, from which an integer can be worked back."""
    digests = (blake2b(ascii(id_).encode(), digest_size=8).digest() for id_ in ids.tolist())
    return np.frombuffer(b"".join(digests), "<u8")
