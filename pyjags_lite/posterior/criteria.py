"""Estimates of how well a model predicts new data, on the deviance scale: LOO, WAIC and DIC."""

import math
from dataclasses import dataclass

import numpy as np
import scipy
lazy import pandas as pd

from pyjags_lite.checks import check_choice
from pyjags_lite.errors import JagsError, listed, warn
from pyjags_lite.posterior import psis
from pyjags_lite.posterior.diagnostics import by_column, ess_of_mean
from pyjags_lite.posterior.fit import Fit, LogLikelihood, responses
from pyjags_lite.quiet import quietly

_WAIC_VARIANCE_LIMIT = 0.4  # Vehtari, Gelman and Gabry (2017)

type Pointwise = pd.Series  # as the type of a field, the class itself would load pandas


@dataclass(frozen=True, eq=False, repr=False)
class Criterion:
    """Smaller is better. ``pointwise`` holds each observation's share of ``ic``."""

    name: str
    pointwise: Pointwise
    penalty: float
    observed: np.ndarray
    note: str  # how latent nodes were treated
    warning: str  # why the estimate may be unreliable

    @property
    @quietly()
    def ic(self) -> float:
        return float(self.pointwise.sum())

    @property
    def se(self) -> float:
        return standard_error_of_sum(self.pointwise.to_numpy())

    def __repr__(self) -> str:
        lines = [f"{self._figures()}, from {len(self.pointwise):,} observations", self.note, self.warning]
        return "\n".join(filter(None, lines))

    def _figures(self) -> str:
        return f"{self.name} {self.ic:.2f} (se {self.se:.2f}), penalty {self.penalty:.2f}"


@dataclass(frozen=True, eq=False, repr=False)
class Loo(Criterion):
    pareto_k: Pointwise


@dataclass(frozen=True, eq=False, repr=False)
class Dic(Criterion):
    @property
    def mean_deviance(self) -> float:
        return self.ic - self.penalty

    def _figures(self) -> str:
        return f"{super()._figures()}, mean deviance {self.mean_deviance:.2f}"


@quietly()
def standard_error_of_sum(terms: np.ndarray) -> float:
    return math.sqrt(len(terms) * terms.var(ddof=1)) if len(terms) > 1 else math.nan


@quietly()
def loo(fit: Fit, response: str | None, conditional: bool) -> Loo:
    terms = _log_likelihood(fit, response, conditional)
    fitted, left_out, k = by_column(_leave_each_out, terms.pointwise).T
    pareto_k, threshold = _by_observation(terms, k), psis.k_threshold(terms.pointwise[:, :, 0].size)
    warning = _warning(pareto_k, "Pareto k", threshold)
    if warning:
        warning += (
            " LOO is too optimistic for them. Check them for outliers, try a likelihood with heavier tails, "
            "or refit without each and predict it."
        )
        warn(warning)
    penalty = float((fitted - left_out).sum())
    return Loo("LOOIC", _by_observation(terms, -2 * left_out), penalty, terms.values, terms.note, warning, pareto_k)


@quietly()
def waic(fit: Fit, response: str | None, conditional: bool) -> Criterion:
    terms = _log_likelihood(fit, response, conditional)
    fitted, variances = by_column(_mean_and_variance, terms.pointwise).T
    penalties = _by_observation(terms, variances)
    warning = _warning(penalties, "The variance of the log likelihood", _WAIC_VARIANCE_LIMIT)
    warning += " Prefer loo()." if warning else ""
    return Criterion("WAIC", -2 * (fitted - penalties), float(penalties.sum()), terms.values, terms.note, warning)


@quietly()
def dic(fit: Fit, response: str | None, penalty: str, rng: np.random.Generator) -> Dic:
    check_choice("penalty", penalty, ("pD", "popt", "pV", "plugin"))
    terms = _log_likelihood(fit, response, conditional=True)
    log_likelihood = terms.pointwise.reshape(-1, len(terms.names))
    means = log_likelihood.mean(axis=0)
    warning = ""
    if penalty == "pV":
        # Half the variance of the deviance, shared out by each observation's covariance with the total.
        total = log_likelihood.sum(axis=1)
        penalties = 2 * (total - total.mean()) @ log_likelihood / (len(total) - 1)
    elif penalty == "plugin":  # Spiegelhalter, Best, Carlin and van der Linde (2002)
        penalties = 2 * (fit.log_likelihood_at_means(terms.names) - means)
    else:
        penalties = _divergence_penalties(fit, response, penalty, terms, rng)
        warning = _trick_warning(fit, response, penalty)
    if not np.isfinite(penalties).all():
        name = terms.names[np.isfinite(penalties).argmin()]
        problem = f"{penalty} is infinite, because the support of {name} depends on unknown parameters"
        raise JagsError(problem, cure='Use penalty="pV", or loo().')
    if warning:
        warn(warning)
    pointwise = _by_observation(terms, penalties - 2 * means)
    return Dic(f"DIC ({penalty})", pointwise, float(penalties.sum()), terms.values, terms.note, warning)


def _divergence_penalties(
    fit: Fit, response: str | None, penalty: str, terms: LogLikelihood, rng: np.random.Generator
) -> np.ndarray:
    log_likelihood = terms.pointwise.reshape(-1, len(terms.names))
    # Pair each draw with an independent one: the same draw of the next chain, or half a lone chain away.
    draws = np.arange(len(log_likelihood))
    others = np.roll(draws, len(draws) // max(2, len(terms.pointwise)))
    divergence = fit.divergence(response, draws, others, rng)
    if penalty == "pD":  # Plummer (2002)
        return divergence.mean(axis=0)
    # Plummer (2008): reweight both draws as if the observation had been left out.
    weights = scipy.special.softmax(-log_likelihood - log_likelihood[others], axis=0)
    return 2 * (weights * divergence).sum(axis=0)


def _trick_warning(fit: Fit, response: str | None, penalty: str) -> str:
    """Dummy observations carry the likelihood of the real ones, but not their divergence."""
    for name, values in responses(fit, response).items():
        if values.size > 1 and ((values == 0).all() or (values == 1).all()):
            return (
                f"Every value of {name} is {values.flat[0]:g}. If that is the zeros or ones trick, {penalty} is far "
                'too small: use penalty="plugin" or "pV".'
            )
    return ""


def _log_likelihood(fit: Fit, response: str | None, conditional: bool) -> LogLikelihood:
    responses(fit, response)
    terms = fit.log_likelihood(response, conditional)
    if not terms.names:
        raise JagsError(f"no observation has a likelihood. {terms.note}", cure="Choose another response=, if any.")
    if terms.pointwise.shape[0] * terms.pointwise.shape[1] < 2:
        raise JagsError("one draw is too few to judge a model", cure="Raise n_iter.")
    finite = np.isfinite(terms.pointwise).all(axis=(0, 1))
    if not finite.all():
        names = listed([terms.names[index] for index in np.flatnonzero(~finite)])
        cure = "Check for values on the edge of their distribution's support."
        raise JagsError(f"the log likelihood of {names} is not finite in some draws", cure=cure)
    return terms


def _relative_likelihood(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each likelihood over its largest value, and the log of its mean."""
    top = series.max(axis=(1, 2))
    relative = np.exp(series - top[:, None, None])
    return relative, top + np.log(relative.mean(axis=(1, 2)))


def _mean_and_variance(series: np.ndarray) -> np.ndarray:
    """(observation, 2): the log of its mean likelihood, and the variance of its log likelihood."""
    return np.column_stack([_relative_likelihood(series)[1], series.var(axis=(1, 2), ddof=1)])


def _leave_each_out(series: np.ndarray) -> np.ndarray:
    """(observation, 3): its log predictive density with it and without it, and Pareto k."""
    relative, fitted = _relative_likelihood(series)
    return np.column_stack([fitted, *psis.leave_out(series.reshape(len(series), -1), ess_of_mean(relative))])


def _by_observation(terms: LogLikelihood, values: np.ndarray) -> pd.Series:
    return pd.Series(values, index=list(terms.names))


def _warning(values: pd.Series, what: str, limit: float) -> str:
    high = values[values > limit].sort_values(ascending=False)
    if high.empty:
        return ""
    named = listed([f"{name} ({value:.2f})" for name, value in high.items()])
    return f"{what} is above {limit:.2g} for {len(high):,} of {len(values):,} observations: {named}."
