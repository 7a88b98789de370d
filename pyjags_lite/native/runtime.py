"""What Numba code needs to work on a state: raw pointers, calls by address, programs and random variates.

Pointers in place of arrays keep reference counting out of the hot loops.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pyjags_lite.native.jit import numpy_routine
from pyjags_lite.native.memory import ADJOINTS, CHAIN_GENERATOR, CHAIN_STREAM
from pyjags_lite.native.numba_cache import address_of, native

type Pointer = Any
DOUBLES = types.CPointer(types.float64)


def _cast_to(element: types.Type) -> Any:
    @intrinsic
    def cast(_: Any, source: Any) -> Any:
        result = types.CPointer(element)

        def generate(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
            convert = builder.inttoptr if isinstance(source, types.Integer) else builder.bitcast
            return convert(arguments[0], context.get_value_type(result))

        return result(source), generate

    return cast


# Each views an address, or another pointer, as a pointer to its type.
doubles, words, slots = _cast_to(types.float64), _cast_to(types.int64), _cast_to(types.int32)
_unsigned = _cast_to(types.uint64)


@intrinsic
def at(_: Any, pointer: Any, offset: Any) -> Any:
    """The pointer ``offset`` elements further on."""
    return pointer(pointer, types.int64), lambda _, builder, __, arguments: builder.gep(arguments[0], [arguments[1]])


@intrinsic
def call(_: Any, address: Any, *arguments: Any) -> Any:
    """Call the C function at an address, ignoring its result."""

    def generate(context: Any, builder: Any, __: Any, packed: Any) -> Any:
        values = cgutils.unpack_tuple(builder, packed[1])
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(packed[0], function.as_pointer()), values)
        return context.get_dummy_value()

    return types.void(types.int64, types.StarArgTuple.from_types(arguments)), generate


def sampler_address(function: Any) -> int:
    """The entry point of a ``native`` function of a state and a plan."""
    return address_of(function, DOUBLES, types.int64)


@native
def run(state: Pointer, program: int, stage: int) -> None:
    """Run one stage of a ``Program``."""
    table = words(program)
    for step in range(table[stage], table[stage + 1], 3):
        call(table[step], state, table[step + 1], table[step + 2])


@native
def adjoints(state: Pointer) -> Pointer:
    return doubles(words(state)[ADJOINTS])


def _variate(name: str, *parameters: types.Type) -> Callable[..., float]:
    return types.ExternalFunction(numpy_routine(f"random_standard_{name}"), types.float64(DOUBLES, *parameters))


_normal, _exponential, _gamma = _variate("normal"), _variate("exponential"), _variate("gamma", types.float64)


@native
def uniform(state: Pointer) -> float:
    """NumPy's own next draw, without its two indirect calls: one step of SFC64."""
    word = _unsigned(at(state, CHAIN_GENERATOR))
    a, b, c, counter = word[0], word[1], word[2], word[3]
    bits = a + b + counter
    word[0], word[1], word[3] = b ^ (b >> 11), c + (c << 3), counter + 1
    word[2] = ((c << 24) | (c >> 40)) + bits
    return np.int64(bits >> 11) * 2.0**-53


@native
def normal(state: Pointer) -> float:
    return _normal(at(state, CHAIN_STREAM))


@native
def exponential(state: Pointer) -> float:
    return _exponential(at(state, CHAIN_STREAM))


@native
def log_gamma_variate(state: Pointer, shape: float) -> float:
    """The log of a standard gamma draw, which at shape 0.001 would itself underflow half the time."""
    if not 0 < shape < math.inf:
        return math.nan
    if shape < 1:
        return math.log(_gamma(at(state, CHAIN_STREAM), shape + 1)) - exponential(state) / shape
    return math.log(_gamma(at(state, CHAIN_STREAM), shape))
