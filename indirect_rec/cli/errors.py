"""What is wrong with a file."""

from __future__ import annotations

from indirect_rec.errors import IndirectRecError


class FileError(IndirectRecError):
    """A file can't be read or written as a table."""
