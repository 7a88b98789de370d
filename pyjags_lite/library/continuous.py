"""The continuous scalar distributions.

Log densities are plain sums of products, because simplification and conjugacy detection read their terms.
"""

from pyjags_lite.library import special
from pyjags_lite.library.law import Formula, Law, distribution
from pyjags_lite.library.special import LOG_TWO, log1mexp, log_beta, log_rising
from pyjags_lite.library.tails import SidedFormula, Tails, tails
from pyjags_lite.symbolic import Expr, as_expr
from pyjags_lite.symbolic.bounds import ALMOST_ONE, TINY
from pyjags_lite.symbolic.ops import (
    HALF_LOG_TWO_PI,
    NAN,
    exp,
    ilogit,
    lgamma,
    log,
    log1p,
    log_ndtr,
    maximum,
    minimum,
    random,
    softplus,
    sqrt,
    square,
    wall,
    where,
)

_LARGEST_NONCENTRALITY = 37.62  # JAGS's limit for dnt


def _logit(p: Expr) -> Expr:
    return log(p) - log1p(-p)


def _positive(draw: Expr) -> Expr:
    """Keep a draw from underflowing to 0, where its density is infinite and it is no valid precision."""
    return maximum(draw, TINY)


def _log_gamma_draw(shape: Expr) -> Expr:
    """The log of a standard gamma draw, which at shape 0.001 would itself underflow half the time."""
    return log(random("standard_gamma", shape + 1)) - random("standard_exponential") / shape


def _t_draw(normal: Expr, k: Expr) -> Expr:
    return normal * sqrt(0.5 * k) * exp(-0.5 * _log_gamma_draw(0.5 * k))


def _mapped(tail: SidedFormula, inverse: SidedFormula, forward: Formula, back: Formula, *parameters: Expr) -> Tails:
    """The tails of X, given those of the rising function ``forward(X)``."""
    return tails(
        lambda x, upper: tail(forward(x), upper, *parameters),
        lambda log_p, upper: back(inverse(log_p, upper, *parameters)),
    )


def _symmetric(log_cdf: Formula, inverse: Formula, forward: Formula, back: Formula) -> Tails:
    """The tails of X, given the lower tail of ``forward(X)``, whose law is symmetric about 0."""
    return _mapped(
        lambda z, upper: log_cdf(-z if upper else z),
        lambda log_p, upper: -inverse(log_p) if upper else inverse(log_p),
        forward,
        back,
    )


def _centred(log_cdf: Formula, inverse: Formula, mu: Expr, rate: Expr) -> Tails:
    return _symmetric(log_cdf, inverse, lambda x: (x - mu) * rate, lambda z: mu + z / rate)


def _by_hazard(cumulative_hazard: Formula, inverse: Formula) -> Tails:
    return _mapped(
        lambda hazard, upper: -hazard if upper else log1mexp(-hazard),
        lambda log_p, upper: -log_p if upper else -log1mexp(log_p),
        cumulative_hazard,
        inverse,
    )


def _from_lower_half(inverse: Formula) -> Formula:
    """The inverse log CDF of a symmetric law, from one that holds up to the median."""

    def whole(log_p: Expr) -> Expr:
        below = log_p < -LOG_TWO
        return where(below, 1, -1) * inverse(where(below, log_p, log1mexp(log_p)))

    return whole


def _normal_log_density(x: Expr, mu: Expr, tau: Expr) -> Expr:
    return 0.5 * log(tau) - HALF_LOG_TWO_PI - 0.5 * tau * square(x - mu)


@distribution(located=True, shifts=True, bell=lambda mu, tau: (mu, tau))
def dnorm(mu: Expr, tau: Expr) -> Law:
    """Normal with mean mu and precision tau, which is 1 / variance."""
    return Law(
        valid=tau > 0,
        log_density=lambda x: _normal_log_density(x, mu, tau),
        draw=lambda: mu + random("standard_normal") / sqrt(tau),
        typical=mu,
        **_centred(log_ndtr, special.normal_inverse, mu, sqrt(tau)),
    )


@distribution(located=True, shifts=True, bell=lambda mu, tau: (mu, tau))
def dlnorm(mu: Expr, tau: Expr) -> Law:
    """Log-normal: log(x) is normal with mean mu and precision tau."""
    return Law(
        valid=tau > 0,
        log_density=lambda x: _normal_log_density(log(x), mu, tau) - (x > 0) * log(x),  # not Inf - Inf at 0
        draw=lambda: _positive(exp(dnorm(mu, tau).draw())),
        typical=exp(mu),
        lower=0,
        **_symmetric(
            log_ndtr, special.normal_inverse, lambda x: (log(x) - mu) * sqrt(tau), lambda z: exp(mu + z / sqrt(tau))
        ),
    )


@distribution(located=True, shifts=True, bell=lambda mu, tau, k: (mu, tau))
def dt(mu: Expr, tau: Expr, k: Expr) -> Law:
    """Student's t with centre mu, scale 1 / sqrt(tau) and k degrees of freedom."""

    def log_cdf(z: Expr) -> Expr:
        return as_expr(-LOG_TWO) if z.value == 0 else special.t_tail(z, False, k)  # a half-t prior costs nothing

    def inverse(log_p: Expr) -> Expr:
        return -sqrt(k) * exp(-0.5 * special.beta_inverse(minimum(log_p + LOG_TWO, 0), False, 0.5 * k, 0.5))

    return Law(
        valid=(tau > 0) & (k > 0),
        log_density=lambda x: 0.5 * log(tau) + special.t_log_density(tau * square(x - mu), k),
        draw=lambda: mu + _t_draw(random("standard_normal"), k) / sqrt(tau),
        typical=mu,
        **_centred(log_cdf, _from_lower_half(inverse), mu, sqrt(tau)),
    )


@distribution()
def dnt(mu: Expr, tau: Expr, k: Expr) -> Law:
    """Non-central t: a normal with mean mu and precision tau, divided by sqrt(chi-square(k) / k)."""
    rate = sqrt(tau)
    delta = mu * rate
    return Law(
        valid=(tau > 0) & (k > 0) & (abs(delta) <= _LARGEST_NONCENTRALITY),
        log_density=lambda x: 0.5 * log(tau) + special.nt_log_density(x * rate, k, delta),
        draw=lambda: _t_draw(dnorm(mu, tau).draw(), k),
        typical=mu,
        **_mapped(special.nt_tail, special.nt_inverse, lambda x: x * rate, lambda z: z / rate, k, delta),
    )


@distribution(located=True, shifts=True, bell=lambda mu, tau: (mu, 0.5 * square(tau)))
def ddexp(mu: Expr, tau: Expr) -> Law:
    """Double exponential (Laplace) with centre mu and scale 1 / tau."""
    return Law(
        valid=tau > 0,
        log_density=lambda x: log(tau) - LOG_TWO - tau * abs(x - mu),
        draw=lambda: mu + (random("standard_exponential") - random("standard_exponential")) / tau,
        typical=mu,
        **_centred(
            lambda z: where(z < 0, z - LOG_TWO, log1p(-0.5 * exp(-abs(z)))),
            _from_lower_half(lambda log_p: log_p + LOG_TWO),
            mu,
            tau,
        ),
    )


@distribution(located=True, shifts=True, bell=lambda mu, tau: (mu, 0.33 * square(tau)))
def dlogis(mu: Expr, tau: Expr) -> Law:
    """Logistic with centre mu and scale 1 / tau."""
    return Law(
        valid=tau > 0,
        log_density=lambda x: log(tau) + tau * (x - mu) - 2 * softplus(tau * (x - mu)),
        draw=lambda: mu + _logit(random("standard_uniform")) / tau,
        typical=mu,
        **_centred(lambda z: -softplus(-z), lambda log_p: log_p - log1mexp(log_p), mu, tau),
    )


@distribution()
def dunif(a: Expr, b: Expr) -> Law:
    """Uniform from a to b."""
    width = b - a
    return Law(
        valid=a < b,
        log_density=lambda x: -log(width),
        draw=lambda: a + width * random("standard_uniform"),
        typical=0.5 * (a + b),
        lower=a,
        upper=b,
        **tails(
            lambda x, upper: log(b - x if upper else x - a) - log(width),
            lambda log_p, upper: b - width * exp(log_p) if upper else a + width * exp(log_p),
        ),
    )


@distribution(proper=False)
def dflat() -> Law:
    """WinBUGS's improper flat prior on the real line, which cannot be drawn from."""
    return Law(valid=1, log_density=lambda x: as_expr(0), draw=lambda: as_expr(NAN), typical=0)


@distribution(bell=lambda a, b: (log(a) - log(b), 1 / ((1 + a) / square(a) + (1 + b) / square(b))))
def dbeta(a: Expr, b: Expr) -> Law:
    """Beta with shapes a and b, and mean a / (a + b)."""
    return Law(
        valid=(a > 0) & (b > 0),
        log_density=lambda x: (a - 1) * log(x) + (b - 1) * log1p(-x) - log_beta(a, b),
        draw=lambda: minimum(_positive(ilogit(_log_gamma_draw(a) - _log_gamma_draw(b))), ALMOST_ONE),
        typical=a / (a + b),
        lower=0,
        upper=1,
        **_mapped(special.beta_tail, special.beta_inverse, _logit, ilogit, a, b),
    )


@distribution(bell=lambda r, rate: (log(r) - log(rate), square(r) / (1 + r)))
def dgamma(r: Expr, lambda_: Expr) -> Law:
    """Gamma with shape r and rate lambda, and mean r / lambda."""
    return Law(
        valid=(r > 0) & (lambda_ > 0),
        log_density=lambda x: r * log(lambda_) - lgamma(r) + (r - 1) * log(x) - lambda_ * x,
        draw=lambda: _positive(random("standard_gamma", r) / lambda_),
        typical=r / lambda_,
        lower=0,
        **_mapped(special.gamma_tail, special.gamma_inverse, lambda x: log(lambda_ * x), lambda z: exp(z) / lambda_, r),
    )


@distribution("dgen.gamma", aliases=("dggamma",))
def dgen_gamma(r: Expr, lambda_: Expr, b: Expr) -> Law:
    """Generalised gamma: (lambda x)^b is gamma with shape r and rate 1."""

    def forward(x: Expr) -> Expr:
        return b * (log(lambda_) + log(x))

    def back(z: Expr) -> Expr:
        return exp(z / b) / lambda_

    def log_density(x: Expr) -> Expr:
        power = (b * r - 1) * ((x > 0) * log(x)) + wall(x > 0)  # 0 is outside the support at every shape
        return log(b) + b * r * log(lambda_) - lgamma(r) + power - exp(forward(x))

    return Law(
        valid=(r > 0) & (lambda_ > 0) & (b > 0),
        log_density=log_density,
        draw=lambda: _positive(back(_log_gamma_draw(r))),
        typical=back(log(r)),
        lower=0,
        **_mapped(special.gamma_tail, special.gamma_inverse, forward, back, r),
    )


@distribution(aliases=("dchisq",))
def dchisqr(k: Expr) -> Law:
    """Chi-square with k degrees of freedom."""
    return dgamma(0.5 * k, as_expr(0.5))


@distribution(aliases=("dnchisq",))
def dnchisqr(k: Expr, delta: Expr) -> Law:
    """Non-central chi-square with k degrees of freedom and non-centrality delta, and mean k + delta."""
    return Law(
        valid=(k > 0) & (delta >= 0),
        log_density=lambda x: special.nchisqr_log_density(x, k, delta),
        draw=lambda: dchisqr(k + 2 * random("poisson", 0.5 * delta)).draw(),
        typical=k + delta,
        lower=0,
        **_mapped(special.nchisqr_tail, special.nchisqr_inverse, log, exp, k, delta),
    )


@distribution()
def dexp(lambda_: Expr) -> Law:
    """Exponential with rate lambda."""
    return Law(
        valid=lambda_ > 0,
        log_density=lambda x: log(lambda_) - lambda_ * x,
        draw=lambda: random("standard_exponential") / lambda_,
        typical=1 / lambda_,
        lower=0,
        **_by_hazard(lambda x: lambda_ * x, lambda hazard: hazard / lambda_),
    )


@distribution(aliases=("dweibull",))
def dweib(v: Expr, lambda_: Expr) -> Law:
    """Weibull with shape v and survival function exp(-lambda x^v)."""

    def cumulative_hazard(x: Expr) -> Expr:
        return lambda_ * exp(v * log(x))

    def time_to(hazard: Expr) -> Expr:
        return exp((log(hazard) - log(lambda_)) / v)

    return Law(
        valid=(v > 0) & (lambda_ > 0),
        log_density=lambda x: log(v) + log(lambda_) + (v - 1) * log(x) - cumulative_hazard(x),
        draw=lambda: _positive(time_to(random("standard_exponential"))),
        typical=time_to(as_expr(LOG_TWO)),
        lower=0,
        **_by_hazard(cumulative_hazard, time_to),
    )


@distribution()
def dpar(alpha: Expr, c: Expr) -> Law:
    """Pareto with survival function (c / x)^alpha from c upwards."""

    def size_at(hazard: Expr) -> Expr:
        return c * exp(hazard / alpha)

    return Law(
        valid=(alpha > 0) & (c > 0),
        log_density=lambda x: log(alpha) + alpha * log(c) - (alpha + 1) * log(x),
        draw=lambda: size_at(random("standard_exponential")),
        typical=size_at(minimum(LOG_TWO, 5 * alpha)),  # the median, unless a vague alpha puts that out of reach
        lower=c,
        **_by_hazard(lambda x: alpha * log1p((x - c) / c), size_at),
    )


def _beta_prime(a: Expr, b: Expr, rate: Expr, valid: Expr) -> Law:
    """The law of X when rate * X is the odds of a beta(a, b) variable."""

    def back(logit: Expr) -> Expr:
        return exp(logit) / rate

    def log_density(x: Expr) -> Expr:
        # Each shape multiplies a term of its own, so that nothing cancels when one of them is huge.
        constant = where(a < b, log_rising(b, a) - lgamma(a), log_rising(a, b) - lgamma(b)) + log(rate)
        return constant - (a - 1) * log1p(1 / (rate * x)) - (b + 1) * log1p(rate * x)

    return Law(
        valid=valid,
        log_density=log_density,
        draw=lambda: _positive(back(_log_gamma_draw(a) - _log_gamma_draw(b))),
        typical=a / (b * rate),
        lower=0,
        **_mapped(special.beta_tail, special.beta_inverse, lambda x: log(rate * x), back, a, b),
    )


@distribution()
def df(n: Expr, m: Expr) -> Law:
    """Fisher's F with n and m degrees of freedom."""
    return _beta_prime(0.5 * n, 0.5 * m, n / m, valid=(n > 0) & (m > 0))


@distribution("dscaled.gamma")
def dscaled_gamma(s: Expr, k: Expr) -> Law:
    """The precision whose standard deviation is half-t with scale s and k degrees of freedom."""
    return _beta_prime(0.5 * k, as_expr(0.5), k * square(s), valid=(s > 0) & (k > 0))
