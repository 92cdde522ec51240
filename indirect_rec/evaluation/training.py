"""The base model that is trained when the user brings none."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from indirect_rec.arrays import Sparse


def train_als(
    matrix: Sparse,
    *,
    factors: int = 64,
    regularization: float = 30.0,
    alpha: float = 5.0,
    seed: int = 0,
) -> Any:
    """Fit implicit's ALS to a users-by-items matrix, on the CPU and without a progress bar."""
    from implicit.cpu.als import AlternatingLeastSquares

    # implicit runs its own threads, and slows down badly when BLAS starts more.
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            factors=factors, regularization=regularization, alpha=alpha, random_state=seed
        )
        model.fit(sp.csr_matrix(matrix, dtype=np.float32, copy=True), show_progress=False)
    return model
