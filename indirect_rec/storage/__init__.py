"""Saving a tree of parts to a folder, and loading it. docs/format.md describes the folder."""

from indirect_rec.storage.checkout import Checkout, is_current, read, write

__all__ = ["Checkout", "is_current", "read", "write"]
