"""Objects as records: one JSON text for each part, array, matrix and container.

A record refers to others by address. Both directions start from the records that the process
already holds, and stop wherever they meet one, so their work follows what changed.
"""

from __future__ import annotations

import importlib
import json
import re
from contextlib import suppress
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp

from indirect_rec.errors import StorageError, examples
from indirect_rec.forks import importing
from indirect_rec.parts import PARTS, Registration
from indirect_rec.storage import columns
from indirect_rec.storage.data_files import Address

_MATRICES = {
    kind.__name__: kind for kind in (sp.csr_matrix, sp.csr_array, sp.csc_matrix, sp.csc_array)
}
_MATRIX_ARRAYS = ("data", "indices", "indptr")
_RAW_DTYPE_KINDS = "biufcmMSU"
_OUR_MODULE = re.compile(r"indirect_rec(\.[a-z]\w*)+")


class Sink(Protocol):
    def put(self, content: bytes | memoryview) -> Address: ...


class Source(Protocol):
    def get(self, address: Address) -> memoryview: ...


@dataclass(slots=True)
class Record:
    """An object that a folder holds, with the records and the raw bytes that it refers to."""

    value: Any = None
    children: list[Address] = field(default_factory=list)
    raw: Address | None = None


Records = dict[Address, Record]


def reachable(root: Address, records: Records) -> Records:
    found: Records = {}
    waiting = [root]
    while waiting:
        address = waiting.pop()
        if address not in found:
            found[address] = records[address]
            waiting += found[address].children
    return found


def files_of(records: Records) -> set[str]:
    return {address.file for address in records} | {r.raw.file for r in records.values() if r.raw}


class RecordWriter:
    def __init__(self, data: Sink, held: Records) -> None:
        self.records = dict(held)
        self._data = data
        # A record keeps its object alive, so no other object can take over its id.
        self._addresses = {id(record.value): address for address, record in held.items()}
        self._parts = {known.cls: (name, known.version) for name, known in PARTS.items()}

    def store(self, value: Any) -> Address:
        if id(value) not in self._addresses:
            record = Record(value)
            text = json.dumps(self._describe(record), ensure_ascii=False, separators=(",", ":"))
            address = self._data.put(text.encode(errors="surrogatepass"))
            self.records[address], self._addresses[id(value)] = record, address
        return self._addresses[id(value)]

    def _describe(self, record: Record) -> dict[str, Any]:
        def store(child: Any) -> Address:
            record.children.append(address := self.store(child))
            return address

        value, kind = record.value, type(record.value)
        if kind in self._parts:
            return self._describe_part(value, store)
        if kind in columns.CONTAINERS.values():
            return columns.encode_containers([value], store)
        if kind in _MATRICES.values():
            arrays = {name: store(getattr(value, name)) for name in _MATRIX_ARRAYS}
            return {"type": kind.__name__, "shape": list(map(int, value.shape)), **arrays}
        if kind not in (np.ndarray, np.memmap):
            raise StorageError(
                f"a value of type {kind.__qualname__} can't be saved. Use plain values "
                "and arrays, or register a dataclass with indirect_rec.parts.part."
            )
        if value.dtype == object:
            values = columns.encode(value.ravel().tolist(), store)
            return {"type": "objects", "shape": value.shape, "values": values}
        if value.dtype.kind not in _RAW_DTYPE_KINDS:
            raise StorageError(f"an array of {value.dtype} can't be saved. Use a plain dtype.")
        order = "F" if np.isfortran(value) else "C"
        record.raw = self._data.put(value.ravel(order).view(np.uint8).data)
        layout = {"dtype": value.dtype.str, "shape": value.shape, "order": order}
        return {"type": "array", **layout, "bytes": record.raw}

    def _describe_part(self, part: Any, store: columns.Store) -> dict[str, Any]:
        name, version = self._parts[type(part)]
        saved = {}
        for each in fields(part):
            try:
                saved[each.name] = columns.encode([getattr(part, each.name)], store)
            except StorageError as error:
                raise StorageError(f"In {name}.{each.name}: {error}") from None
        identity = {"name": name, "version": version, "module": type(part).__module__}
        return {"type": "part", **identity, "fields": saved}


class RecordReader:
    def __init__(self, data: Source, held: Records) -> None:
        self.records = dict(held)
        self._data = data

    def fetch(self, address: Address) -> Any:
        if address not in self.records:
            record = Record()
            text = str(self._data.get(address), "utf-8", "surrogatepass")
            record.value = self._build(json.loads(text), record)
            self.records[address] = record
        return self.records[address].value

    def _build(self, saved: dict[str, Any], record: Record) -> Any:
        def fetch(child: list[Any]) -> Any:
            record.children.append(address := Address(*child))
            return self.fetch(address)

        kind = saved["type"]
        if kind == "part":
            return _build_part(saved, fetch)
        if kind == "array":
            record.raw = Address(*saved["bytes"])
            flat = np.frombuffer(self._data.get(record.raw), saved["dtype"])
            return flat.reshape(saved["shape"], order=saved["order"])
        if kind == "objects":
            values = columns.decode(saved["values"], fetch)
            flat = np.fromiter(values, object, len(values))
            flat.flags.writeable = False
            return flat.reshape(saved["shape"])
        if kind in _MATRICES:
            # SciPy's constructor would narrow the indices into a private copy.
            matrix = _MATRICES[kind](tuple(saved["shape"]))
            for name in _MATRIX_ARRAYS:
                setattr(matrix, name, fetch(saved[name]))
            return matrix
        (container,) = columns.decode(saved, fetch)
        return container


def _build_part(saved: dict[str, Any], fetch: columns.Fetch) -> Any:
    cls, newest, upgrades = _registration(saved["name"], saved["version"], saved["module"])
    values = {name: columns.decode(column, fetch)[0] for name, column in saved["fields"].items()}
    for version in range(saved["version"], newest):
        values = upgrades.get(version, dict)(values)
    defaults = {each.name: each.default for each in fields(cls) if each.default is not MISSING}
    values = defaults | values
    if misfits := values.keys() ^ {each.name for each in fields(cls)}:
        raise StorageError(
            f"The saved part {saved['name']!r} and its class disagree on the fields "
            f"{examples(sorted(misfits))}. Load it with the release that saved it."
        )
    part: Any = object.__new__(cls)
    for name, value in values.items():
        object.__setattr__(part, name, value)
    return part


def _registration(name: str, version: int, module: str) -> Registration:
    if name not in PARTS and _OUR_MODULE.fullmatch(module):  # a file may import nothing else
        with importing, suppress(ModuleNotFoundError):
            importlib.import_module(module)
    if name not in PARTS:
        raise StorageError(
            f"The saved part {name!r} is unknown. Import the module that defines it ({module}) "
            "before loading, or upgrade indirect-rec."
        )
    if version > (newest := PARTS[name].version):
        raise StorageError(
            f"The saved part {name!r} has version {version}, newer than the {newest} that this "
            f"release reads. Upgrade {module.partition('.')[0]}."
        )
    return PARTS[name]
