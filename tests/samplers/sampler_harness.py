"""One harness for every method: agreement with an exact posterior, and calibration over the joint distribution."""

from collections.abc import Callable
from dataclasses import dataclass
from unittest import mock

import numpy as np
from scipy.special import eval_legendre

from pyjags_lite import jags_model
from pyjags_lite.engine import contest
from pyjags_lite.posterior.diagnostics import ess_of_mean

MAX_Z = 5
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


class WrongPosterior(AssertionError):
    """The draws are precise enough to judge, and wrong."""


def plan_of(model):
    return "\n".join(f"{row.nodes}: {row.method}: {row.reason}" for row in model.samplers().itertuples())


def fit(code, data, samplers, expected="", n_chains=2):
    """An adapted model. ``expected`` lists, between semicolons, phrases that its plan must have."""
    withheld = contest._gibbs_alone if "Hamiltonian" in expected else None  # a test of the paths must keep them
    with mock.patch.object(contest, "OFFERS", [offer for offer in contest.OFFERS if offer is not withheld]):
        model = jags_model(f"model {{ {code} }}", data, n_chains=n_chains, seed=1, samplers=samplers)
    for phrase in expected.split(";"):
        assert phrase.strip() in plan_of(model), plan_of(model)
    return model


def columns(samples, name):
    """Draws as (chain, draw, element)."""
    draws = np.asarray(samples[name])
    return draws.reshape(*draws.shape[:2], -1)


def ess(series):
    return float(np.ravel(ess_of_mean(np.asarray(series, float)[None]))[0])


def assert_mean(label, series, exact, variance, min_ess):
    effective = ess(series) if series.min() != series.max() else series.size
    z = (series.mean() - exact) / np.sqrt(variance / min(effective, series.size))
    assert effective >= min_ess, f"{label}: only {effective:.0f} effective draws"
    if not abs(z) < MAX_Z:
        raise WrongPosterior(f"{label} is {series.mean():.5g}, not {exact:.5g}: {z:.1f} Monte Carlo errors")


def assert_same_law(name, draws, points, weights, min_ess=1000, quantiles=QUANTILES):
    """Compare (chain, draw) with weights on rising points, in mean, variance and the mass below some quantiles."""
    mean = weights @ points
    squares = (points - mean) ** 2
    variance = weights @ squares
    assert_mean(f"the mean of {name}", draws, mean, variance, min_ess)
    if np.count_nonzero(weights) > 2:
        assert_mean(f"the variance of {name}", (draws - mean) ** 2, variance, weights @ (squares - variance) ** 2, 100)
    cumulative = weights.cumsum()
    for cell in np.unique(np.searchsorted(cumulative, quantiles)):
        if (mass := cumulative[cell]) < 0.999:
            edge = points[cell : cell + 2].mean()
            assert_mean(f"P({name} < {edge:.4g})", draws < edge, mass, mass * (1 - mass), min_ess / 4)


def between(low, high, count=400):
    """The midpoints of equal cells."""
    return low + (high - low) * (np.arange(count) + 0.5) / count


@dataclass
class Exact:
    """A model whose posterior is known on a grid: ``axes`` has evenly spaced values for some of its nodes."""

    code: str
    data: dict
    axes: dict
    log_density: Callable
    auto: str = ""
    gibbs: str | None = ""  # None if updates of one node at a time mix too slowly to judge
    n_iter: int = 20_000
    quantiles: tuple = QUANTILES

    def marginals(self):
        with np.errstate(all="ignore"):
            log_density = self.log_density(*np.meshgrid(*self.axes.values(), indexing="ij", sparse=True))
        weights = np.exp(np.nan_to_num(log_density - np.nanmax(log_density), nan=-np.inf))
        for axis, (name, points) in enumerate(self.axes.items()):
            marginal = np.moveaxis(weights, axis, 0).reshape(len(points), -1).sum(axis=1)
            yield name, points, marginal / marginal.sum()

    def check(self, samplers):
        model = fit(self.code, self.data, samplers, getattr(self, samplers))
        samples = model.sample(list(self.axes), self.n_iter)
        for name, points, weights in self.marginals():
            draws = samples.column(name)
            assert_same_law(name, draws, points, weights, quantiles=self.quantiles)
        return model


def runs(cases):
    """Each case's name with each setting of ``samplers`` that it is judged in."""
    return [(name, s) for name, case in cases.items() for s in ("auto", "gibbs") if getattr(case, s) is not None]


@dataclass
class Calibration:
    """Replicates of a small model in one, whose arrays all start with the replicate r (Talts et al. 2018).

    ``simulate(generator, R)`` draws the unknowns and the data from the prior. Each unknown's rank among its
    posterior draws is then uniform, and so is that of a product of two, which notices a wrong dependence.
    """

    code: str
    simulate: Callable
    auto: str | None = ""
    gibbs: str | None = ""
    replicates: int = 600
    thin: int = 5

    def check(self, samplers):
        generator = np.random.default_rng(1)
        truth, data = self.simulate(generator, self.replicates)
        code = f"for (r in 1:R) {{ {self.code} }}"
        model = fit(code, {**data, "R": self.replicates}, samplers, getattr(self, samplers), n_chains=1)
        samples = model.sample(list(truth), 100 * self.thin, thin=self.thin)
        both = {}
        for name, value in truth.items():
            stacked = np.concatenate([value[None], np.asarray(samples[name])[0]]).reshape(101, self.replicates, -1)
            both |= {f"{name} (element {k})": stacked[..., k] for k in {0, stacked.shape[2] - 1}}
        first, *others = both
        both |= {f"{first} times {other}": both[first] * both[other] for other in others}
        for label, values in both.items():
            assert_uniform_ranks(label, values[0], values[1:], generator)


def assert_uniform_ranks(label, truth, draws, generator):
    """Neyman's smooth test: the first Legendre polynomials of uniform ranks have mean 0 and variance 1."""
    ties = (draws == truth).sum(axis=0)
    ranks = ((draws < truth).sum(axis=0) + generator.random(len(truth)) * (ties + 1)) / (len(draws) + 1)
    for degree in range(1, 5):
        z = eval_legendre(degree, 2 * ranks - 1).sum() * np.sqrt((2 * degree + 1) / len(ranks))
        if not abs(z) < MAX_Z:
            raise WrongPosterior(f"the ranks of {label} are not uniform: z is {z:.1f} at degree {degree}")
