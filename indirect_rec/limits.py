"""The largest inputs accepted. Each is far above what catalogues hold, and is checked up front."""

from __future__ import annotations

MAX_CHARACTERS = 1_000_000  # in one cell
MAX_COLUMNS = 1_000
MAX_VECTOR_WIDTH = 65_536
MAX_LIST_LENGTH = 1_000_000  # `n`
