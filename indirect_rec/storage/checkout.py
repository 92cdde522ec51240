"""Saving and loading, and what a process remembers of a folder in between."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from indirect_rec.errors import StorageError, quoted
from indirect_rec.storage.data_files import DataReader, DataWriter, damaged
from indirect_rec.storage.folder import as_sole_writer, commit, is_complete, last_version_in_names
from indirect_rec.storage.manifest import MANIFEST, Manifest, NewerFormatError, read_manifest
from indirect_rec.storage.records import RecordReader, Records, RecordWriter, files_of, reachable


@dataclass(frozen=True, eq=False)
class Checkout:
    """One save of one folder, as this process last wrote or read it.

    It holds the saved objects, so that the next `write` or `read` can skip them. A pickled copy
    leaves them behind, and so writes or reads in full once.
    """

    path: Path
    version: int
    stamp: str = field(repr=False)
    # The stamps of folders used before, so that saving a backup doesn't hide that we are stale.
    earlier: dict[Path, str] = field(repr=False)
    records: Records = field(default_factory=dict, repr=False)

    def after(self, later: Checkout) -> Checkout:
        """This save without its objects, remembering also the folders that `later` has seen."""
        return Checkout(self.path, self.version, self.stamp, _stamps(later))

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Checkout, (self.path, self.version, self.stamp, self.earlier)


def write(
    path: str | os.PathLike[str],
    root: Any,
    since: Checkout | None,
    *,
    overwrite: bool = False,
    may_replace_unseen: bool = True,
    about_to_commit: Callable[[Checkout], None] = lambda _: None,
) -> Checkout:
    """Save `root` as the folder's next version, writing only what `since` doesn't hold.

    If someone else has saved there after `since`, the call is refused. `overwrite=True` trusts
    nothing in the folder: it replaces any version, damaged or not, and writes everything.
    `about_to_commit` gets the result beforehand, since an interrupt can lose a returned value.
    """
    folder = absolute(path)

    def save() -> Checkout:
        last_seen = _stamps(since).get(folder.resolve())
        old = _replaceable(folder, last_seen, overwrite, may_replace_unseen)
        version = 1 + (old.version if old else last_version_in_names(folder))
        data = DataWriter(folder, version)
        writer = RecordWriter(data, {} if overwrite else _reusable(folder, old, since))
        address = writer.store(root)
        data.flush()
        records = reachable(address, writer.records)
        files = (old.files if old else {}) | data.files
        manifest = Manifest(version, address, {n: files[n] for n in sorted(files_of(records))})
        checkout = Checkout(folder, version, manifest.stamp, _stamps(since), records)
        about_to_commit(checkout)
        commit(folder, manifest)
        return checkout

    try:
        return as_sole_writer(folder, save)
    except OSError as error:
        raise StorageError(
            f"Can't save to {folder}: {error}. Give a folder that is writable and has room."
        ) from error


def read(path: str | os.PathLike[str], since: Checkout | None = None) -> tuple[Any, Checkout]:
    """Load the folder's latest version, reusing the objects that `since` already holds."""
    folder = absolute(path)
    held = since.records if since else {}
    try:
        manifest, data = _open_latest(folder)
    except OSError as error:
        raise StorageError(f"Can't load {folder}: {error}. Make it readable.") from error
    data.verify(manifest.files.keys() - files_of(held))
    reader = RecordReader(data, held)
    try:
        root = reader.fetch(manifest.root)
    except StorageError as error:
        raise StorageError(f"Can't load {folder}. {error}") from None
    except (ValueError, LookupError, TypeError) as error:
        raise damaged(folder, f"holds a malformed record ({error!r:.200})") from error
    records = reachable(manifest.root, reader.records)
    return root, Checkout(folder, manifest.version, manifest.stamp, _stamps(since), records)


def is_current(checkout: Checkout) -> bool:
    """Say whether the folder still holds this save. It reads one small file."""
    try:
        with open(os.path.join(checkout.path, MANIFEST), "rb", buffering=0) as manifest:
            return checkout.stamp.encode() in manifest.read()
    except OSError:
        return False


def is_folder_of(checkout: Checkout, path: str | os.PathLike[str]) -> bool:
    folder = absolute(path)
    return folder == checkout.path or folder.resolve() == checkout.path.resolve()


def holds_a_part(path: str | os.PathLike[str]) -> bool:
    """Say whether a sound folder's root is a part, as a recommender's is, and not plain values."""
    folder = absolute(path)
    try:
        manifest, data = _open_latest(folder)
        return json.loads(bytes(data.get(manifest.root)))["type"] == "part"
    except (StorageError, OSError):
        return False


def absolute(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise StorageError(f"The path is {quoted(path)}. Give a folder's path as a str or a Path.")
    return Path(path).expanduser().absolute()  # links stay, so readers follow one that is moved


def _stamps(since: Checkout | None) -> dict[Path, str]:
    return {**since.earlier, since.path.resolve(): since.stamp} if since else {}


def _replaceable(
    folder: Path, last_seen: str | None, overwrite: bool, may_replace_unseen: bool
) -> Manifest | None:
    """Return the manifest that a save would replace, unless that could lose someone's write."""
    is_guarded = not overwrite and (last_seen is not None or not may_replace_unseen)
    try:
        old = read_manifest(folder)
    except StorageError as error:
        if overwrite or not (is_guarded or isinstance(error, NewerFormatError)):
            return None
        raise StorageError(f"{error} To replace it, save with overwrite=True.") from None
    if old and is_guarded and last_seen is None:
        raise StorageError(
            f"{folder} already holds a saved version, which this recommender didn't come from. "
            "To keep the items and events there, load() it and rewrap() it with the new model. "
            "To discard them, save with overwrite=True."
        )
    if old and last_seen not in (None, old.stamp) and not overwrite:
        raise StorageError(
            f"This copy is stale: another writer has since saved version {old.version} to "
            f"{folder}.",
            "Take it up with refresh() or load() and save again, or discard it with "
            "overwrite=True.",
            code="other_writer",
        )
    return old


def _reusable(folder: Path, old: Manifest | None, since: Checkout | None) -> Records:
    if since and old and since.stamp == old.stamp and is_complete(folder, old):
        return since.records
    return {}


def _open_latest(folder: Path) -> tuple[Manifest, DataReader]:
    """Readers take no lock. If a save removes a file first, they move on to that save."""
    manifest = read_manifest(folder)
    while manifest:
        try:
            return manifest, DataReader(folder, manifest.files)
        except FileNotFoundError as error:
            tried, manifest = manifest, read_manifest(folder)
            if manifest == tried:
                raise damaged(Path(error.filename), "is missing") from None
    raise StorageError(
        f"{folder} is not a saved recommender: it has no {MANIFEST}. "
        "Give the folder that was passed to save()."
    )
