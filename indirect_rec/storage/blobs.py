"""A small tree of parts as one run of bytes, made of the same records as a saved folder.

>>> from_blob(to_blob({"ids": [7, "7", (1, 2)]}))
{'ids': [7, '7', (1, 2)]}
"""

from __future__ import annotations

import struct
from typing import Any

from xxhash import xxh3_64_intdigest

from indirect_rec.storage.data_files import Address
from indirect_rec.storage.records import RecordReader, RecordWriter

_ALIGNMENT = 8
_FOOTER = struct.Struct("<3Q")  # the root record's offset and size, and a checksum


class _Buffer:
    def __init__(self, content: Any) -> None:
        self.content = content

    def put(self, content: bytes | memoryview) -> Address:
        self.content += bytes(-len(self.content) % _ALIGNMENT)
        address = Address("", len(self.content), len(content))
        self.content += content or b"\0"  # so that no two runs share an address
        return address

    def get(self, address: Address) -> memoryview:
        return self.content[address.offset : address.offset + address.size]


def to_blob(root: Any) -> bytes:
    """Return the bytes of anything that a folder could hold."""
    buffer = _Buffer(bytearray())
    _, offset, size = RecordWriter(buffer, {}).store(root)
    return bytes(buffer.content + _FOOTER.pack(offset, size, xxh3_64_intdigest(buffer.content)))


def from_blob(blob: bytes) -> Any:
    """Return what `to_blob` was given, or raise `ValueError` if the bytes were altered."""
    content = memoryview(blob)[: -_FOOTER.size]
    offset, size, checksum = _FOOTER.unpack(blob[-_FOOTER.size :].rjust(_FOOTER.size))
    if checksum != xxh3_64_intdigest(content):
        raise ValueError("an entry's checksum is wrong")
    return RecordReader(_Buffer(content), {}).fetch(Address("", offset, size))
