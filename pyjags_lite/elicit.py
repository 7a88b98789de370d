"""Priors from what a paper reports or an expert believes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy

from pyjags_lite.errors import JagsError, did_you_mean, warn
from pyjags_lite.quiet import quietly

__all__ = ["MeanSd", "Prior", "distribution", "mean_sd"]

_LARGEST_POWER = 10
_TOLERATED_MISS = 0.02  # in probability, when more quantiles are given than there are parameters


class MeanSd(NamedTuple):
    mean: float
    sd: float


@quietly()
def mean_sd(
    *,
    median: float,
    n: int,
    q1: float | None = None,
    q3: float | None = None,
    minimum: float | None = None,
    maximum: float | None = None,
    method: str | None = None,
) -> MeanSd:
    """Estimate the mean and sd of ``n`` values from their median and their quartiles, their range or both.

    "luo_wan" assumes normal data (Luo et al. 2018; Wan et al. 2014). "mln" allows skew (Cai, Zhou and Pan 2021); it
    needs positive values, and is the default for them.
    """
    given = {"minimum": minimum, "q1": q1, "median": median, "q3": q3, "maximum": maximum}
    reported = {name: _number(name, value) for name, value in given.items() if value is not None or name == "median"}
    values, shown = np.array(list(reported.values())), ", ".join(f"{k}={v:g}" for k, v in reported.items())
    if len(reported) == 1 or (q1 is None) != (q3 is None) or (minimum is None) != (maximum is None):
        raise JagsError(f"too little is reported: {shown}", cure="Give q1 and q3, or minimum and maximum, or all four.")
    if (np.diff(values) < 0).any() or values[0] == values[-1]:
        raise JagsError(f"these do not increase: {shown}", cure="Check which value is which.")
    if _number("n", n) % 1 or n < len(values):
        raise JagsError(f"n is {n}", cure=f"Give the size of the study, a whole number of at least {len(values)}.")
    if method not in (None, "mln", "luo_wan"):
        raise JagsError(f"method is {method!r}", cure='Choose "mln" or "luo_wan".')
    if method == "mln" and values[0] <= 0:
        raise JagsError(f"MLN needs positive values: {shown}", cure='Use method="luo_wan".')
    if_normal = _luo_wan(values, n, has_range=minimum is not None)
    if method == "luo_wan" or values[0] <= 0:
        return if_normal
    ranks = {"minimum": 1, "q1": n // 4 + 1, "median": n // 2 + 1, "q3": 3 * n // 4 + 1, "maximum": n}
    estimate = _mln(values, np.array([ranks[name] for name in reported]), n, has_range=minimum is not None)
    if median < 1 and estimate.sd < 0.75 * if_normal.sd:
        message = (
            f"MLN depends on the units, and can understate the sd of values below 1: it gives {estimate.sd:.3g} where "
            f'method="luo_wan" gives {if_normal.sd:.3g}. Use that method, or units in which the values exceed 1.'
        )
        warn(message)
    return estimate


def _luo_wan(values: np.ndarray, n: int, has_range: bool) -> MeanSd:
    range_width = 2 * scipy.special.ndtri((n - 0.375) / (n + 0.25))
    quartile_width = 2 * scipy.special.ndtri((0.75 * n - 0.125) / (n + 0.25))
    if len(values) == 5:
        weights, widths = [2.2 / (2.2 + n**0.75), 0.7 - 0.72 / n**0.55], [range_width, quartile_width]
    elif has_range:
        weights, widths = [4 / (4 + n**0.75)], [range_width]
    else:
        weights, widths = [0.7 + 0.39 / n], [quartile_width]
    middle = len(values) // 2
    lows, median, highs = values[:middle], values[middle], values[:middle:-1]
    return MeanSd(float(median + ((lows + highs) / 2 - median) @ weights), float(np.mean((highs - lows) / widths)))


def _mln(values: np.ndarray, ranks: np.ndarray, n: int, has_range: bool) -> MeanSd:
    """Fit a normal law to the Box-Cox transform of the order statistics, and transform it back."""
    values = values + 1e-7 * np.ptp(values) * np.cumsum(np.diff(values, prepend=0) == 0)  # a tie has no probability
    median = float(np.median(values))  # working in units of the median keeps high powers accurate
    unreported = np.diff(ranks, prepend=0, append=n + 1) - 1

    def loss(transformed: np.ndarray, mean: float, sd: float) -> float:
        z = (transformed - mean) / sd
        edges = np.concatenate([[-np.inf], z, [np.inf]])
        gaps = np.array([_log_normal_mass(low, high) for low, high in zip(edges[:-1], edges[1:], strict=True)])
        return float((z**2 / 2 + math.log(sd)).sum() - unreported @ gaps)

    def loss_at(power: float) -> float:
        transformed = scipy.special.boxcox(values / median, power)
        # The method has no Jacobian, so the change of units must be undone.
        return loss(transformed, *_luo_wan(transformed, n, has_range)) + len(values) * power * math.log(median)

    inner = scipy.optimize.minimize_scalar(loss_at, bounds=(0, _LARGEST_POWER), method="bounded").x
    power = min(0, _LARGEST_POWER, inner, key=loss_at)
    transformed = scipy.special.boxcox(values / median, power)
    centre, scale = _luo_wan(transformed, n, has_range)
    standard = (transformed - centre) / scale
    shift, log_stretch = scipy.optimize.minimize(lambda x: loss(standard, x[0], math.exp(x[1])) / n, [0, 0], tol=1e-8).x
    mean, sd = centre + scale * shift, scale * math.exp(log_stretch)
    if power == 0:
        law = scipy.stats.lognorm(sd, scale=median * math.exp(mean))
        return MeanSd(float(law.mean()), float(law.std()))
    z, weights = np.polynomial.legendre.leggauss(400)
    z *= min(12, (mean + 1 / power) / sd)  # cut where the transform has no inverse, and as far on the other side
    weights *= np.exp(-(z**2) / 2)
    original = median * scipy.special.inv_boxcox(mean + sd * z, power)
    average = np.average(original, weights=weights)
    return MeanSd(float(average), math.sqrt(np.average((original - average) ** 2, weights=weights)))


def _log_normal_mass(low: float, high: float) -> float:
    if high - low < 1e-6:  # the difference of two tails would be mostly rounding error
        return math.log(max(high - low, 1e-300) / math.sqrt(2 * math.pi)) - low**2 / 2
    near, far = scipy.special.log_ndtr([high, low] if low < 0 else [-low, -high])
    return near + math.log(-math.expm1(far - near))


@dataclass(frozen=True, repr=False)
class Prior:
    """A distribution in JAGS's own parameters. It prints as model text, so it can go straight into an f-string."""

    name: str
    parameters: dict[str, float]

    @property
    def law(self) -> Any:
        """The same distribution from scipy.stats, for its quantiles, density and draws."""
        return _FAMILIES[self.name].law(*self.parameters.values())

    @quietly()
    def __repr__(self) -> str:
        # Six digits, and more if rounding to them would move a narrow prior by a share of its own width.
        narrowness = np.nan_to_num(abs(self.law.median()) / self.law.std())
        digits = min(17, max(6, 4 + int(math.log10(1 + narrowness))))
        return f"{self.name}({', '.join(f'{value:.{digits}g}' for value in self.parameters.values())})"


@dataclass(frozen=True)
class _Family:
    """``with_mean`` and ``with_mode`` give the parameters for that centre and a concentration c above 0."""

    alias: str
    parameters: tuple[str, str]
    support: tuple[float, float]
    law: Callable[..., Any]
    with_mean: Callable[..., tuple[Any, Any]]
    with_mode: Callable[..., tuple[Any, Any]]
    reach: int = 30  # log c is sought within this of 0


_FAMILIES = {
    "dnorm": _Family(
        "normal",
        ("mean", "precision"),
        (-math.inf, math.inf),
        law=lambda mean, precision: scipy.stats.norm(mean, precision**-0.5),
        with_mean=lambda mean, c: (mean, c),
        with_mode=lambda mode, c: (mode, c),
        reach=200,
    ),
    "dlnorm": _Family(
        "lognormal",
        ("log_mean", "log_precision"),
        (0, math.inf),
        law=lambda log_mean, precision: scipy.stats.lognorm(precision**-0.5, scale=np.exp(log_mean)),
        with_mean=lambda mean, c: (np.log(mean) - 0.5 / c, c),
        with_mode=lambda mode, c: (np.log(mode) + 1 / c, c),
    ),
    "dgamma": _Family(
        "gamma",
        ("shape", "rate"),
        (0, math.inf),
        law=lambda shape, rate: scipy.stats.gamma(shape, scale=1 / rate),
        with_mean=lambda mean, c: (c, c / mean),
        with_mode=lambda mode, c: (1 + c, c / mode),
    ),
    "dbeta": _Family(
        "beta",
        ("a", "b"),
        (0, 1),
        law=lambda a, b: scipy.stats.beta(a, b),
        with_mean=lambda mean, c: (c * mean, c * (1 - mean)),
        with_mode=lambda mode, c: (1 + c * mode, 1 + c * (1 - mode)),
    ),
}


@quietly()
def distribution(
    family: str,
    *,
    mean: float | None = None,
    mode: float | None = None,
    sd: float | None = None,
    quantiles: Mapping[float, float] | None = None,
) -> Prior:
    """The "normal", "lognormal", "gamma" or "beta" distribution that fits what is known.

    Give a mean or a mode, with an sd or one quantile; or two or more quantiles, as {probability: value}.
    """
    names = {key: name for name, known in _FAMILIES.items() for key in (name, known.alias)}
    if family not in names:
        cure = f"{did_you_mean(str(family), names)}Choose from {', '.join(f.alias for f in _FAMILIES.values())}."
        raise JagsError(f"cannot elicit a {family!r} distribution", cure=cure)
    chosen = _FAMILIES[names[family]]
    centres = {name: _number(name, x, *chosen.support) for name, x in (("mean", mean), ("mode", mode)) if x is not None}
    probs, values = _ordered_quantiles(chosen, {} if quantiles is None else quantiles)
    asked = (
        centres | ({} if sd is None else {"sd": _number("sd", sd, 0)}) | ({"quantiles": quantiles} if quantiles else {})
    )
    shown = ", ".join(f"{name}={value}" for name, value in asked.items()) or "nothing"

    if len(centres) == 1 and len(probs) + (sd is not None) == 1:
        ((kind, centre),) = centres.items()
        place = chosen.with_mean if kind == "mean" else chosen.with_mode

        def miss(log_c: Any) -> Any:
            law = chosen.law(*place(centre, np.exp(log_c)))
            return law.cdf(values[0]) - probs[0] if sd is None else law.std() - sd

        log_c = _largest_root(miss, chosen.reach)
        parameters = None if log_c is None else place(centre, math.exp(log_c))
    elif not centres and sd is None and len(probs) >= 2:
        parameters = _fit_quantiles(chosen, probs, values)
    else:
        cure = "Give a mean or a mode, with an sd or one quantile; or else two or more quantiles."
        raise JagsError(f"cannot choose a distribution from {shown}", cure=cure)
    if parameters is None:
        raise JagsError(f"no {chosen.alias} distribution has {shown}", cure="Change the spread, or the family.")
    return Prior(names[family], dict(zip(chosen.parameters, map(float, parameters), strict=True)))


def _ordered_quantiles(family: _Family, quantiles: Mapping[float, float]) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(quantiles, Mapping):
        raise JagsError(f"quantiles is {quantiles!r}", cure="Give them by probability: {0.025: low, 0.975: high}.")
    pairs = [
        (_number("a probability", p, 0, 1), _number("a quantile", x, *family.support)) for p, x in quantiles.items()
    ]
    probs, values = np.array(sorted(pairs)).reshape(-1, 2).T
    if (np.diff(values) <= 0).any():
        raise JagsError(f"these quantiles do not increase: {quantiles}", cure="Write them as {probability: value}.")
    return probs, values


def _largest_root(function: Callable[[Any], Any], reach: int) -> float | None:
    """Where two distributions fit, as with a mean and a quantile, the more concentrated is the one meant."""
    grid = np.linspace(-reach, reach, 40 * reach)
    signs = np.sign(function(grid))
    crossings = np.flatnonzero(signs[:-1] * signs[1:] < 0)
    return scipy.optimize.brentq(function, *grid[crossings[-1] + np.arange(2)]) if len(crossings) else None


def _fit_quantiles(family: _Family, probs: np.ndarray, values: np.ndarray) -> tuple[float, float] | None:
    """Least squares on the probit scale. The unknowns are a shift of the mean and the log concentration."""
    low, high = family.support
    middle, scores = float(np.median(values)), scipy.special.ndtri(probs)

    def parameters(shift: Any, log_c: Any) -> tuple[Any, Any]:
        if high == 1:
            mean = scipy.special.expit(scipy.special.logit(middle) + shift)
        else:
            mean = middle * np.exp(shift) if low == 0 else middle + shift * np.ptp(values)
        return family.with_mean(mean, np.exp(log_c))

    def misses(shift: Any, log_c: Any) -> np.ndarray:
        reached = family.law(*parameters(shift, log_c)).cdf(values)
        return np.nan_to_num(scipy.special.ndtri(reached), nan=40, posinf=40, neginf=-40) - scores

    grid = np.arange(-family.reach, family.reach, 0.5)
    start = grid[misses(0, grid[:, None]).var(axis=1).argmin()]  # the right spread, wherever the centre lies
    best = scipy.optimize.least_squares(lambda x: misses(*x), [0, start], x_scale="jac", xtol=1e-14, gtol=1e-14).x
    reached = family.law(*parameters(*best)).cdf(values)
    if len(probs) == 2:
        return parameters(*best) if np.allclose(reached, probs, atol=1e-6) else None
    if not np.allclose(reached, probs, atol=_TOLERATED_MISS):
        found = ", ".join(f"{p:.3g} below {x:g}" for p, x in zip(reached, values, strict=True))
        warn(f"The closest {family.alias} distribution fits poorly: it has {found}.")
    return parameters(*best)


def _number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    if not (isinstance(value, Real) and low < float(value) < high):
        bounds = f" between {low:g} and {high:g}" if high < math.inf else f" above {low:g}" if low > -math.inf else ""
        raise JagsError(f"{name} is {value!r}", cure=f"Give a finite number{bounds}.")
    return float(value)
