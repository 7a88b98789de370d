"""Elementary functions written as arithmetic, so that they run on SIMD lanes. Each is compiled once in a process."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
lazy from scipy.special import erfcx

from pyjags_lite.symbolic import INF, Expr, Operand, as_expr, ops
from pyjags_lite.symbolic.expr import Primitive
from pyjags_lite.symbolic.ops import NAN, where

_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first is exact times any exponent
_THREE_QUARTERS_BITS = 0x3FE8000000000000
_STIRLING_FROM = 8
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)

_times = Primitive("times", None, llvm="fmul contract {T} {0}, {1}")
_fma = Primitive("fma", None, llvm="call {T} @llvm.fmuladd.{suffix}({T} {0}, {T} {1}, {T} {2})")
# Two to a whole power: adding 2^52 + 1023 leaves the biased exponent in the low bits.
_two_to = Primitive(
    "two_to",
    None,
    llvm="""fadd {T} {0}, splat (double 4503599627371519.0)
    bitcast {T} {r}.0 to {L}
    shl {L} {r}.1, splat (i64 52)
    bitcast {L} {r}.2 to {T}""",
)
_SHIFTED = f"bitcast {{T}} {{0}} to {{L}}\n sub {{L}} {{r}}.0, splat (i64 {_THREE_QUARTERS_BITS})\n"
_high_bits = Primitive(
    "high_bits",
    None,
    llvm=_SHIFTED + "ashr {L} {r}.1, splat (i64 52)\n trunc {L} {r}.2 to {I}\n sitofp {I} {r}.3 to {T}",
)
_low_bits = Primitive(
    "low_bits",
    None,
    llvm=_SHIFTED
    + f"and {{L}} {{r}}.1, splat (i64 {-(2**52)})\n sub {{L}} {{r}}.0, {{r}}.2\n bitcast {{L}} {{r}}.3 to {{T}}",
)


def _scaled_in_halves(x: Expr, k: Expr) -> Expr:
    half = ops.rint(_times(k, 0.5))  # two factors reach the subnormal numbers and infinity
    return _times(_times(x, _two_to(half)), _two_to(k - half))


def _normalised(x: Expr) -> Expr:
    return where(x < 2.0**-1021, _times(x, 2.0**54), x)


def _exponent_from_bits(x: Expr) -> Expr:
    k = _high_bits(_normalised(x)) - where(x < 2.0**-1021, 54, 0)
    return where(x < INF, where(x > 0, k, where(x < 0, NAN, -INF)), x)


# scaled(x, k) is x 2^k. Any x is scaled(mantissa, exponent), with the mantissa between 3/4 and 3/2;
# the exponent of 0 is -Inf, and for a negative x one of the two is NaN.
_scaled = Primitive("scaled", None, expansion=_scaled_in_halves)
_exponent = Primitive("exponent", None, expansion=_exponent_from_bits)
_mantissa = Primitive("mantissa", None, expansion=lambda x: _low_bits(_normalised(x)))


def _avx512(name: str, arguments: str) -> Primitive:
    call = f"call {{T}} @llvm.x86.avx512.mask.{name}.pd.512({arguments}, {{T}} poison, i8 -1, i32 4)"
    return Primitive(name, None, llvm=call)


_getexp = _avx512("getexp", "{T} {0}")
AVX512_VERSIONS: dict[Primitive, Callable[..., Expr]] = {
    _scaled: _avx512("scalef", "{T} {0}, {T} {1}"),
    _exponent: lambda x: _getexp(x) - _getexp(_mantissa(x)),
    _mantissa: _avx512("getmant", "{T} {0}, i32 15"),
}


def polynomial(x: Expr, coefficients: Sequence[Operand]) -> Expr:
    """By Estrin's scheme, whose short dependency chains suit short loops."""
    if len(coefficients) == 1:
        return as_expr(coefficients[0])
    pairs = [coefficients[i : i + 2] for i in range(0, len(coefficients), 2)]
    return polynomial(_times(x, x), [_fma(pair[1], x, pair[0]) if pair[1:] else pair[0] for pair in pairs])


def _economised(series: list[float], low: float, high: float, terms: int) -> list[float]:
    """Fewer coefficients that do as well on an interval: the highest is traded for a Chebyshev polynomial's others."""
    polynomials = [np.ones(1), linear := np.array([-(high + low), 2]) / (high - low)]
    while len(polynomials) < len(series):
        polynomials.append(2 * np.convolve(linear, polynomials[-1]) - np.pad(polynomials[-2], (0, 2)))
    kept = np.array(series)
    for chebyshev in polynomials[terms:][::-1]:
        kept = (kept - kept[-1] / chebyshev[-1] * chebyshev)[:-1]
    return kept.tolist()


def _reduced_exp(x: Expr) -> tuple[Expr, Expr]:
    """k and q with exp(x) = 2^k (1 + q)."""
    floored = where(x < -746, -746, x)
    clamped = where(floored > 710, 710, floored)
    k = ops.rint(_times(clamped, 1 / math.log(2)))
    r = _fma(k, -_LOG2_LOW, _fma(k, -_LOG2_HIGH, clamped))
    series = _economised([1 / math.factorial(n) for n in range(2, 16)], -0.347, 0.347, 10)
    return k, _fma(_times(r, r), polynomial(r, series), r)


def _exp(x: Expr) -> Expr:
    k, q = _reduced_exp(x)
    return _scaled(1 + q, k)


def _expm1(x: Expr) -> Expr:
    k, q = _reduced_exp(x)
    return where(ops.equal(k, 0), q, _exp(x) - 1)


def _log_from_parts(k: Expr, f: Expr) -> Expr:
    """The log of 2^k (1 + f), by the series of 2 artanh(f / (2 + f))."""
    s = f / (2 + f)
    z = _times(s, s)
    series = _economised([2 / (2 * n + 1) for n in range(1, 14)], 0, 0.04, 8)
    return _fma(k, math.log(2), _fma(s, _fma(z, polynomial(z, series), -f), f))


def _log(x: Expr) -> Expr:
    return _log_from_parts(_exponent(x), _mantissa(x) - 1)


def _log1p(x: Expr) -> Expr:
    k = _exponent(1 + x)
    return _log_from_parts(k, where(ops.equal(k, 0), x, _mantissa(1 + x) - 1))


def _shifted(x: Expr) -> tuple[Expr, Expr, Expr]:
    """Whether x is too small for Stirling's series, where to use the series, and p = x (x + 7).

    The eight factors x (x + 1) ... (x + 7) pair up into p (p + 6) (p + 10) (p + 12).
    """
    small = x < _STIRLING_FROM
    return small, where(small, x + _STIRLING_FROM, x), _times(x, x + 7)


def _rising(p: Expr) -> Expr:
    return _times(_times(p, p + 6), _times(p + 10, p + 12))


def _lgamma(x: Expr) -> Expr:
    small, z, p = _shifted(x)
    series = polynomial(_times(1 / z, 1 / z), [b / (2 * n * (2 * n - 1)) for n, b in enumerate(_BERNOULLI, 1)])
    stirling = _fma(z - 0.5, ops.log(z) - 1, _fma(series, 1 / z, ops.HALF_LOG_TWO_PI - 0.5))
    return where(x <= 0, INF, stirling - ops.log(where(small, _rising(p), 1)))


def _digamma(x: Expr) -> Expr:
    small, z, p = _shifted(x)
    w = _times(1 / z, 1 / z)
    series = polynomial(w, [-b / (2 * n) for n, b in enumerate(_BERNOULLI, 1)])
    slope = _times(_fma(x, 2, 7), polynomial(p, [720, 504, 84, 4]))
    return _fma(w, series, _fma(1 / z, -0.5, ops.log(z))) - where(small, slope / _rising(p), 0)


@cache
def _tail_coefficients() -> list[float]:
    """Of (1 + 2z) erfcx(z) / 2 as a polynomial in (z - 4) / (z + 4) (Shepherd and Laframboise 1981)."""

    def flat(q: np.ndarray) -> np.ndarray:
        z = 4 * (1 + q) / (1 - q)
        return (1 + 2 * z) * erfcx(z) / 2

    chebyshev = np.polynomial.chebyshev
    points = chebyshev.chebpts1(400)  # far more than the degree, so that their rounding errors average out
    return chebyshev.cheb2poly(chebyshev.chebfit(points, flat(points), 23)).tolist()


def _normal_tail(x: Expr) -> tuple[Expr, Expr]:
    """The log of a factor, and the other factor, of the normal probability beyond |x|."""
    z = _times(where(abs(x) > 1e150, 1e150, abs(x)), math.sqrt(0.5))
    both = 1 / _times(z + 4, _fma(z, 2, 1))
    flat = polynomial(_times(_times(z - 4, _fma(z, 2, 1)), both), _tail_coefficients())
    return _times(_times(abs(x), abs(x)), -0.5), _times(flat, _times(z + 4, both))


def _ndtr(x: Expr) -> Expr:
    power, factor = _normal_tail(x)
    tail = _times(factor, ops.exp(power))
    return where(x < 0, tail, 1 - tail)


def _log_ndtr(x: Expr) -> Expr:
    power, factor = _normal_tail(x)
    tail = _times(factor, ops.exp(power))
    rest = ops.opaque(1 - tail)
    return ops.log(where(x < 0, factor, rest)) + where(x < 0, power, (1 - rest) - tail)


VECTOR_VERSIONS: dict[Primitive, Callable[..., Expr]] = {
    ops.exp: _exp,
    ops.expm1: _expm1,
    ops.log: _log,
    ops.log1p: _log1p,
    ops.ndtr: _ndtr,
    ops.log_ndtr: _log_ndtr,
    ops.lgamma: _lgamma,
    ops.digamma: _digamma,
}
