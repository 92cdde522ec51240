"""The largest inputs accepted. Each is far above what catalogues hold, and is checked up front."""

from __future__ import annotations

MAX_CHARACTERS = 1_000_000  # in one cell
MAX_COLUMNS = 1_000
MAX_VECTOR_WIDTH = 65_536
MAX_LIST_LENGTH = 1_000_000  # `n`
MAX_NESTING = 16  # lists within lists, in one cell or id
MAX_INTEGER_BITS = 1023  # so that an integer has a value as a float
MAX_SPARSE_CELLS = 250_000_000  # rows times columns of sparse content, which is stored dense
MAX_WHERE_VALUES = 100_000  # in one filter
MAX_BOOSTS = 64
MAX_DIVERSIFIED = 2_000  # `n` with `diversity`, whose time grows with the square of it

# The service's own limits are tighter, since one request must not hold up the others.
MAX_BODY_BYTES = 8 << 20
MAX_BATCH = 10_000  # events, records or ids in one request
MAX_SERVED_LENGTH = 1_000  # `n`, and the users of one request for many lists
MAX_SERVED_ENTRIES = 100_000  # users times `n`
MAX_WAITING_WRITES = 1_000  # in one worker
KEY_SECONDS = 86_400.0  # for which an idempotency key is remembered
