"""The special functions behind the scalar distributions, as primitives that expressions can use."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from pyjags_lite.library import numerics
from pyjags_lite.library.borrowing import Function, link_scipy
from pyjags_lite.library.numerics import LOG_TWO
from pyjags_lite.native.numba_cache import address_of, native
from pyjags_lite.symbolic import Expr, Operand, ops
from pyjags_lite.symbolic.expr import Primitive, primitive
from pyjags_lite.symbolic.ops import HALF_LOG_TWO_PI

_LARGE_SHAPE = 1e6


def _compiled(function: Function, cost: float, **row: Any) -> Primitive:
    """A Numba function of doubles as a primitive, compiled when it is first evaluated."""
    dispatcher = native(function)

    def address() -> int:
        link_scipy()
        return address_of(dispatcher, *[numba.float64] * len(inspect.signature(function).parameters))

    def on_arrays(*arguments: np.ndarray) -> np.ndarray:
        link_scipy()
        return np.vectorize(dispatcher, otypes=[float])(*arguments)

    return primitive(function.__name__, on_arrays, address=address, cost=cost, **row)


def _tail(function: Function, cost: float, log_density: Callable[..., Expr] | None = None) -> Primitive:
    """A tail as a primitive. The log density gives its exact derivative in x."""

    def partials(tail: Expr, x: Expr, upper: Expr, *parameters: Expr) -> list[Expr | None]:
        slope = (1 - 2 * upper) * ops.exp(log_density(x, *parameters) - tail) if log_density else None
        return [slope, *[None] * (1 + len(parameters))]

    return _compiled(function, cost, partials=partials)


def log_rising(a: Expr, n: Operand) -> Expr:
    """lgamma(a + n) - lgamma(a). At large a that difference is all rounding error, and would make a false mode."""
    stirling = (a + n - 0.5) * ops.log1p(n / a) + n * (ops.log(a) - 1)
    return ops.where(a < _LARGE_SHAPE, ops.lgamma(a + n) - ops.lgamma(a), stirling)


def log_beta(a: Expr, b: Expr) -> Expr:
    return ops.lgamma(a) + ops.lgamma(b) - ops.lgamma(a + b)


def t_log_density(squared: Expr, k: Expr) -> Expr:
    """The standard t density, from the square of its argument."""
    constant = log_rising(0.5 * k, 0.5) - 0.5 * ops.log(k) - 0.5 * math.log(math.pi)
    return constant - 0.5 * (k + 1) * ops.log1p(squared / k)


# log(1 - exp(a)). In the expansion, steady hides the second form from the rule that would turn it into the first.
log1mexp = primitive(
    "log1mexp",
    lambda a: np.where(a > -LOG_TWO, np.log(-np.expm1(a)), np.log1p(-np.exp(a))),
    expansion=lambda a: ops.where(a > -LOG_TWO, ops.log(-ops.expm1(a)), ops.log1p(-ops.steady(ops.exp(a)))),
    partials=lambda y, a: (-ops.exp(a - y),),
    cost=100,
)
normal_inverse = ops.special(
    "ndtri_exp", 150, partials=lambda z, log_p: (ops.exp(log_p + 0.5 * ops.square(z) + HALF_LOG_TWO_PI),)
)

nchisqr_log_density = _compiled(numerics.nchisqr_log_density, 5_000)
nt_log_density = _compiled(numerics.nt_log_density, 10_000)
hyper_log_normaliser = _compiled(numerics.hyper_log_normaliser, 5_000)

gamma_tail = _tail(numerics.gamma_tail, 500, lambda log_x, shape: shape * log_x - ops.exp(log_x) - ops.lgamma(shape))
beta_tail = _tail(
    numerics.beta_tail, 1_000, lambda t, a, b: -a * ops.softplus(-t) - b * ops.softplus(t) - log_beta(a, b)
)
t_tail = _tail(numerics.t_tail, 1_000, lambda z, k: t_log_density(ops.square(z), k))
nchisqr_tail = _tail(
    numerics.nchisqr_tail, 20_000, lambda log_x, *rest: log_x + nchisqr_log_density(ops.exp(log_x), *rest)
)
nt_tail = _tail(numerics.nt_tail, 30_000, nt_log_density)
poisson_tail = _tail(numerics.poisson_tail, 500)
binomial_tail = _tail(numerics.binomial_tail, 1_000)
negbin_tail = _tail(numerics.negbin_tail, 1_000)
betabin_tail = _tail(numerics.betabin_tail, 10_000)
hyper_tail = _tail(numerics.hyper_tail, 10_000)

gamma_inverse = _compiled(numerics.gamma_inverse, 2_000)
beta_inverse = _compiled(numerics.beta_inverse, 5_000)
nchisqr_inverse = _compiled(numerics.nchisqr_inverse, 1_000_000)
nt_inverse = _compiled(numerics.nt_inverse, 1_000_000)
poisson_inverse = _compiled(numerics.poisson_inverse, 3_000, jumps=True)
binomial_inverse = _compiled(numerics.binomial_inverse, 5_000, jumps=True)
negbin_inverse = _compiled(numerics.negbin_inverse, 5_000, jumps=True)
betabin_inverse = _compiled(numerics.betabin_inverse, 50_000, jumps=True)
hyper_inverse = _compiled(numerics.hyper_inverse, 50_000, jumps=True)
