"""Scalar distributions whose parameters are arrays."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pyjags_lite.library import algebra
from pyjags_lite.library.functions import need_same_length
from pyjags_lite.library.law import Law, distribution
from pyjags_lite.library.tensor import ShapeError, Tensor
from pyjags_lite.symbolic import Expr, ops
from pyjags_lite.symbolic.ops import exp, log, square, where


def weights_are_valid(weights: Tensor) -> Expr:
    return (weights.min() >= 0) & (ops.cancelling(weights.sum()) > 0)


@distribution(discrete=True, arrays=("weights",))
def dcat(weights: Tensor) -> Law:
    """Category k has probability weights[k] / sum(weights)."""
    total = ops.cancelling(weights.sum())

    def quantile(share: Expr) -> Expr:
        sums = algebra.running_sum(weights.flat())
        # A category of no weight is never chosen, even at the ends.
        threshold = weights.like(ops.maximum(share * sums[-1], 5e-324)).saved()
        return 1 + sums.map(ops.less, threshold).sum()

    def log_cdf(x: Expr) -> Expr:
        return log(algebra.running_sum(weights.flat()).at(x - 1) / total)

    return Law(
        valid=weights_are_valid(weights),
        log_density=lambda x: log(weights.at(x - 1)) - log(total),
        draw=lambda: quantile(ops.random("standard_uniform")),
        typical=1,
        lower=1,
        upper=weights.size,
        log_cdf=log_cdf,
        log_sf=lambda x: log(ops.maximum(-ops.expm1(log_cdf(x)), 0)),
        inverse_log_cdf=lambda log_p: quantile(exp(log_p)),
        inverse_log_sf=lambda log_p: quantile(-ops.expm1(log_p)),
    )


def _ordered(mu: Expr, cuts: Tensor, cdf: Callable[[Expr], Expr], quantile: Callable[[Expr], Expr]) -> Law:
    def log_density(x: Expr) -> Expr:
        first, last = x <= 1, x > cuts.size
        below, above = cuts.at(ops.maximum(x - 2, 0)) - mu, cuts.at(ops.minimum(x - 1, cuts.size - 1)) - mu
        # Work in the tail where both probabilities are small, by the symmetry of the distribution.
        flipped = last | (~first & (below + above > 0))
        outer, inner = log(cdf(where(flipped, -below, above))), log(cdf(where(flipped, -above, below)))
        return outer + where(first | last, 0, log(-ops.expm1(inner - outer)))

    def draw() -> Expr:
        latent = cuts.like(mu + quantile(ops.random("standard_uniform"))).saved()
        return 1 + cuts.map(ops.less, latent).sum()

    return Law(algebra.rises(cuts), log_density, draw, typical=1, lower=1, upper=cuts.size + 1)


@distribution("dordered.logit", discrete=True, arrays=("cuts",))
def dordered_logit(mu: Expr, cuts: Tensor) -> Law:
    """P(Y <= j) is ilogit(cuts[j] - mu)."""
    return _ordered(mu, cuts, ops.ilogit, lambda u: log(u) - ops.log1p(-u))


@distribution("dordered.probit", discrete=True, arrays=("cuts",))
def dordered_probit(mu: Expr, cuts: Tensor) -> Law:
    """P(Y <= j) is phi(cuts[j] - mu)."""
    return _ordered(mu, cuts, ops.ndtr, ops.ndtri)


@distribution(arrays=("mu", "tau", "weights"), located=True)
def dnormmix(mu: Tensor, tau: Tensor, weights: Tensor) -> Law:
    """A mixture of normals with these means, precisions and relative weights."""
    mu, tau, weights = need_same_length(mu, tau, weights)

    def log_density(x: Expr) -> Expr:
        parts = mu.map(lambda m, t, w, y: log(w) + 0.5 * (log(t) - t * square(y - m)), tau, weights, x).saved()
        top = ops.steady(parts.reduce(ops.maximum))
        return (
            top + log(parts.map(lambda part, most: exp(part - most), top).sum() / weights.sum()) - ops.HALF_LOG_TWO_PI
        )

    def draw() -> Expr:
        component = mu.like(dcat(weights).draw() - 1).saved().expr
        return mu.at(component) + ops.random("standard_normal") / ops.sqrt(tau.at(component))

    return Law((tau.min() > 0) & (weights.min() > 0), log_density, draw, typical=mu[0])


@distribution(discrete=True, counts=("state",), arrays=("rates",))
def dmstate(state: Expr, time: Expr, rates: Tensor) -> Law:
    """Where a continuous-time Markov chain is after some time: that state's row of mexp(time * rates)."""
    if (n := algebra.order_of(rates)) < 2:
        raise ShapeError("a matrix of rates between two or more states, but has a scalar")
    moves = algebra.exponential(rates.map(ops.mul, time))
    columns = [rates.like(moves.at(state - 1 + n * column)) for column in range(n)]
    law = dcat(algebra.join(columns).map(lambda p: ops.maximum(p, 0)))
    valid = (time >= 0) & (rates.select(rates.positions()[~np.eye(n, dtype=bool)]).min() >= 0)
    for row in rates.positions():
        valid &= abs(rates.select(row).sum()) < 1e-6
    return replace(law, valid=valid & law.valid)
