"""Calling a struct's compiled method from a kernel that doesn't know the struct's class.

The call goes by address, as a virtual call does in C++. So the method is compiled once, and the
caller is compiled once for any mix of classes.
"""

from __future__ import annotations

from typing import Any, get_type_hints

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from indirect_rec.numerics.lanes import intrinsic
from indirect_rec.numerics.structs import Layout, type_of

_addresses: dict[tuple[Any, type, str], Any] = {}


class Method(Layout):
    """The type of a struct's attribute that is None, or a compiled method with these parameters.

    The method returns nothing.
    """

    def __init__(self, *hints: Any) -> None:
        self.parameters = tuple(map(type_of, hints))
        super().__init__(address=int, owner=Layout())
        self.name = f"method{self.parameters}"

    def packed(self, method: Any) -> tuple[Any, ...]:
        if method is None:
            return np.int64(0), ()
        owner, kernel = method.__self__, method.__func__
        if (address := _addresses.get(key := (kernel, type(owner), self.name))) is None:
            address = _addresses[key] = _address(kernel, (owner._numba_type_, *self.parameters))
        return address, owner._members


register_model(Method)(models.OpaqueModel)


def _address(kernel: Any, parameters: tuple[Any, ...]) -> Any:
    (code,) = kernel.machine_code().overloads.values()
    if code.signature != types.none(*parameters):
        raise TypeError(f"{kernel.__qualname__} must take {parameters}, and return nothing.")
    return np.int64(code.library.get_pointer_to_function(code.fndesc.llvm_func_name))


@intrinsic
def call(_: Any, method: Any, arguments: Any) -> Any:
    """Call a method, if there is one, with a tuple of arguments."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, owner = (
            context.get_getattr(method, name)(context, builder, method, values[0], name)
            for name in method.fields
        )
        given = zip(
            cgutils.unpack_tuple(builder, values[1]), arguments, method.parameters, strict=True
        )
        passed = [owner, *(context.cast(builder, *each) for each in given)]
        kinds, convention = (method.fields["owner"], *method.parameters), context.call_conv
        function = builder.inttoptr(
            address, convention.get_function_type(types.none, kinds).as_pointer()
        )
        with builder.if_then(cgutils.is_not_null(builder, address)):
            status, _ = convention.call_function(builder, function, types.none, kinds, passed)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)

    return types.void(method, arguments), code


def named_tuple(cls: Any) -> Any:
    """Let kernels and methods take this class of tuples, whose fields have kernels' types."""
    hints = get_type_hints(cls, include_extras=True).values()
    cls.__metadata__ = (types.NamedTuple([*map(type_of, hints)], cls),)
    return cls
