"""What follows from a law's tails: its CDF and quantile functions, and its truncation to an interval."""

from collections.abc import Callable
from typing import TypedDict

from pyjags_lite.library.law import Distribution, Formula, Law
from pyjags_lite.library.special import LOG_TWO, log1mexp
from pyjags_lite.library.tensor import ShapeError
from pyjags_lite.symbolic import INF, Expr, as_expr, ops
from pyjags_lite.symbolic.ops import NAN, where

SidedFormula = Callable[..., Expr]  # (argument, whether the upper tail is meant, *parameters)
_ROUNDING = 2e-14  # slack in a log probability, so that the quantile of a count's own CDF is that count


class Tails(TypedDict):
    log_cdf: Formula
    log_sf: Formula
    inverse_log_cdf: Formula
    inverse_log_sf: Formula


def tails(tail: SidedFormula, inverse: SidedFormula, *parameters: Expr) -> Tails:
    """A ``Law``'s four tail functions, from two that are told which side is meant."""
    return Tails(
        log_cdf=lambda x: tail(x, False, *parameters),
        log_sf=lambda x: tail(x, True, *parameters),
        inverse_log_cdf=lambda log_p: inverse(log_p, False, *parameters),
        inverse_log_sf=lambda log_p: inverse(log_p, True, *parameters),
    )


def cdf(dist: Distribution, law: Law, x: Expr) -> Expr:
    """P(X <= x) for any x; NaN at invalid parameters."""
    return where(law.valid, ops.exp(_log_tail(dist, law, _highest(dist, x), upper=False)), NAN)


def quantile(dist: Distribution, law: Law, u: Expr) -> Expr:
    """The least x with P(X <= x) >= u; NaN at invalid parameters and for u outside [0, 1]."""
    log_u = ops.log(u)
    if dist.discrete:
        log_u = where(u < 1, log_u * (1 + _ROUNDING) - _ROUNDING, 0)
    x = _clip(_inverse(dist, law, log_u, upper=False), as_expr(law.lower), as_expr(law.upper))
    return where((u >= 0) & (u <= 1) & law.valid, where(u > 0, x, law.lower), NAN)


def log_mass(dist: Distribution, law: Law, lower: Expr | None, upper: Expr | None) -> Expr:
    """log P(lower <= X <= upper), where a bound of None is no bound. An empty interval gives -Inf."""
    if lower is None:
        return as_expr(0) if upper is None else _log_tail(dist, law, _highest(dist, upper), upper=False)
    if upper is None:
        return _log_tail(dist, law, _before(dist, lower), upper=True)
    _, outer, inner = _enclosing_tails(dist, law, lower, upper)
    return where(outer <= inner, -INF, outer + log1mexp(inner - outer))


def draw_between(dist: Distribution, law: Law, lower: Expr | None, upper: Expr | None) -> Expr:
    """A draw from the law truncated to [lower, upper], by inversion; NaN if no possible value lies there."""
    if lower is None and upper is None:
        return law.draw()
    if lower is None or upper is None:
        log_p = log_mass(dist, law, lower, upper) - ops.random("standard_exponential")
        x = _inverse(dist, law, log_p, upper=upper is None)
    else:
        from_above, outer, inner = _enclosing_tails(dist, law, lower, upper)
        log_p = outer + ops.log1p(ops.random("standard_uniform") * ops.expm1(inner - outer))
        # Compiled code evaluates both branches, so the idle one is asked a question that takes no search.
        above = _inverse(dist, law, where(from_above, log_p, -INF), upper=True)
        x = where(from_above, above, _inverse(dist, law, where(from_above, -INF, log_p), upper=False))
    least = as_expr(law.lower) if lower is None else ops.maximum(_lowest(dist, lower), law.lower)
    most = as_expr(law.upper) if upper is None else ops.minimum(_highest(dist, upper), law.upper)
    x = _clip(x, least, most)
    if dist.discrete:
        return where(log_mass(dist, law, lower, upper) > -INF, x, NAN)
    return where(least < most, x, where(ops.equal(least, most), least, NAN))


def _lowest(dist: Distribution, bound: Expr) -> Expr:
    return -ops.floor(-bound) if dist.discrete else bound


def _highest(dist: Distribution, bound: Expr) -> Expr:
    return ops.floor(bound) if dist.discrete else bound


def _before(dist: Distribution, bound: Expr) -> Expr:
    """The x for which X > x has the probability of X >= bound."""
    return _lowest(dist, bound) - 1 if dist.discrete else bound


def _clip(x: Expr, least: Expr, most: Expr) -> Expr:
    x = x if least.value == -INF else ops.maximum(x, least)
    return x if most.value == INF else ops.minimum(x, most)


def _stated(dist: Distribution, formula: Formula | None) -> Formula:
    if formula is None:
        raise ShapeError(f"the tails of {dist.name}, which its definition does not state")
    return formula


def _inverse(dist: Distribution, law: Law, log_p: Expr, upper: bool) -> Expr:
    return _stated(dist, law.inverse_log_sf if upper else law.inverse_log_cdf)(log_p)


def _log_tail(dist: Distribution, law: Law, x: Expr, upper: bool) -> Expr:
    """log P(X > x) or log P(X <= x), for x inside the support or outside it."""
    first, last = as_expr(law.lower), as_expr(law.upper)
    tail = _stated(dist, law.log_sf if upper else law.log_cdf)(x)
    if not (first.value == -INF and x.facts.finite):
        tail = where(x < first if dist.discrete else x <= first, 0 if upper else -INF, tail)
    if not (last.value == INF and x.facts.finite):
        tail = where(x >= last, -INF if upper else 0, tail)
    return tail


def _enclosing_tails(dist: Distribution, law: Law, lower: Expr, upper: Expr) -> tuple[Expr, Expr, Expr]:
    """Whether upper tails measure the interval best; then, on that side, the log tails with it and without it."""
    start, end = _before(dist, lower), _highest(dist, upper)
    below = _log_tail(dist, law, start, upper=False)
    from_above = below > -LOG_TWO
    outer = where(from_above, _log_tail(dist, law, start, upper=True), _log_tail(dist, law, end, upper=False))
    return from_above, outer, where(from_above, _log_tail(dist, law, end, upper=True), below)
