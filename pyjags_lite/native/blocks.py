"""SIMD arithmetic for Numba code on short vectors, padded with zeros to whole blocks.

Numba's own vectoriser leaves loops of a few dozen elements to its scalar remainder.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

BLOCK = 8
_VECTOR = ir.VectorType(ir.DoubleType(), BLOCK)
_FLAGS = ("contract",)


def padded(size: int) -> int:
    return -(-size // BLOCK) * BLOCK


def _each_block(builder: Any, size: Any, body: Callable[[Callable[[Any], Any]], None]) -> None:
    with cgutils.for_range_slice(builder, size.type(0), size, size.type(BLOCK)) as (index, _):
        body(lambda pointer: builder.bitcast(builder.gep(pointer, [index]), _VECTOR.as_pointer()))


def _lanes(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), BLOCK), lanes))


def _broadcast(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, BLOCK)(ir.Undefined)
    return _lanes(builder, builder.insert_element(empty, value, ir.IntType(32)(0)), [0] * BLOCK)


@intrinsic
def dot(_: Any, a: Any, b: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        total = cgutils.alloca_once(builder, _VECTOR)
        builder.store(_VECTOR([0.0] * BLOCK), total)

        def body(block: Any) -> None:
            product = builder.fmul(*[builder.load(block(pointer), align=8) for pointer in arguments[:2]], flags=_FLAGS)
            builder.store(builder.fadd(builder.load(total), product, flags=_FLAGS), total)

        _each_block(builder, arguments[2], body)
        folded = builder.load(total)
        for half in (4, 2, 1):
            folded = builder.fadd(folded, _lanes(builder, folded, [lane ^ half for lane in range(BLOCK)]))
        return builder.extract_element(folded, ir.IntType(32)(0))

    return types.float64(a, b, types.int64), generate


def _elementwise(builder: Any, out: Any, inputs: list[Any], size: Any, formula: Callable[..., Any]) -> None:
    def body(block: Any) -> None:
        builder.store(formula(*[builder.load(block(pointer), align=8) for pointer in inputs]), block(out), align=8)

    _each_block(builder, size, body)


@intrinsic
def add_scaled(_: Any, out: Any, scale: Any, x: Any, size: Any) -> Any:
    """out += scale * x"""

    def generate(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        out, scale, x, size = arguments
        factor = _broadcast(builder, scale)
        _elementwise(
            builder,
            out,
            [out, x],
            size,
            lambda a, b: builder.fadd(a, builder.fmul(factor, b, flags=_FLAGS), flags=_FLAGS),
        )
        return context.get_dummy_value()

    return types.void(out, types.float64, x, types.int64), generate


@intrinsic
def multiply(_: Any, out: Any, a: Any, b: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        _elementwise(builder, arguments[0], list(arguments[1:3]), arguments[3], builder.fmul)
        return context.get_dummy_value()

    return types.void(out, a, b, types.int64), generate


@intrinsic
def copy(_: Any, out: Any, x: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        _elementwise(builder, arguments[0], [arguments[1]], arguments[2], lambda block: block)
        return context.get_dummy_value()

    return types.void(out, x, types.int64), generate


@intrinsic
def clear(_: Any, out: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        _elementwise(builder, arguments[0], [], arguments[1], lambda: _VECTOR([0.0] * BLOCK))
        return context.get_dummy_value()

    return types.void(out, types.int64), generate


@intrinsic
def rotate(_: Any, a: Any, b: Any, cosine: Any, sine: Any, size: Any) -> Any:
    """a, b = cosine * a + sine * b, cosine * b - sine * a"""

    def generate(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        cosine, sine = (_broadcast(builder, value) for value in arguments[2:4])

        def body(block: Any) -> None:
            places = [block(pointer) for pointer in arguments[:2]]
            a, b = (builder.load(place, align=8) for place in places)
            for place, join, own, other in zip(places, (builder.fadd, builder.fsub), (a, b), (b, a), strict=True):
                parts = builder.fmul(cosine, own, flags=_FLAGS), builder.fmul(sine, other, flags=_FLAGS)
                builder.store(join(*parts, flags=_FLAGS), place, align=8)

        _each_block(builder, arguments[4], body)
        return context.get_dummy_value()

    return types.void(a, b, types.float64, types.float64, types.int64), generate
