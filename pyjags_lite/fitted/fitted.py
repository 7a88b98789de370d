"""A model with the full parameter vector of some of its draws."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pyjags_lite.engine.parameters import by_name
from pyjags_lite.engine.threads import building, one_blas_thread
from pyjags_lite.errors import JagsError, did_you_mean, listed
from pyjags_lite.fitted.as_fitted import AsFitted
from pyjags_lite.fitted.censoring import as_observed
from pyjags_lite.fitted.density import Density
from pyjags_lite.fitted.divergence import divergences
from pyjags_lite.fitted.likelihood import Likelihood
from pyjags_lite.fitted.migration import from_zero_origins
from pyjags_lite.fitted.observations import Observed
from pyjags_lite.fitted.plug_in import posterior_means
from pyjags_lite.fitted.prediction import Prediction
from pyjags_lite.fitted.prior import prior_draws
from pyjags_lite.fitted.terms import Terms
from pyjags_lite.graph.building.unroll import unroll
from pyjags_lite.graph.compile import Compiled
from pyjags_lite.graph.density.joint import Joint, build_joint
from pyjags_lite.graph.statements import flatten, names_in, references
from pyjags_lite.graph.variables import Role
from pyjags_lite.posterior.fit import LogLikelihood, Parameters
from pyjags_lite.syntax import parse, tree

_MOST_VALUES, _FEWEST_DRAWS, _LARGEST_EXAMINED = 100_000_000, 500, 2_000_000


def _text_of(file: tree.ModelFile) -> str:
    return [*file.model, *file.data][0].span.source


class Fitted:
    """The ``Fit`` protocol. ``kept`` is (chain, draw, coordinate), in the order of ``by_name``."""

    def __init__(self, compiled: Compiled, kept: np.ndarray, iterations: np.ndarray) -> None:
        self._file, self._coding, self._by_name, self._iterations = compiled.file, compiled.coding, kept, iterations
        self._has_origins = True

    def __getstate__(self) -> dict[str, Any]:
        """Nothing compiled, and none of a table's spare columns."""
        used = names_in(flatten([*self._file.data, *self._file.model]))
        used |= {found.name for declared in self._file.declarations for found in references(declared)}
        arrays = {name: array for name, array in self._coding.arrays.items() if name in used}
        columns = {name: labels for name, labels in self._coding.columns.items() if name in used}
        coding = replace(self._coding, arrays=arrays, columns=columns)
        state = {name: vars(self)[name] for name in ("_by_name", "_iterations", "_has_origins")}
        return state | {"text": _text_of(self._file), "_coding": coding}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The text is parsed again, since syntax trees change between versions."""
        self._file = parse(state["text"])
        self._coding, self._by_name, self._iterations = state["_coding"], state["_by_name"], state["_iterations"]
        self._has_origins = state.get("_has_origins", False)

    @property
    @building()
    def iterations(self) -> np.ndarray:
        return self._iterations[:: self._stride]

    @building()
    def observed(self) -> Mapping[str, np.ndarray]:
        return self._observed.arrays()

    @building()
    def computed(self) -> list[str]:
        variables = self._joint.graph.variables
        return sorted(v.name for v in variables if not v.in_data and v.roles.max(initial=0) == Role.DETERMINISTIC)

    def covariate(self, name: str) -> np.ndarray:
        arrays = self._coding.arrays
        if name not in arrays:
            cure = f"{did_you_mean(name, arrays)}They have {listed(sorted(arrays))}."
            raise JagsError(f"the data have no {name}", cure=cure)
        return arrays[name].copy()

    @building()
    def log_likelihood(self, response: str | None, conditional: bool) -> LogLikelihood:
        return self._likelihood.pointwise(self._kept, response, conditional)

    @building()
    def log_likelihood_at_means(self, names: Sequence[str]) -> np.ndarray:
        joint = self._new_joint(posterior_means(self._joint, self._points))
        point = np.zeros((1, 1, len(joint.coordinates)))
        terms = Likelihood(joint, Observed(joint)).pointwise(point, None, conditional=True)
        by_name = dict(zip(terms.names, terms.pointwise.ravel(), strict=True))
        return np.array([by_name[name] for name in names])

    @building()
    def divergence(
        self, response: str | None, draws: np.ndarray, others: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        joint = self._new_joint()  # replicates take room, which a second call would add to
        groups = Likelihood(joint, Observed(joint)).observed.of(response)
        return divergences(joint, groups, self._points[draws], self._points[others], rng)

    @building()
    def predict(
        self, names: Sequence[str], data: Any, expected: bool, rng: np.random.Generator
    ) -> Mapping[str, np.ndarray]:
        draws = Prediction(self._as_fitted, self._coding, self._joint, names, data).draws(self._points, expected, rng)
        return {name: array.reshape(*self._kept.shape[:2], *array.shape[1:]) for name, array in draws.items()}

    @building()
    def as_observed(self, response: str, replicates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        variable, flat = self._joint.graph.variables[response], replicates.reshape(len(replicates), -1, order="F")
        seen = as_observed(self._joint, self._observed.of(response), variable, self._points, flat, rng)
        return seen.reshape(replicates.shape, order="F")

    @building()
    def prior(self, variables: Sequence[str], n_draws: int, rng: np.random.Generator) -> Mapping[str, np.ndarray]:
        return prior_draws(self._as_fitted, variables, n_draws, rng)

    @contextmanager
    def anatomy(self) -> Iterator[Terms]:
        if sum(array.size for array in self._coding.arrays.values()) + self._by_name.shape[2] > _LARGEST_EXAMINED:
            raise JagsError("the model is too large to build again for a verdict")
        with building(), one_blas_thread():
            yield Terms(self._joint, self._all, self._iterations, self._new_joint)

    @building()
    def unconstrained_draws(self) -> np.ndarray:
        return self._all[:, :, self._density.continuous]

    @building()
    def parameters(self) -> Parameters:
        return self._density.parameters

    @building()
    def log_joint(self, points: np.ndarray) -> np.ndarray:
        return self._density.log_joint(points)

    def _new_joint(self, given: Mapping[str, np.ndarray] | None = None) -> Joint:
        """Never the chains' own: new slots there would enlarge their states."""
        return build_joint(unroll(self._file.model, self._file.declarations, {**self._coding.arrays, **(given or {})}))

    @cached_property
    def _all(self) -> np.ndarray:
        """The kept draws in the order of the joint's coordinates."""
        kept = self._by_name.take(np.argsort(by_name(self._joint)), axis=2)
        return kept if self._has_origins else from_zero_origins(self._joint, self._joint.coordinates, kept)

    @cached_property
    def _stride(self) -> int:
        """Thins the draws for which every observation is scored or predicted, if that would fill the memory."""
        draws, observations = (
            math.prod(self._all.shape[:2]),
            sum(group.nodes.slots.size for group in self._observed.groups),
        )
        return max(1, min(math.ceil(draws * observations / _MOST_VALUES), draws // _FEWEST_DRAWS))

    @property
    def _kept(self) -> np.ndarray:
        return self._all[:, :: self._stride]

    @property
    def _points(self) -> np.ndarray:
        chains, draws, coordinates = self._kept.shape
        return self._kept.reshape(chains * draws, coordinates)

    @cached_property
    def _joint(self) -> Joint:
        return self._new_joint()

    @cached_property
    def _observed(self) -> Observed:
        return Observed(self._joint)

    @cached_property
    def _likelihood(self) -> Likelihood:
        return Likelihood(self._joint, self._observed)

    @cached_property
    def _density(self) -> Density:
        return Density(self._new_joint(), self._all.reshape(math.prod(self._all.shape[:2]), self._all.shape[2]))

    @cached_property
    def _as_fitted(self) -> AsFitted:
        return AsFitted(self._file, self._coding.arrays, self._joint.graph)
