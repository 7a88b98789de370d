"""The expected value of a response, given its parameters."""

from collections.abc import Callable
from typing import Any

from pyjags_lite.errors import JagsError
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.library import algebra, tails
from pyjags_lite.symbolic import INF, Expr, as_expr, ops, total
from pyjags_lite.symbolic.ops import exp, lgamma, log, where

_MOST_SUMMED = 200
_CENTRED = ("dnorm", "dt", "ddexp", "dlogis", "dmnorm", "dmnorm.vcov", "dmt")
_MEANS: dict[str, Callable[..., Expr]] = {
    "dbern": lambda p: p,
    "dbin": lambda p, n: n * p,
    "dpois": lambda rate: rate,
    "dnegbin": lambda p, r: r * (1 - p) / p,
    "dbetabin": lambda a, b, n: n * a / (a + b),
    "dpick": lambda p, u, v: p * u + (1 - p) * v,
    "dlnorm": lambda mu, tau: exp(mu + 0.5 / tau),
    "dunif": lambda a, b: (a + b) / 2,
    "dbeta": lambda a, b: a / (a + b),
    "dgamma": lambda r, rate: r / rate,
    "dgen.gamma": lambda r, rate, b: exp(lgamma(r + 1 / b) - lgamma(r)) / rate,
    "dchisqr": lambda k: k,
    "dnchisqr": lambda k, delta: k + delta,
    "dexp": lambda rate: 1 / rate,
    "dweib": lambda v, rate: exp(lgamma(1 + 1 / v) - log(rate) / v),
    "dpar": lambda alpha, c: where(alpha > 1, alpha * c / (alpha - 1), INF),
    "df": lambda n, m: where(m > 2, m / (m - 2), INF),
    "dnormmix": lambda mu, tau, weights: mu.map(ops.mul, weights).sum() / weights.sum(),
    "dmulti": lambda weights, size: weights.map(ops.mul, size / weights.sum()).expr,
    "ddirch": lambda alpha: alpha.map(ops.div, alpha.sum()).expr,
    "dwish": lambda rate, df: algebra.inverse(rate).map(ops.mul, df).expr,
}


def no_mean(name: str, law: str) -> JagsError:
    problem = f"there is no formula here for the expected value of {name}, which has {law}"
    return JagsError(problem, cure="Use predict() without expected=True, and average its draws.")


def expected_value(nodes: Nodes) -> Expr:
    """A row for each of the nodes' slots. A t distribution gives its centre, even if its tails are too heavy."""
    entry, law, (lower, upper) = nodes.distribution, nodes.law(), nodes.truncation
    named = zip(entry.parameters, nodes.parameters, strict=True)
    parameters: list[Any] = [tensor if name in entry.arrays else tensor.expr for name, tensor in named]
    if not nodes.truncation.ends and entry.name in _CENTRED:
        return nodes.parameters[0].expr
    if not nodes.truncation.ends and entry.name in _MEANS:
        return _MEANS[entry.name](*parameters)
    if not entry.multivariate:
        log_mass = tails.log_mass(entry, law, lower, upper)
        if entry.name == "dnorm":
            heights = [0 if end is None else exp(law.log_density(end) - log_mass) for end in (lower, upper)]
            return parameters[0] + (heights[0] - heights[1]) / parameters[1]
        if entry.name == "dpois":  # x P(x) = rate P(x - 1)
            shifted = [None if end is None else end - 1 for end in (lower, upper)]
            return parameters[0] * exp(tails.log_mass(entry, law, *shifted) - log_mass)
        if entry.discrete and (most := as_expr(law.upper).facts.high) <= _MOST_SUMMED:
            values = [as_expr(float(x)) for x in range(1, int(most) + 1)]
            logs = [entry.log_density(x, law) + ops.wall(nodes.truncation.holds(x)) - log_mass for x in values]
            return total(x * where(log_p > -INF, exp(log_p), 0) for x, log_p in zip(values, logs, strict=True))
    raise no_mean(nodes.variable.name, f"a truncated {entry.name}" if nodes.truncation.ends else entry.name)
