"""The manifest: the one file that a save replaces, and so the moment at which it takes effect."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from indirect_rec.caching import lazy
from indirect_rec.errors import StorageError
from indirect_rec.storage.data_files import NAME, Address, FileInfo, checksum, damaged

MANIFEST = "manifest.json"
FORMAT, FORMAT_VERSION = "indirect-rec", 2


class NewerFormatError(StorageError):
    """A later release saved the folder."""


@dataclass(frozen=True)
class Manifest:
    version: int
    root: Address
    files: dict[str, FileInfo]
    format_version: int = FORMAT_VERSION

    @lazy
    def stamp(self) -> str:
        """The manifest's checksum. It covers every file's, so it identifies the whole save."""
        return checksum(json.dumps(self._body(), sort_keys=True, separators=(",", ":")).encode())

    def to_bytes(self) -> bytes:
        return json.dumps({"checksum": self.stamp, **self._body()}, indent=1).encode()

    def _body(self) -> dict[str, Any]:
        kind = {"format": FORMAT, "format_version": self.format_version}
        return {**kind, "version": self.version, "root": self.root, "files": self.files}


def read_manifest(folder: Path) -> Manifest | None:
    """Return the folder's checked manifest, or None if nothing was saved there."""
    file = folder / MANIFEST
    try:
        content = file.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        saved = json.loads(content)
        if saved["format"] == FORMAT and saved["format_version"] > FORMAT_VERSION:
            raise NewerFormatError(
                f"{file} has format version {saved['format_version']}, newer than the "
                f"{FORMAT_VERSION} that this release reads. Upgrade indirect-rec."
            )
        manifest = Manifest(
            saved["version"], Address(*saved["root"]), saved["files"], saved["format_version"]
        )
        intact = saved == json.loads(manifest.to_bytes())
    except NewerFormatError:
        raise
    except (ValueError, KeyError, TypeError):
        raise damaged(file, "is truncated, altered or not a recommender's manifest") from None
    if not (intact and all(map(NAME.fullmatch, manifest.files))):
        raise damaged(file, "was altered: its checksum or a file name is wrong")
    return manifest
