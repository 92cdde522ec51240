"""Names for the array types that the parts exchange.

Integer arrays come in several kinds, which the type checker keeps apart. docs/architecture.md
defines each.
"""

from __future__ import annotations

from typing import Any, NewType, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]  # float32 unless said otherwise
Mask: TypeAlias = NDArray[Any]
Sparse: TypeAlias = sp.csr_matrix
Id: TypeAlias = Any  # the user's own: an int, a str, a UUID or a tuple of these

_UserRow = NewType("_UserRow", np.integer)
_ItemRow = NewType("_ItemRow", np.integer)
_Position = NewType("_Position", np.integer)
_Place = NewType("_Place", np.integer)
_Key = NewType("_Key", np.integer)
_Plain: TypeAlias = NDArray[np.signedinteger]  # What NumPy has just made may be of any kind.

Rows: TypeAlias = NDArray[Any]  # of whichever array or table is at hand
UserRows: TypeAlias = NDArray[_UserRow] | _Plain  # of the base model
ItemRows: TypeAlias = NDArray[_ItemRow] | _Plain  # of the base model
Positions: TypeAlias = NDArray[_Position] | _Plain  # among the known items
Places: TypeAlias = NDArray[_Place] | _Plain  # of entries in the catalogue
Keys: TypeAlias = NDArray[_Key] | _Plain  # a known item's position, or any other item's place
