"""A writer's dealings with the folder: claiming it, committing a save and clearing up."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from indirect_rec.errors import StorageError, examples
from indirect_rec.storage.data_files import NAME, sync, write_durably
from indirect_rec.storage.locking import with_lock
from indirect_rec.storage.manifest import MANIFEST, Manifest, read_manifest

_LOCK, _DRAFT = "writer.lock", "manifest.draft"
T = TypeVar("T")


def as_sole_writer(folder: Path, job: Callable[[], T]) -> T:
    """Run `job` alone in a folder that is new, empty or ours, and leave no spare file in it."""
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
        _flush(folder.parent)
    names = set(os.listdir(folder)) - {_LOCK}
    if names and not any(map(NAME.fullmatch, names)):
        raise StorageError(
            f"{folder} is not a saved recommender, and holds {examples(sorted(names))}. "
            "Save to a new or empty folder."
        )

    def tidily() -> T:
        _sweep(folder)  # a killed save may have left the disk full
        try:
            return job()
        finally:
            _sweep(folder)

    try:
        return with_lock(folder / _LOCK, tidily)
    except BlockingIOError:
        raise StorageError(
            f"Another writer is saving to {folder}.",
            "Wait, refresh() and save again, or let one process do all the saving.",
            code="other_writer",
        ) from None


def commit(folder: Path, manifest: Manifest) -> None:
    write_durably(folder / _DRAFT, manifest.to_bytes())
    _flush(folder)  # the data files' names must be on disk before a manifest that lists them
    os.replace(folder / _DRAFT, folder / MANIFEST)
    _flush(folder)


def is_complete(folder: Path, manifest: Manifest) -> bool:
    """Say whether every file is there at its full size. It reads none of them."""
    try:
        return all((folder / n).stat().st_size == i["size"] for n, i in manifest.files.items())
    except FileNotFoundError:
        return False


def last_version_in_names(folder: Path) -> int:
    matches = map(NAME.fullmatch, os.listdir(folder))
    return max((int(match["version"]) for match in matches if match), default=0)


def _sweep(folder: Path) -> None:
    """Remove our files that the manifest doesn't list. What can't go now goes at the next save."""
    with suppress(OSError, StorageError):
        (folder / _DRAFT).unlink(missing_ok=True)
        manifest = read_manifest(folder)
        needed = manifest.files if manifest else {}
        spare = [name for name in os.listdir(folder) if NAME.fullmatch(name) and name not in needed]
        if spare:
            _flush(folder)  # or a power cut could bring back a manifest that lists them
        for name in spare:
            with suppress(OSError):
                (folder / name).unlink()


def _flush(folder: Path) -> None:
    if os.name == "posix":  # Windows can't open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)
