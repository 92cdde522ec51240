"""Importing optional libraries."""

from __future__ import annotations

import importlib
from types import ModuleType

from indirect_rec.errors import MissingExtraError


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise MissingExtraError(
            f"This needs {error.name}, which is not installed. "
            f'Install the extra: pip install ".[{extra}]" in the indirect-rec checkout.'
        ) from None
