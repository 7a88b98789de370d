"""``jags_model``: the one place that strings the stages together."""

from __future__ import annotations

import inspect
import math
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pyjags_lite.engine.chains import Chains, Recording
from pyjags_lite.engine.inits import chain_seed, offered_values
from pyjags_lite.engine.monitors import Monitoring
from pyjags_lite.engine.starts import Starter
from pyjags_lite.errors import DataError, JagsError
from pyjags_lite.fitted import Fitted
from pyjags_lite.formats import Values, as_values, read_value_sets
from pyjags_lite.graph.compile import compile_model
from pyjags_lite.graph.variables import Role
from pyjags_lite.graph.view import GraphView
from pyjags_lite.native.memory import State
from pyjags_lite.native.program import Program
from pyjags_lite.posterior.samples import Samples
from pyjags_lite.syntax import parse, read_model

if TYPE_CHECKING:
    import pandas as pd

MAX_CHAINS = 1000
_MOST_KEPT, _KEPT_BUDGET = 4000, 25_000_000  # parameter vectors over all chains, and their numbers


def _count(name: str, value: Any, least: int = 0, most: float = 1e15) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not least <= float(value) <= most or value % 1:  # type: ignore[operator]
        raise JagsError(f"{name} is {value!r}, but must be a whole number from {least} to {most:,.0f}")
    return int(value)  # type: ignore[call-overload]


def _physical_memory() -> float:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf


class Model:
    """A compiled model and its chains. ``jags_model`` makes one, starts it and adapts it."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        data: Any = None,
        n_chains: int = 4,
        seed: int | None = None,
        samplers: str = "auto",
    ) -> None:
        if samplers not in ("auto", "gibbs"):
            raise JagsError(f'samplers is {samplers!r}, but must be "auto" or "gibbs"')
        self.n_chains, self._automatic = _count("n_chains", n_chains, 1, MAX_CHAINS), samplers == "auto"
        self._seeded = seed is not None
        self._seed = np.random.SeedSequence(None if seed is None else _count("seed", seed, 0, 2**64))
        self.code = read_model(model)
        self._compiled = compile_model(parse(self.code), as_values(data), self._seed)
        self._joint = self._compiled.joint
        self._running: Chains | None = None
        self._monitorings: dict[tuple[str, ...] | None, Monitoring] = {}
        self._recording: Recording | None = None

    def initialize(self, inits: Any = None) -> None:
        """Start every chain afresh, from ``inits`` where they give values."""
        starter, states = Starter(self._joint), []
        for chain, values in enumerate(self._inits_by_chain(inits)):
            seed = chain_seed(self._seed, self._seeded, values, chain)
            states.append(State(self._joint.graph.space.slots, seed))
            starter.start(states[-1], offered_values(self._compiled, values), np.random.default_rng(seed.spawn(1)[0]))
        self._running = Chains(self._joint, states, self._automatic)

    def _inits_by_chain(self, inits: Any) -> list[Values]:
        if callable(inits):
            parameters = inspect.signature(inits).parameters.values()
            numbered = any(p.name == "chain" or p.default is p.empty for p in parameters)
            inits = [inits(chain + 1) if numbered else inits() for chain in range(self.n_chains)]
        elif isinstance(inits, str | os.PathLike):
            inits = sets if len(sets := read_value_sets(inits)) > 1 else sets[0]
        if isinstance(inits, Mapping) or not isinstance(inits, Sequence):
            return [as_values(inits, "inits")] * self.n_chains
        if len(inits) != self.n_chains:
            cure = f"Pass n_chains={len(inits)}, or one mapping for all the chains."
            raise DataError(f"there are {len(inits)} sets of initial values for {self.n_chains} chains", cure=cure)
        return [as_values(one, "inits") for one in inits]

    @property
    def _chains(self) -> Chains:
        if self._running is None:
            self.initialize()
        assert self._running is not None
        return self._running

    @property
    def iteration(self) -> int:
        """How many iterations have run."""
        return self._running.iteration if self._running else 0

    @property
    def graph(self) -> GraphView:
        """The directed graph: parents, children, sizes and a drawing."""
        return GraphView(self._compiled)

    def adapt(self, n_iter: int = 1000) -> None:
        """Tune the samplers for this many more iterations."""
        self._chains.adapt(_count("n_iter", n_iter))

    def update(self, n_iter: int = 1) -> None:
        """Run and discard this many iterations."""
        self._chains.run(_count("n_iter", n_iter))

    def sample(
        self, names: str | Iterable[str] | None = None, n_iter: int = 1000, n_burnin: int = 0, thin: int = 1
    ) -> Samples:
        """Continue the chains, and return every ``thin``-th of ``n_iter`` iterations after the burn-in."""
        n_iter, n_burnin, thin = _count("n_iter", n_iter, 1), _count("n_burnin", n_burnin), _count("thin", thin, 1)
        if n_iter < thin:
            raise JagsError(
                f"n_iter is {n_iter} and thin is {thin}, so no draw would be kept",
                cure="n_iter counts iterations before thinning.",
            )
        recording = self._new_recording(names, n_iter // thin, thin, self.iteration + n_burnin)
        self.update(n_burnin)
        self._recording = recording
        self._chains.run(n_iter // thin * thin, recording)
        self._recording = None
        return self._samples(recording)

    def _monitoring(self, names: str | Iterable[str] | None) -> Monitoring:
        key = None if names is None else (names,) if isinstance(names, str) else tuple(map(str, names))
        if key not in self._monitorings:
            self._monitorings[key] = Monitoring(self._joint, key, self._compiled.coding.dimensions)
        return self._monitorings[key]

    def _new_recording(self, names: str | Iterable[str] | None, count: int, thin: int, origin: int) -> Recording:
        monitoring, parameters = self._monitoring(names), len(self._joint.coordinates)
        shape = (self.n_chains, count, len(monitoring.slots))
        if 8 * math.prod(shape) > _physical_memory():
            problem = f"{' x '.join(map(str, shape))} draws (chain x draw x column) need {8e-9 * math.prod(shape):,.0f} GB, more than this machine has"
            raise JagsError(problem, cure="Monitor fewer variables, or thin.")
        stride = math.ceil(
            count * self.n_chains / max(min(_MOST_KEPT, _KEPT_BUDGET // max(parameters, 1)), self.n_chains)
        )
        return Recording(
            monitoring, origin, thin, np.empty(shape), stride, np.empty((self.n_chains, count // stride, parameters))
        )

    def _samples(self, recording: Recording) -> Samples:
        iterations = recording.origin + recording.thin * np.arange(1, recording.draws.shape[1] + 1)
        fit = Fitted(self._compiled, recording.kept, iterations[recording.stride - 1 :: recording.stride])
        return Samples(recording.draws, recording.monitoring.monitors, iterations, fit)

    def state(self) -> list[dict[str, Any]]:
        """Each chain's current values, in a form that ``inits`` accepts."""
        latent = [(v, v.roles == Role.STOCHASTIC) for v in sorted(self._joint.graph.variables, key=lambda v: v.name)]
        latent = [(variable, marks) for variable, marks in latent if marks.any()]
        steps = self._joint.steps_for(*[variable.slots[marks] for variable, marks in latent])
        program, result = Program([step.instruction() for step in steps], hot=False), []
        for state in self._chains.states:
            program.run(state)
            arrays = {
                v.name: np.where(marks, state.values[v.slots], np.nan).reshape(v.shape, order="F")
                for v, marks in latent
            }
            result.append({name: array.item() if array.shape == (1,) else array for name, array in arrays.items()})
        return result

    def samplers(self) -> pd.DataFrame:
        """Which method updates which nodes, and why."""
        from pyjags_lite.engine.report import plan_table

        return plan_table(self._chains)


def jags_model(
    model: str | os.PathLike[str],
    data: Any = None,
    inits: Any = None,
    n_chains: int = 4,
    n_adapt: int = 1000,
    seed: int | None = None,
    samplers: str = "auto",
) -> Model:
    """Compile a model, given as its text or its path, then start its chains and adapt them."""
    n_adapt = _count("n_adapt", n_adapt)
    compiled = Model(model, data, n_chains, seed, samplers)
    compiled.initialize(inits)
    compiled.adapt(n_adapt)
    return compiled


def coda_samples(model: Model, names: str | Iterable[str] | None, n_iter: int, thin: int = 1) -> Samples:
    """``model.sample``, under rjags's name."""
    return model.sample(names, n_iter, thin=thin)
