"""The `indirect-rec` command."""

from indirect_rec.cli.program import main

__all__ = ["main"]
