"""Objects that a kernel takes whole, and whose attributes it reads by name.

Numba passes a tuple of arrays array by array, and counts references to each, which costs more than
most of the loops behind a single list. A *struct* is instead checked once, and its attributes are
kept in a Python tuple. A kernel gets that tuple's address and reads through it, as C code does
with `PyTuple_GET_ITEM` and `PyArray_DATA`. So a struct's attributes must never change, and a
kernel must not return one of them.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import getitem
from typing import Any, TypeVar, get_args, get_origin
from zlib import crc32

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
    unbox,
)
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

from indirect_rec.caching import lazy

T = TypeVar("T")

_WORD = ir.IntType(64)
# In bytes. An object's own data follow its header; an array's are its address, rank and shape.
_HEADER, _FIRST_ITEM = object.__basicsize__, tuple.__basicsize__
_SCALARS = {int: types.int64, float: types.float64, bool: types.int64}


class Layout(types.Type):
    """The type of a struct: the names of the attributes that kernels see, with their types."""

    def __init__(self, **hints: Any) -> None:
        self.fields = {name: type_of(hint) for name, hint in hints.items()}
        super().__init__(f"struct({', '.join(self.fields)}; {crc32(repr(self.fields).encode())})")


class _Several(types.Type):
    """A tuple of one type, of any length."""

    def __init__(self, item: types.Type) -> None:
        self.item = item
        super().__init__(f"several({item})")


def struct(**hints: Any) -> Callable[[type[T]], type[T]]:
    """Let kernels take this class, and read the attributes that are named here.

    A type is a kernel's, a struct's class, a `Layout`, or `tuple[...]` of any number of one type.
    """

    def register(cls: Any) -> Any:
        layout = Layout(**hints)
        cls._numba_type_, cls.__metadata__ = layout, (layout,)
        cls._members = lazy(_members_of(layout))
        return cls

    return register


def type_of(hint: Any) -> Any:
    if isinstance(hint, types.Type):
        return hint
    if get_origin(hint) is tuple:
        return _Several(type_of(get_args(hint)[0]))
    return _SCALARS.get(hint) or hint.__metadata__[0]


def _members_of(layout: Layout) -> Callable[[Any], tuple[Any, ...]]:
    each = [(name, _packer(kind)) for name, kind in layout.fields.items()]

    def _members(owner: Any) -> tuple[Any, ...]:
        return tuple([pack(getattr(owner, name)) for name, pack in each])

    return _members


def _packer(kind: Any) -> Callable[[Any], Any]:
    """A function from a value to what a kernel can read as this type."""
    if hasattr(kind, "packed"):
        return kind.packed
    if isinstance(kind, Layout):
        anew = _members_of(kind)
        return lambda owner: (
            owner._members if getattr(owner, "_numba_type_", None) is kind else anew(owner)
        )
    if isinstance(kind, _Several):
        pack = _packer(kind.item)
        return lambda values: tuple(map(pack, values))
    if not isinstance(kind, types.Array):
        return as_dtype(kind).type
    dtype, ndim = as_dtype(kind.dtype), kind.ndim

    def checked(value: Any) -> Any:
        if (array := np.ascontiguousarray(value, dtype)).ndim != ndim:
            raise TypeError(f"A kernel needs {ndim} axes, and got the shape {array.shape}.")
        return array

    return checked


@register_model(Layout)
@register_model(_Several)
class _Address(models.OpaqueModel):
    pass


@unbox(Layout)
def _unbox(kind: Any, owner: Any, c: Any) -> Any:
    members = c.pyapi.object_getattr_string(owner, "_members")
    c.pyapi.decref(members)  # The owner holds them, and the caller holds the owner.
    return NativeValue(members, is_error=cgutils.is_null(c.builder, members))


@infer_getattr
class _Attributes(AttributeTemplate):
    key = Layout

    def generic_resolve(self, layout: Layout, name: str) -> Any:  # type: ignore[override]
        return layout.fields.get(name)


@lower_getattr_generic(Layout)
def _attribute(context: Any, builder: Any, layout: Layout, members: Any, name: str) -> Any:
    return _item(
        context, builder, members, _WORD([*layout.fields].index(name)), layout.fields[name]
    )


@type_callable(len)
def _type_len(_: Any) -> Any:
    return lambda several: types.int64 if isinstance(several, _Several) else None


@lower_builtin(len, _Several)
def _len(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _read(builder, arguments[0], _WORD(_HEADER), _WORD)


@type_callable(getitem)
def _type_getitem(_: Any) -> Any:
    return lambda several, index: several.item if isinstance(several, _Several) else None


@lower_builtin(getitem, _Several, types.Integer)
def _getitem(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return _item(context, builder, arguments[0], index, signature.return_type)


def _item(context: Any, builder: Any, members: Any, index: Any, kind: Any) -> Any:
    offset = builder.add(_WORD(_FIRST_ITEM), builder.mul(index, _WORD(8)))
    item = _read(builder, members, offset, cgutils.voidptr_t)
    if isinstance(kind, Layout | _Several):
        return item
    if not isinstance(kind, types.Array):
        return _read(builder, item, _WORD(_HEADER), context.get_value_type(kind))
    cell, array = context.get_data_type(kind.dtype), context.make_array(kind)(context, builder)
    data = _read(builder, item, _WORD(_HEADER), cell.as_pointer())
    sizes = _read(builder, item, _WORD(_HEADER + 16), cgutils.voidptr_t)
    shape = [_read(builder, sizes, _WORD(8 * axis), _WORD) for axis in range(kind.ndim)]
    strides = [_WORD(context.get_abi_sizeof(cell))]
    for size in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], size))
    populate_array(array, data, shape, strides, strides[-1], meminfo=None)
    return array._getvalue()


def _read(builder: Any, address: Any, offset: Any, kind: Any) -> Any:
    value = builder.load(builder.bitcast(builder.gep(address, [offset]), kind.as_pointer()))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))  # So loops read it once.
    return value
