"""Importing optional libraries."""

from __future__ import annotations

import importlib
import sys
from contextlib import nullcontext
from types import ModuleType

from indirect_rec.errors import MissingExtraError
from indirect_rec.forks import importing


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say which extra installs it."""
    try:
        # Searches ask for a loaded module, and must not wait for some other import.
        with nullcontext() if sys.modules.get(module) else importing:
            return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise MissingExtraError(
            f"This needs {error.name}, which is not installed. "
            f'Install the extra: pip install ".[{extra}]" in the indirect-rec checkout.'
        ) from None
