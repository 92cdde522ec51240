"""Kernel ridge regression over a bounded set of donors, the landmarks.

It weighs donors by `inv(K + ridge) k`, so ten near-copies of an item count about once.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.caching import lazy
from indirect_rec.index.exact import ExactIndex
from indirect_rec.model.known import Known
from indirect_rec.numerics.deferred import lapack
from indirect_rec.numerics.parallel import in_chunks

MAX_LANDMARKS = 7500


@dataclass(eq=False, repr=False)
class Regression:
    """The landmarks' similarities, factorised once for the validation folds and the final fit
    alike.
    """

    landmarks: Rows
    factor: Floats
    first_absent: int

    @classmethod
    def of(
        cls, known: Known, hidden: Rows, is_absent: Mask, most: int = MAX_LANDMARKS
    ) -> Regression:
        """Landmarks that some fold leaves out go last, where leaving them out is cheap."""
        others = known.donors[~np.isin(known.donors, hidden)]
        landmarks = np.concatenate([others[: most - len(hidden)], hidden])
        landmarks = landmarks[np.argsort(is_absent[landmarks], kind="stable")]
        index = ExactIndex.build(known.features.take(landmarks))
        similarity = np.empty((len(landmarks), len(landmarks)), np.float32)

        def fill(rows: slice) -> None:
            similarity[rows] = known.kernel(index.cosines(index.items.take(rows)))

        in_chunks(fill, len(landmarks), 32, "Comparing items")
        similarity.flat[:: len(landmarks) + 1] += known.kernel.ridge
        factor = lapack.spotrf(similarity.T, lower=True, overwrite_a=True, clean=False)[0]
        return cls(landmarks, factor, int((~is_absent[landmarks]).sum()))

    def solve(self, targets: Floats) -> Floats:
        """Coefficients for targets that have one row per landmark."""
        return np.ascontiguousarray(lapack.spotrs(self.factor, targets, lower=True)[0])

    def predict_hidden(self, targets: Floats, is_absent: Mask, hidden: Rows) -> Floats:
        """What a fit without the absent landmarks would predict for the hidden ones among them."""
        left_out = np.flatnonzero(is_absent[self.landmarks])
        block = self._trailing_inverse[np.ix_(*[left_out - self.first_absent] * 2)]
        errors = lapack.sposv(block, self.solve(targets)[left_out], lower=True)[1]
        order = np.argsort(self.landmarks[left_out])
        wanted = order[self.landmarks[left_out].searchsorted(hidden, sorter=order)]
        return (targets[left_out] - errors)[wanted]

    @lazy
    def _trailing_inverse(self) -> Floats:
        return lapack.spotri(self.factor[self.first_absent :, self.first_absent :], lower=True)[0]
