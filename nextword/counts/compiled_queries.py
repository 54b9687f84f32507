"""The functions of `queries`, compiled. Once this is imported, other kernels may call them."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload, register_jitable

from nextword.compiled import compiled
from nextword.counts import queries

# What allocates nothing is compiled without reference counts, whose atomic updates stall look-ups.
UNCOUNTED: Any = {"error_model": "numpy", "_nrt": False}
INLINED: Any = UNCOUNTED | {"forceinline": True}


@overload(queries.u, jit_options=INLINED, strict=False)
def _u(number: types.Type) -> object:
    return lambda number: np.uint64(number)


@intrinsic
def _prefetch_address(context: Any, address: types.Type) -> object:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        to_read, all_caches, data = map(cgutils.int32_t, (0, 3, 1))
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        builder.call(function, [pointer, to_read, all_caches, data])

    return types.void(types.uint64), emit


@overload(queries.prefetch, jit_options=INLINED, strict=False)
def _prefetch(column: types.Type, node: types.Type) -> object:
    if not isinstance(column, types.Array):
        return lambda column, node: None
    return lambda column, node: _prefetch_address(  # type: ignore[call-arg]
        column.ctypes.data + np.uint64(node) * np.uint64(column.itemsize)
    )


@overload(queries.integer, jit_options=INLINED, strict=False)
def _integer(column: types.Type, node: types.Type) -> object:
    return queries.INTEGERS.get(getattr(column, "instance_class", object), queries.plain_integer)


@overload(queries.real, jit_options=INLINED, strict=False)
def _real(column: types.Type, node: types.Type, order: types.Type) -> object:
    return queries.REALS.get(getattr(column, "instance_class", object), queries.plain_real)


for helper in (queries.rank, queries.search, queries.back_off):
    register_jitable(**INLINED)(helper)
for allocating in (queries.descend, queries.find, queries.context_nodes):
    register_jitable(error_model="numpy")(allocating)

descend, find = compiled(queries.descend), compiled(queries.find)
score, distributions = compiled(queries.score), compiled(queries.distributions)
needed_length = compiled(queries.needed_length)
integers, reals = compiled(queries.integers), compiled(queries.reals)
