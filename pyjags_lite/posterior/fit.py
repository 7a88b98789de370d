"""What the results need from a fitted model, beyond its monitored draws."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from pyjags_lite.checks import check_choice
from pyjags_lite.errors import JagsError


@dataclass(frozen=True, eq=False)
class LogLikelihood:
    """The log density of each observed node, all constants included.

    A multivariate node is one observation. A missing one is left out. A censored one counts by the probability of
    its interval.
    """

    pointwise: np.ndarray  # (chain, kept draw, observation)
    names: tuple[str, ...]  # of the observations: "y[3]"
    values: np.ndarray  # the observed numbers, flat and in that order: they tell whether two models saw the same data
    note: str = ""  # a sentence on whether latent nodes were summed out or conditioned on, if there are any


@dataclass(frozen=True, eq=False)
class Parameters:
    """The unconstrained coordinates in a *symmetric* form, in which relabelling components only reorders them.

    A simplex has a log weight for each element there. The others keep their columns, and its last weight follows them.
    """

    variables: list[tuple[str, np.ndarray]]  # a distribution's name, and each element's column or -1
    simplexes: list[np.ndarray]  # (node, element) of columns
    dimension: int  # of the unconstrained points

    @cached_property
    def signed(self) -> np.ndarray:
        """Marks the columns that a change of sign can mirror."""
        signed = np.ones(self.dimension + sum(map(len, self.simplexes)), bool)
        for columns in self.simplexes:
            signed[columns] = False
        return signed

    def symmetric(self, points: np.ndarray) -> np.ndarray:
        result = np.pad(points, [(0, 0), (0, len(self.signed) - self.dimension)])
        for columns in self.simplexes:  # each coordinate is the log odds of an element against the later ones
            odds = points[:, columns[:, :-1]]
            left = -np.logaddexp(0, odds).cumsum(axis=2)
            result[:, columns[:, :-1]], result[:, columns[:, -1]] = odds + left, left[:, :, -1]
        return result

    def unconstrained(self, points: np.ndarray) -> np.ndarray:
        result = points[:, : self.dimension].copy()
        for columns in self.simplexes:
            later = np.logaddexp.accumulate(points[:, columns[:, :0:-1]], axis=2)[:, :, ::-1]
            result[:, columns[:, :-1]] -= later
        return result


class FixedPriors(NamedTuple):
    """An entry for each coordinate."""

    fixed: np.ndarray  # marks the continuous ones whose priors depend on no other node
    lower: np.ndarray  # the bounds of their values, if they are scalars
    upper: np.ndarray
    transformed: np.ndarray  # marks those that are not the value itself


class Anatomy(Protocol):
    """A model's joint density, term by term. A *point* has a column for each coordinate, discrete ones included."""

    draws: np.ndarray  # (chain, kept draw, column)
    iterations: np.ndarray  # of those draws, which are not thinned for a large model as those of a ``Fit`` are
    continuous: np.ndarray  # marks columns
    variables: np.ndarray  # a number for the variable of each column
    work: int  # the values that one point takes to compute

    @property
    def priors(self) -> FixedPriors: ...

    def name(self, column: int) -> str:
        """That of the element that the column stands for."""

    def variable(self, column: int) -> str:
        """The name of its variable."""

    def values(self, points: np.ndarray) -> np.ndarray:
        """(point, column): those elements' values."""

    def log_density(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log of the joint density, with all constants and Jacobians; and the part of it that the data give."""

    def split(self, points: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log prior of one column for each point, with its Jacobian; and the sum of all other terms."""

    def describe_prior(self, column: int) -> tuple[str, str]:
        """A fixed prior as model text, and a sentence on what its parameters mean."""

    def allows(self, point: np.ndarray, column: int, value: float) -> bool:
        """Whether the model, but for the element's own prior, has a density there with that value in its place."""


class Fit(Protocol):
    """A model with the full parameter vector of some evenly spaced draws: the kept draws.

    Callers check that a ``response`` is a key of ``observed()``; None stands for all of them. A method that cannot
    serve this model raises a JagsError with the reason.
    """

    @property
    def iterations(self) -> np.ndarray:
        """The iteration numbers of the kept draws, the same in every chain: a subset of the Samples' own."""

    def observed(self) -> Mapping[str, np.ndarray]:
        """Each variable that has observed stochastic nodes, in its full shape, NaN where it is not observed."""

    def computed(self) -> Collection[str]:
        """The variables that the model defines wholly by ``<-``. ``predict`` takes these as well as responses."""

    def covariate(self, name: str) -> np.ndarray:
        """The values that the data gave for this name."""

    def log_likelihood(self, response: str | None, conditional: bool) -> LogLikelihood:
        """Unless ``conditional``, an observation's own latent nodes are summed out where that is possible."""

    def log_likelihood_at_means(self, names: Sequence[str]) -> np.ndarray:
        """That of the named observations, with each unobserved stochastic node at its posterior mean."""

    def divergence(
        self, response: str | None, draws: np.ndarray, others: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """(pair, observation): KL(the node's law at ``draws[pair]``, its law at ``others[pair]``).

        Kept draws are numbered from 0, chain after chain; observations are those of the conditional log likelihood.
        An unbiased estimate will do, such as the log density ratio of a replicate from the first law.
        """

    def predict(
        self, names: Sequence[str], data: Any, expected: bool, rng: np.random.Generator
    ) -> Mapping[str, np.ndarray]:
        """Joint draws (chain, kept draw, *shape): replicates of the responses, or their means if ``expected``.

        ``data`` is None, or the user's new data in any form that a model takes; it overrides the fitted data by name.
        """

    def as_observed(self, response: str, replicates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Replicates (draw, *shape) at the fitted data, NaN where those have gaps and where they would be censored."""

    def prior(self, variables: Sequence[str], n_draws: int, rng: np.random.Generator) -> Mapping[str, np.ndarray]:
        """Joint draws (draw, *shape) of the variables, responses included, as if no response were observed."""

    def anatomy(self) -> AbstractContextManager[Anatomy]:
        """It may be used only inside its block."""

    def unconstrained_draws(self) -> np.ndarray:
        """(chain, kept draw, dimension): the parameters, mapped onto the whole real line."""

    def parameters(self) -> Parameters:
        """Which variables those dimensions belong to."""

    def log_joint(self, points: np.ndarray) -> np.ndarray:
        """The log of prior times likelihood times Jacobian at unconstrained points (point, dimension).

        It is normalised, so that it integrates to the marginal likelihood. Improper priors are refused.
        """


def require(fit: Fit | None, purpose: str) -> Fit:
    if fit is None:
        raise JagsError(
            f"{purpose} needs the model and its data, and these draws came without them",
            cure="Draws from a file, from arrays or from a prediction are only numbers. Use those of model.sample().",
        )
    return fit


def responses(fit: Fit, response: str | None) -> Mapping[str, np.ndarray]:
    """The observed values of one response, or of all."""
    observed = fit.observed()
    if not observed:
        raise JagsError("the model has no observed stochastic node", cure="Give the response in data.")
    if response is None:
        return observed
    check_choice("response", response, observed)
    return {response: observed[response]}


def predictable(fit: Fit, name: str | None) -> list[str]:
    """All the responses, or the one response or computed variable named."""
    if name is None:
        return list(responses(fit, None))
    check_choice("response", name, dict.fromkeys([*fit.observed(), *fit.computed()]))
    return [name]
