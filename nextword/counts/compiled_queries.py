"""The functions of `queries`, compiled. Once this is imported, other kernels may call them."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from nextword.compiled import compiled
from nextword.counts import queries

OPTIONS: Any = {"error_model": "numpy", "forceinline": True}


@overload(queries.u, jit_options=OPTIONS, strict=False)
def _u(number: types.Type) -> object:
    return lambda number: np.uint64(number)


@overload(queries.integer, jit_options=OPTIONS, strict=False)
def _integer(column: types.Type, node: types.Type) -> object:
    return queries.INTEGERS.get(getattr(column, "instance_class", object), queries.plain_integer)


@overload(queries.real, jit_options=OPTIONS, strict=False)
def _real(column: types.Type, node: types.Type, order: types.Type) -> object:
    return queries.REALS.get(getattr(column, "instance_class", object), queries.plain_real)


register_jitable(**OPTIONS)(queries.rank)
for helper in (queries.descend, queries.find, queries.context_nodes, queries.back_off):
    register_jitable(error_model="numpy")(helper)

descend, find = compiled(queries.descend), compiled(queries.find)
score, distributions = compiled(queries.score), compiled(queries.distributions)
needed_length = compiled(queries.needed_length)
integers, reals = compiled(queries.integers), compiled(queries.reals)
