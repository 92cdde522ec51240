"""Saving a tree of parts to a folder, and loading it. docs/format.md describes the folder."""

from indirect_rec.storage.checkout import (
    Checkout,
    absolute,
    holds_a_part,
    is_current,
    is_folder_of,
    read,
    write,
)

__all__ = ["Checkout", "absolute", "holds_a_part", "is_current", "is_folder_of", "read", "write"]
