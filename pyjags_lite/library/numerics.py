"""Numerical methods for the scalar distributions: log tail probabilities and their inverses.

A tail takes ``(x, upper, *parameters)`` and gives log P(X > x) if ``upper`` is 1 and log P(X <= x) if it is 0.
Its inverse takes that logarithm in the place of x. Both keep their relative accuracy where the probability would
underflow and where it is nearly 1. Every loop is bounded, and gives NaN if it runs out.
"""

import math

import numpy as np
from numba.extending import register_jitable

from pyjags_lite.library.borrowing import Function, from_scipy
from pyjags_lite.symbolic import INF, ops
from pyjags_lite.symbolic.ops import HALF_LOG_TWO_PI, NAN

LOG_TWO = math.log(2)
_LOG_UNDERFLOW = -600.0  # beyond this SciPy's probabilities near the denormals, and we work in logarithms
_FRACTION_DEPTH = 30  # continued fractions are used only that far out, where they settle within a dozen terms
_NEGLIGIBLE = 40.0  # how far below the largest log term a sum may stop
_MOST_TERMS = 1_000_000
_MOST_DOUBLINGS = 1100  # enough to cross the range of doubles

# Unlike a compiled dispatcher, such a function can be an argument in code that is cached on disk.
_inner = register_jitable(error_model="numpy")

_log_ndtr = from_scipy(ops.log_ndtr, 1)
_betaln = from_scipy(ops.special("betaln"), 2)
_gammainc, _gammaincc, _gammaincinv, _gammainccinv = (
    from_scipy(ops.special(name), 2) for name in ("gammainc", "gammaincc", "gammaincinv", "gammainccinv")
)
_betainc, _betaincc, _betaincinv, _betainccinv = (
    from_scipy(ops.special(name), 3) for name in ("betainc", "betaincc", "betaincinv", "betainccinv")
)


# General methods


@_inner
def _log1mexp(a: float) -> float:
    return math.log(-math.expm1(a)) if a > -LOG_TWO else math.log1p(-math.exp(a))


@_inner
def _softplus(a: float) -> float:
    return max(a, 0.0) + math.log1p(math.exp(-abs(a)))


@_inner
def _by_smaller_side(tail: Function, x: float, upper: float, parameters: tuple[float, ...]) -> float:
    """A tail, taken from the opposite one when it is too near 1 for its own logarithm to be accurate."""
    direct = tail(x, upper, *parameters)
    return _log1mexp(tail(x, 1 - upper, *parameters)) if direct > -0.01 else direct


@_inner
def _log_sum(
    log_term: Function, start: float, first: float, last: float, depth: float, parameters: tuple[float, ...]
) -> float:
    """Sum from ``first`` to ``last``, outwards from ``start``, until the log terms are ``depth`` below their peak."""
    if first > last:
        return -INF
    start = min(max(np.floor(start), first), last)
    top, scaled = log_term(start, *parameters), 1.0
    if not math.isfinite(top):
        return top
    for direction in (-1.0, 1.0):
        for distance in range(1, _MOST_TERMS + 1):
            index = start + direction * distance
            term = log_term(index, *parameters) if first <= index <= last else -INF
            if term <= top - depth:
                break
            if math.isnan(term) or distance == _MOST_TERMS:
                return NAN
            if term > top:
                top, scaled = term, scaled * math.exp(top - term)
            scaled += math.exp(term - top)
    return top + math.log(scaled)


@_inner
def _search(
    tail: Function,
    log_p: float,
    upper: float,
    start: float,
    first: float,
    last: float,
    whole: bool,
    parameters: tuple[float, ...],
) -> float:
    """The least x from ``first`` to ``last`` whose tail has reached ``log_p``: by doubling steps, then bisection."""
    if not log_p <= 0 or math.isnan(start):
        return NAN
    if log_p == 0 or log_p == -INF:
        return first if (log_p == 0) == (upper == 1) else last
    short, enough = first - 1, last
    x, step = min(max(np.floor(start), first), last), 1.0
    for _ in range(2 * _MOST_DOUBLINGS):
        value = tail(x, upper, *parameters)
        if math.isnan(value):
            return NAN
        if value <= log_p if upper else value >= log_p:
            enough, x = x, x - step
        else:
            short, x = x, x + step
        step *= 2
        if not short < x < enough:
            x = 0.5 * short + 0.5 * enough
            x = np.floor(x) if whole else x
        if not short < x < enough or enough - short < 1e-17:
            return enough
    return NAN


# The gamma law, as a function of log x: at small shapes x itself underflows.


@_inner
def _gamma_side(log_x: float, upper: float, shape: float) -> float:
    x = math.exp(log_x)
    if x == INF:
        return -INF if upper else 0.0
    if log_x < _LOG_UNDERFLOW:
        lower = shape * log_x - math.lgamma(shape + 1)
        return _log1mexp(lower) if upper else lower
    direct = math.log(_gammaincc(shape, x, 0) if upper else _gammainc(shape, x, 0))
    if not direct < _LOG_UNDERFLOW:
        return direct
    rest = 0.0
    for n in range(_FRACTION_DEPTH, 0, -1):
        if upper:
            rest = n * (shape - n) / (x - shape + 2 * n + 1 + rest)
        else:
            rest = -(shape + n - 1) * x / (shape + 2 * n - 1 + n * x / (shape + 2 * n + rest))
    return shape * log_x - x - math.lgamma(shape) - math.log(rest + (x - shape + 1 if upper else shape))


@_inner
def gamma_tail(log_x: float, upper: float, shape: float) -> float:
    return _by_smaller_side(_gamma_side, log_x, upper, (shape,))


def gamma_inverse(log_p: float, upper: float, shape: float) -> float:
    if log_p > -LOG_TWO:
        log_p, upper = _log1mexp(log_p), 1 - upper
    if log_p > _LOG_UNDERFLOW:
        p = math.exp(log_p)
        log_x = math.log(_gammainccinv(shape, p, 0) if upper else _gammaincinv(shape, p, 0))
        if log_x > _LOG_UNDERFLOW:
            return log_x
    return _search(gamma_tail, log_p, upper, math.log(shape), -INF, INF, False, (shape,))


# The beta law, as a function of logit x, which holds both x and 1 - x in full.


@_inner
def _beta_side(logit: float, upper: float, a: float, b: float) -> float:
    if logit > 0:
        logit, upper, a, b = -logit, 1 - upper, b, a
    log_x, log_rest = -_softplus(-logit), -_softplus(logit)
    if logit < _LOG_UNDERFLOW:
        lower = a * log_x - math.log(a) - _betaln(a, b, 0)
        return _log1mexp(lower) if upper else lower
    x = 1 / (1 + math.exp(-logit))
    direct = math.log(_betaincc(a, b, x, 0) if upper else _betainc(a, b, x, 0))
    if not direct < _LOG_UNDERFLOW:
        return direct
    front = a * log_x + b * log_rest - _betaln(a, b, 0)
    if upper:
        x, a, b = 1 - x, b, a
    fraction = 1.0
    for n in range(_FRACTION_DEPTH, 0, -1):
        fraction = 1 + n * (b - n) * x / ((a + 2 * n - 1) * (a + 2 * n) * fraction)
        fraction = 1 - (a + n - 1) * (a + b + n - 1) * x / ((a + 2 * n - 2) * (a + 2 * n - 1) * fraction)
    return front - math.log(a * fraction)


@_inner
def beta_tail(logit: float, upper: float, a: float, b: float) -> float:
    return _by_smaller_side(_beta_side, logit, upper, (a, b))


def beta_inverse(log_p: float, upper: float, a: float, b: float) -> float:
    if log_p > -LOG_TWO:
        log_p, upper = _log1mexp(log_p), 1 - upper
    if log_p > -50:  # further out SciPy's root finder can fail to converge
        p = math.exp(log_p)
        x = _betainccinv(a, b, p, 0) if upper else _betaincinv(a, b, p, 0)
        rest = 1 - x
        if x > 0.99:
            rest = _betaincinv(b, a, p, 0) if upper else _betainccinv(b, a, p, 0)
        logit = math.log(x) - math.log(rest)
        if abs(logit) < -_LOG_UNDERFLOW:
            return logit
    return _search(beta_tail, log_p, upper, math.log(a / b), -INF, INF, False, (a, b))


def t_tail(z: float, upper: float, k: float) -> float:
    beyond = beta_tail(math.log(k) - 2 * math.log(abs(z)), 0.0, k / 2, 0.5) - LOG_TWO
    return beyond if (z > 0) == (upper == 1) else _log1mexp(beyond)


# The non-central chi-square law, as a function of log x: a Poisson mixture of central ones.


@_inner
def _log_poisson(count: float, mean: float) -> float:
    return (count * math.log(mean) if count else 0.0) - mean - math.lgamma(count + 1)


@_inner
def _likeliest_component(x: float, k: float, delta: float) -> float:
    return (math.hypot(k / 2, math.sqrt(delta) * math.sqrt(x)) - k / 2) / 2


@_inner
def _nchisqr_density_term(count: float, x: float, k: float, delta: float) -> float:
    return _log_poisson(count, delta / 2) + _log_poisson(k / 2 + count - 1, x / 2) - LOG_TWO


def nchisqr_log_density(x: float, k: float, delta: float) -> float:
    if x < 0 or x == INF:
        return -INF
    return _log_sum(_nchisqr_density_term, _likeliest_component(x, k, delta), 0.0, INF, _NEGLIGIBLE, (x, k, delta))


@_inner
def _nchisqr_tail_term(count: float, log_x: float, upper: float, k: float, delta: float) -> float:
    return _log_poisson(count, delta / 2) + _gamma_side(log_x - LOG_TWO, upper, k / 2 + count)


@_inner
def _nchisqr_side(log_x: float, upper: float, k: float, delta: float) -> float:
    x = math.exp(log_x)
    if x == INF:
        return -INF if upper else 0.0
    peak = _likeliest_component(x, k, delta)
    start = max(peak, delta / 2) if upper else min(peak, delta / 2)
    return _log_sum(_nchisqr_tail_term, start, 0.0, INF, _NEGLIGIBLE, (log_x, upper, k, delta))


@_inner
def nchisqr_tail(log_x: float, upper: float, k: float, delta: float) -> float:
    return _by_smaller_side(_nchisqr_side, log_x, upper, (k, delta))


def nchisqr_inverse(log_p: float, upper: float, k: float, delta: float) -> float:
    return _search(nchisqr_tail, log_p, upper, math.log(k + delta), -INF, INF, False, (k, delta))


# The non-central t law of (normal + delta) / s, by the trapezium rule over log s. Its terms are all positive, so
# unlike the usual series it is accurate in both tails.

_DENSITY = -1.0  # in the place of ``upper``


@_inner
def _nt_term(index: float, step: float, z: float, upper: float, k: float, delta: float) -> float:
    log_s = index * step
    normal = z * math.exp(log_s) - delta
    weight = k * (log_s - math.expm1(2 * log_s) / 2)
    if upper == _DENSITY:
        return weight + log_s - normal * normal / 2 - HALF_LOG_TWO_PI
    return weight + _log_ndtr(-normal if upper else normal, 0)


@_inner
def _nt_integral(z: float, upper: float, k: float, delta: float) -> float:
    if math.isinf(z):
        return 0.0 if upper == (z < 0) else -INF
    step = 0.3 / math.sqrt(2 * k + delta * delta + 6)
    spread = math.hypot(z, math.sqrt(k))
    pull = z / spread * delta / 2
    peak = math.log((pull + math.sqrt(pull * pull + k + 1)) / spread)
    area = _log_sum(_nt_term, peak / step, -INF, INF, _NEGLIGIBLE, (step, z, upper, k, delta))
    return area + math.log(2 * step) + k / 2 * (math.log(k / 2) - 1) - math.lgamma(k / 2)


def nt_log_density(z: float, k: float, delta: float) -> float:
    return _nt_integral(z, _DENSITY, k, delta)


@_inner
def nt_tail(z: float, upper: float, k: float, delta: float) -> float:
    return _by_smaller_side(_nt_integral, z, upper, (k, delta))


def nt_inverse(log_p: float, upper: float, k: float, delta: float) -> float:
    return _search(nt_tail, log_p, upper, delta, -INF, INF, False, (k, delta))


# Counts whose tails are gamma or beta tails.


@_inner
def poisson_tail(x: float, upper: float, mean: float) -> float:
    return gamma_tail(math.log(mean), 1 - upper, x + 1)


def poisson_inverse(log_p: float, upper: float, mean: float) -> float:
    return _search(poisson_tail, log_p, upper, mean, 0.0, INF if mean else 0.0, True, (mean,))


@_inner
def binomial_tail(x: float, upper: float, p: float, n: float) -> float:
    if x >= n:
        return -INF if upper else 0.0
    return beta_tail(math.log(p) - math.log1p(-p), 1 - upper, x + 1, n - x)


def binomial_inverse(log_p: float, upper: float, p: float, n: float) -> float:
    return _search(binomial_tail, log_p, upper, n * p, 0.0, n if p else 0.0, True, (p, n))


@_inner
def negbin_tail(x: float, upper: float, p: float, r: float) -> float:
    if r == 0:
        return -INF if upper else 0.0
    return beta_tail(math.log(p) - math.log1p(-p), upper, r, x + 1)


def negbin_inverse(log_p: float, upper: float, p: float, r: float) -> float:
    mean = r * (1 - p) / p
    return _search(negbin_tail, log_p, upper, mean, 0.0, INF if mean else 0.0, True, (p, r))


# Counts whose tails are summed.


@_inner
def _betabin_term(x: float, a: float, b: float, n: float) -> float:
    return _betaln(x + a, n - x + b, 0) - _betaln(x + 1, n - x + 1, 0)


@_inner
def _betabin_side(x: float, upper: float, a: float, b: float, n: float) -> float:
    first, last = (x + 1, n) if upper else (0.0, x)
    depth = INF if max(a, b) < 1 else _NEGLIGIBLE  # a U-shaped law rises again
    area = _log_sum(_betabin_term, n * a / (a + b), first, last, depth, (a, b, n))
    return area - _betaln(a, b, 0) - math.log1p(n)


@_inner
def betabin_tail(x: float, upper: float, a: float, b: float, n: float) -> float:
    return _by_smaller_side(_betabin_side, x, upper, (a, b, n))


def betabin_inverse(log_p: float, upper: float, a: float, b: float, n: float) -> float:
    return _search(betabin_tail, log_p, upper, n * a / (a + b), 0.0, n, True, (a, b, n))


@_inner
def _hyper_term(x: float, n1: float, n2: float, m1: float, log_psi: float) -> float:
    cells = math.lgamma(x + 1) + math.lgamma(n1 - x + 1) + math.lgamma(m1 - x + 1) + math.lgamma(n2 - m1 + x + 1)
    return x * log_psi - cells


@_inner
def _hyper_sum(first: float, last: float, n1: float, n2: float, m1: float, log_psi: float) -> float:
    first, last = max(first, 0.0, m1 - n2), min(last, n1, m1)
    return _log_sum(_hyper_term, n1 * m1 / max(n1 + n2, 1.0), first, last, _NEGLIGIBLE, (n1, n2, m1, log_psi))


def hyper_log_normaliser(n1: float, n2: float, m1: float, log_psi: float) -> float:
    return _hyper_sum(0.0, INF, n1, n2, m1, log_psi)


@_inner
def hyper_tail(x: float, upper: float, n1: float, n2: float, m1: float, log_psi: float) -> float:
    log_odds = _hyper_sum(0.0, x, n1, n2, m1, log_psi) - _hyper_sum(x + 1, INF, n1, n2, m1, log_psi)
    return -_softplus(log_odds if upper else -log_odds)


def hyper_inverse(log_p: float, upper: float, n1: float, n2: float, m1: float, log_psi: float) -> float:
    first, last = max(0.0, m1 - n2), min(n1, m1)
    return _search(hyper_tail, log_p, upper, (first + last) / 2, first, last, True, (n1, n2, m1, log_psi))
