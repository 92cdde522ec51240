"""Data files: runs of bytes that are written once, checksummed and then only mapped."""

from __future__ import annotations

import mmap
import os
import re
import secrets
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypedDict

from xxhash import xxh3_128_hexdigest

from indirect_rec.errors import StorageError

NAME = re.compile(r"(?P<version>\d+)-[0-9a-f]{16}\.data")

checksum = xxh3_128_hexdigest

_ALIGNMENT = 64
# A large run has a file to itself, so its space is freed as soon as it is out of use. Small ones
# share a file, because each file costs a disk flush to write and a descriptor to map.
_LARGE, _SHARED_FILE_SIZE = 1 << 20, 4 << 20


class Address(NamedTuple):
    file: str
    offset: int
    size: int


class FileInfo(TypedDict):
    size: int
    checksum: str


def damaged(file: Path, fault: str) -> StorageError:
    return StorageError(f"{file} {fault}. Restore the folder from a copy, or save it anew.")


def write_durably(file: Path, content: bytes | bytearray | memoryview) -> None:
    with open(file, "xb") as stream:
        stream.write(content)
        stream.flush()
        sync(stream.fileno())


def sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # There, fsync leaves the data in the drive's cache.
        import fcntl

        with suppress(OSError):  # Network file systems can't do more.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


class DataWriter:
    """Writes the new files of one save. No name is used twice, so an address never changes."""

    def __init__(self, folder: Path, version: int) -> None:
        self.folder, self.version = folder, version
        self.files: dict[str, FileInfo] = {}
        self._shared_name, self._shared = self._new_name(), bytearray()

    def put(self, content: bytes | memoryview) -> Address:
        if len(content) >= _LARGE:
            address = Address(self._new_name(), 0, len(content))
            self._write(address.file, content)
            return address
        if len(self._shared) + len(content) > _SHARED_FILE_SIZE:
            self.flush()
        self._shared += bytes(-len(self._shared) % _ALIGNMENT)
        address = Address(self._shared_name, len(self._shared), len(content))
        self._shared += content or b"\0"  # an empty file can't be mapped
        return address

    def flush(self) -> None:
        if self._shared:
            self._write(self._shared_name, self._shared)
            self._shared_name, self._shared = self._new_name(), bytearray()

    def _new_name(self) -> str:
        return f"{self.version:06}-{secrets.token_hex(8)}.data"

    def _write(self, name: str, content: bytes | bytearray | memoryview) -> None:
        write_durably(self.folder / name, content)
        self.files[name] = {"size": len(content), "checksum": checksum(content)}


class DataReader:
    """Maps files, which then stay readable even if a later save removes them."""

    def __init__(self, folder: Path, files: Mapping[str, FileInfo]) -> None:
        self._folder, self._unverified = folder, dict(files)
        self._maps = {name: _map(folder / name, info["size"]) for name, info in files.items()}

    def verify(self, names: Iterable[str]) -> None:
        for name in names:
            info = self._unverified.pop(name, None)
            if info and checksum(self._maps[name]) != info["checksum"]:
                raise damaged(self._folder / name, "was altered: its checksum is wrong")

    def get(self, address: Address) -> memoryview:
        # After a rollback, a file that the process knows can hold records that it has let go.
        if address.file in self._unverified:
            self.verify([address.file])
        return self._maps[address.file][address.offset : address.offset + address.size]


def _map(file: Path, size: int) -> memoryview:
    with open(file, "rb", buffering=0) as stream:
        found = os.fstat(stream.fileno()).st_size
        if found != size:
            raise damaged(file, f"was truncated or altered: it has {found} bytes, not {size}")
        return memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
