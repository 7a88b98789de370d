"""A compiled model with its chains, on arguments that are already checked."""

import math
import os
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from pyjags_lite.engine.chains import Chains
from pyjags_lite.engine.inits import chain_seed, offered_values, warn_of_unused
from pyjags_lite.engine.monitors import Monitoring
from pyjags_lite.engine.recording import Recording
from pyjags_lite.engine.starts import Starter
from pyjags_lite.engine.threads import building
from pyjags_lite.engine.warm_up import warm_up
from pyjags_lite.errors import JagsError
from pyjags_lite.fitted import Fitted
from pyjags_lite.formats import Values
from pyjags_lite.graph.variables import Role
from pyjags_lite.native.memory import NAN_SLOT, State, sparse_zeros
from pyjags_lite.native.program import Program
from pyjags_lite.posterior.monitor import Monitor
from pyjags_lite.posterior.samples import Samples
from pyjags_lite.posterior.sampling import Statistics, Survey
from pyjags_lite.posterior.storage import Usage
from pyjags_lite.runs.source import Source

MOST_KEPT, _KEPT_BUDGET = 4000, 25_000_000  # parameter vectors over all chains, and their numbers

Allocator = Callable[[str, tuple[int, ...]], np.ndarray]


@cache
def memory_limit() -> float:
    """The bytes of this machine, or of this container if it has fewer."""
    limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf
    try:
        return min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except OSError, ValueError:
        return limit


def in_memory(name: str, shape: tuple[int, ...]) -> np.ndarray:
    try:
        if 8 * math.prod(shape) <= memory_limit():
            return sparse_zeros(math.prod(shape), float).reshape(shape) if name == "statistics" else np.empty(shape)
    except MemoryError:
        pass
    size = f"{' x '.join(map(str, shape))} draws (chain x draw x column) need {8e-9 * math.prod(shape):,.1f} GB"
    cure = "Monitor fewer variables or thin; keep only means and variances with moments(); or pass checkpoint=path."
    raise JagsError(f"{size}, more memory than there is", cure=cure)


class Runner:
    def __init__(self, source: Source, n_chains: int, automatic: bool) -> None:
        self.source, self.n_chains, self.automatic = source, n_chains, automatic
        self.compiled = source.compile()
        self.joint = self.compiled.joint
        self.started: Chains | None = None
        self.adapted = 0  # iterations
        self.unfinished: Recording | None = None
        self._monitorings: dict[tuple[str, ...] | None, Monitoring] = {}

    @property
    def chains(self) -> Chains:
        return self.started or self.start([Values()] * self.n_chains)

    @property
    def iteration(self) -> int:
        return self.started.iteration if self.started else 0

    def start(self, inits: Sequence[Values], was_saved: bool = False) -> Chains:
        with building():
            warn_of_unused(self.joint.graph, inits)
            starter, states = Starter(self.joint, was_saved), []
            for chain, values in enumerate(inits):
                seed = chain_seed(self.source.seed, self.source.seeded, values, chain)
                states.append(state := State(self.joint.graph.space.slots, seed))
                starter.start(state, offered_values(self.compiled, values), np.random.default_rng(seed.spawn(1)[0]))
        self.started, self.adapted, self.unfinished = Chains(self.joint, states, self.automatic), 0, None
        return self.started

    def adapt(self, iterations: int) -> None:
        chains = self.chains
        before = chains.iteration
        try:
            warm_up(chains, iterations)
        finally:
            self.adapted += self.iteration - before

    def monitoring(self, names: tuple[str, ...] | None) -> Monitoring:
        if names not in self._monitorings:
            with building():
                self._monitorings[names] = Monitoring(self.joint, names, self.compiled.coding.dimensions)
        return self._monitorings[names]

    def names_of(self, monitoring: Monitoring) -> tuple[str, ...] | None:
        return next(names for names, known in self._monitorings.items() if known is monitoring)

    def node_counts(self) -> list[int]:
        """How many stochastic elements are unobserved, and how many observed."""
        roles = self.joint.graph.variables.roles()
        return [int(np.count_nonzero(roles == role)) for role in (Role.STOCHASTIC, Role.OBSERVED)]

    def recording(
        self, names: tuple[str, ...] | None, origin: int, count: int, thin: int, allocate: Allocator = in_memory
    ) -> Recording:
        """Room for ``count`` draws a chain, the first ``thin`` iterations after ``origin``."""
        monitoring, parameters = self.monitoring(names), len(self.joint.coordinates)
        most = max(min(MOST_KEPT, _KEPT_BUDGET // max(parameters, 1)) // self.n_chains, 1)
        stride = math.ceil(count / most)
        draws = allocate("draws", (self.n_chains, count, len(monitoring.slots)))
        kept = allocate("kept", (self.n_chains, count // stride, parameters))
        statistics = allocate("statistics", (self.n_chains, count, 1))
        return Recording(monitoring, origin, thin, draws, stride, kept, statistics=statistics)

    def samples(self, recording: Recording) -> Samples:
        """The draws recorded so far."""
        count, stride = recording.count, recording.stride
        iterations = recording.origin + recording.thin * np.arange(1, count + 1)
        kept = np.ascontiguousarray(recording.kept[:, : count // stride if stride else 0])
        fit = Fitted(self.compiled, kept, iterations[stride - 1 :: stride]) if kept.shape[1] else None
        statistics = (
            None if recording.statistics is None else Statistics(recording.statistics[:, :count, 0].view(np.int64))
        )
        draws, monitors = recording.draws[:, :count], recording.monitoring.monitors
        return Samples(draws, monitors, iterations, fit, self._usage, statistics, self._survey(monitors))

    def _survey(self, monitors: Sequence[Monitor]) -> Survey | None:
        """A symmetry of variables that nobody looks at is not worth a remark."""
        survey = self.chains.survey
        if survey and {monitor.variable for monitor in monitors}.isdisjoint(survey.symmetry.split(", ")):
            return survey._replace(symmetry="")
        return survey

    @cached_property
    def _usage(self) -> Usage:
        return Usage(self.node_counts()[1], sum(unused.values for unused in self.compiled.unused))

    @cached_property
    def _latent(self) -> tuple[dict[str, np.ndarray], Program]:
        """The slots of the unobserved stochastic elements, in their variables' shapes, and what updates them."""
        variables = sorted(self.joint.graph.variables, key=lambda variable: variable.name)
        latent = [(v, marks) for v in variables if (marks := v.roles == Role.STOCHASTIC).any()]
        with building():
            steps = self.joint.steps_for(*[variable.slots[marks] for variable, marks in latent])
            program = Program([step.instruction() for step in steps], hot=False)
        return {v.name: np.where(marks, v.slots, NAN_SLOT).reshape(v.shape, order="F") for v, marks in latent}, program

    def values(self) -> list[dict[str, np.ndarray]]:
        """Each chain's unobserved stochastic elements, with NaN elsewhere."""
        (latent, program), states = self._latent, self.chains.states
        for state in states:
            program.run(state)
        return [{name: state.values[slots] for name, slots in latent.items()} for state in states]
