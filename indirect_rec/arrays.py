"""Names for the array types that the parts exchange."""

from __future__ import annotations

from typing import Any, TypeAlias

import scipy.sparse as sp
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]  # float32 unless said otherwise
Rows: TypeAlias = NDArray[Any]  # integer positions, never ids
Mask: TypeAlias = NDArray[Any]
Sparse: TypeAlias = sp.csr_matrix
Id: TypeAlias = Any  # the user's own: an int, a str, a UUID or a tuple of these
