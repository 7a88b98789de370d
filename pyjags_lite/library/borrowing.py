"""SciPy's compiled special functions, called from Numba code that is cached on disk."""

from collections.abc import Callable
from functools import cache

import llvmlite.binding
import numba

from pyjags_lite.symbolic.expr import Primitive

Function = Callable[..., float]
_borrowed: list[Primitive] = []


def from_scipy(function: Primitive, arity: int) -> Function:
    """Make a SciPy function callable from Numba, by a symbol that is the same in every process."""
    _borrowed.append(function)
    signature = numba.float64(*[numba.float64] * arity, numba.int32)
    external = numba.types.ExternalFunction(f"jags_scipy_{function.name}", signature)
    return external  # its last argument is Cython's dispatch flag, always 0


@cache
def link_scipy() -> None:
    for function in _borrowed:
        assert function.address
        llvmlite.binding.add_symbol(f"jags_scipy_{function.name}", function.address())
