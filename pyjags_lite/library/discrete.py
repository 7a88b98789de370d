"""The discrete scalar distributions.

A zero factor makes a product zero, so ``x * log(p)`` is already right at the point masses on the boundaries.
"""

from pyjags_lite.library import special
from pyjags_lite.library.continuous import dbeta
from pyjags_lite.library.law import Law, distribution
from pyjags_lite.library.special import log_rising
from pyjags_lite.library.tails import tails
from pyjags_lite.symbolic import INF, Expr
from pyjags_lite.symbolic.ops import equal, floor, lgamma, log, log1p, maximum, minimum, random, rint, where


def _log_choose(n: Expr, x: Expr) -> Expr:
    return lgamma(n + 1) - lgamma(x + 1) - lgamma(n - x + 1)


@distribution(discrete=True)
def dbern(p: Expr) -> Law:
    """Bernoulli: 1 with probability p, and otherwise 0."""
    return Law(
        valid=(p >= 0) & (p <= 1),
        log_density=lambda x: x * log(p) + (1 - x) * log1p(-p),
        draw=lambda: random("standard_uniform") < p,
        typical=p > 0.5,
        lower=0,
        upper=1,
        log_cdf=lambda x: (x < 1) * log1p(-p),
        log_sf=lambda x: where(x < 1, log(p), -INF),
        inverse_log_cdf=lambda log_p: log1p(-p) < log_p,
        inverse_log_sf=lambda log_p: log(p) > log_p,
    )


@distribution(discrete=True, counts=("n",), aliases=("dbinom",))
def dbin(p: Expr, n: Expr) -> Law:
    """Binomial: the successes in n trials of probability p."""
    return Law(
        valid=(p >= 0) & (p <= 1) & (n >= 0),
        log_density=lambda x: _log_choose(n, x) + x * log(p) + (n - x) * log1p(-p),
        draw=lambda: random("binomial", p, n),
        typical=rint(n * p),
        lower=0,
        upper=n,
        **tails(special.binomial_tail, special.binomial_inverse, p, n),
    )


@distribution(discrete=True)
def dpois(lambda_: Expr) -> Law:
    """Poisson with mean lambda."""
    return Law(
        valid=lambda_ >= 0,
        log_density=lambda x: x * log(lambda_) - lambda_ - lgamma(x + 1),
        draw=lambda: random("poisson", lambda_),
        typical=floor(lambda_),
        lower=0,
        **tails(special.poisson_tail, special.poisson_inverse, lambda_),
    )


@distribution(discrete=True, aliases=("dnbinom",))
def dnegbin(p: Expr, r: Expr) -> Law:
    """Negative binomial: the failures before success number r, in trials of probability p."""

    def log_density(x: Expr) -> Expr:
        log_rising_factorial = ((r > 0) | (x > 0)) * log_rising(r, x)  # not Inf - Inf at r = x = 0
        return log_rising_factorial - lgamma(x + 1) + r * log(p) + x * log1p(-p)

    return Law(
        valid=(p > 0) & (p <= 1) & (r >= 0),
        log_density=log_density,
        draw=lambda: random("poisson", random("standard_gamma", r) * (1 - p) / p),
        typical=floor(r * (1 - p) / p),
        lower=0,
        **tails(special.negbin_tail, special.negbin_inverse, p, r),
    )


@distribution(discrete=True, counts=("n",), aliases=("dbetabinom",))
def dbetabin(a: Expr, b: Expr, n: Expr) -> Law:
    """Beta-binomial: the successes in n trials that share a probability drawn from beta(a, b)."""
    return Law(
        valid=(a > 0) & (b > 0) & (n >= 0),
        log_density=lambda x: _log_choose(n, x) + log_rising(a, x) + log_rising(b, n - x) - log_rising(a + b, n),
        draw=lambda: random("binomial", dbeta(a, b).draw(), n),
        typical=rint(n * a / (a + b)),
        lower=0,
        upper=n,
        **tails(special.betabin_tail, special.betabin_inverse, a, b, n),
    )


@distribution(discrete=True, counts=("n1", "n2", "m1"))
def dhyper(n1: Expr, n2: Expr, m1: Expr, psi: Expr) -> Law:
    """Non-central hypergeometric: how many of m1 cases fall in the first of groups of n1 and n2, at odds ratio psi."""
    parameters = n1, n2, m1, log(psi)
    lower, upper = maximum(0, m1 - n2), minimum(n1, m1)

    def log_density(x: Expr) -> Expr:
        cells = lgamma(x + 1) + lgamma(n1 - x + 1) + lgamma(m1 - x + 1) + lgamma(n2 - m1 + x + 1)
        return x * log(psi) - cells - special.hyper_log_normaliser(*parameters)

    return Law(
        valid=(n1 >= 0) & (n2 >= 0) & (m1 >= 0) & (m1 <= n1 + n2) & (psi > 0),
        log_density=log_density,
        draw=lambda: special.hyper_inverse(-random("standard_exponential"), False, *parameters),
        typical=floor(0.5 * (lower + upper)),
        lower=lower,
        upper=upper,
        **tails(special.hyper_tail, special.hyper_inverse, *parameters),
    )


@distribution()  # not "discrete", which means counts: u and v may be fractional
def dpick(p: Expr, u: Expr, v: Expr) -> Law:
    """The value u with probability p, and otherwise v."""
    lower, upper = minimum(u, v), maximum(u, v)
    return Law(
        valid=(p > 0) & (p < 1) & (lower <= upper),
        log_density=lambda x: log(equal(x, u) * p + equal(x, v) * (1 - p)),
        draw=lambda: where(random("standard_uniform") < p, u, v),
        typical=where(p < 0.5, v, u),
        coin=(p, u, v),
        lower=lower,
        upper=upper,
    )
