"""Finds each chain a valid start: the user's values as given, and the rest near typical values."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyjags_lite.engine.diagnosis import impossible_data, no_start_found
from pyjags_lite.engine.inits import originals
from pyjags_lite.errors import ModelError, warn
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.nodes import Constraint, Nodes
from pyjags_lite.native.definitions import RoutineCall, slots_read
from pyjags_lite.native.evaluate import Evaluation
from pyjags_lite.native.memory import HAS_INITS, State
from pyjags_lite.samplers.repair import Redraw, Repair
from pyjags_lite.samplers.ties.equalities import refuse_equalities
from pyjags_lite.samplers.ties.finding import Ties, find_ties
from pyjags_lite.samplers.ties.solving import solve_equations
from pyjags_lite.samplers.ties.thresholds import refuse_thresholds
from pyjags_lite.symbolic import ops

# How far to stray from typical values, on the unconstrained scale. Badly scaled covariates need the small ones.
_JITTERS = (0.5, 0.03, 0.001, 1e-5)
ASTRAY = 1e3  # minus the mean term of a start that is dozens of sds from the data
_PATIENCE, _SWEEPS_AT_A_TIME = 30, 20
_INSET, _PROBED_INSETS = 21.0, (100.0, 110.0)  # minus the logs of distances from a bound
_HOMING_SWEEPS = 40  # a count left in the hundreds would drag the first climb far along a ridge


class _Attempt(NamedTuple):
    faults: int  # factors that are not finite
    cost: float  # minus the sum of the others
    values: np.ndarray


def _badness(attempt: _Attempt) -> tuple[int, float]:
    return attempt.faults, attempt.cost


class Starter:
    """A model that ``was_saved`` opens even if some node cannot move, so that its draws are not lost."""

    def __init__(self, joint: Joint, was_saved: bool = False) -> None:
        self._joint, self._graph, self._was_saved = joint, joint.graph, was_saved
        self._start, self._factors = Evaluation(joint.starts), Evaluation(joint.factors)
        moves = joint.dependencies.descendants(joint.coordinates)
        slots = np.concatenate([joint.coordinates[:0], *[factor.slots for factor in joint.factors]])
        self._written = np.concatenate([slots, *[step.written for step in joint.starts]])
        self._terms, self._fixed_terms = slots[moves[slots]], slots[~moves[slots]]
        transformed = [free.elements[free.slots != free.elements] for free in joint.free]
        self._transformed = np.concatenate([joint.coordinates[:0], *transformed])
        self._has_room = False
        self._warned: set[str] = set()

    def start(self, state: State, offered: np.ndarray, generator: np.random.Generator) -> None:
        joint = self._joint
        state.grow()
        # Arrays of discrete nodes are mostly given values only so that JAGS will start.
        chosen = [free for free in joint.free if free.limits is None or free.nodes.variable.size == 1]
        state.values[HAS_INITS] = any(np.isfinite(offered[free.elements]).any() for free in chosen)
        wanted = self._with_locations(offered, generator) if self._mixtures else offered
        for free in joint.free:
            state.values[free.offered] = wanted[free.nodes.slots]
        state.values[joint.inset] = np.nan
        if not np.isnan(offered[self._transformed]).all() and self._can_start_on_bounds(state):
            state.values[joint.inset] = _INSET
        best = self._jittered(state, generator)
        if best.faults or best.cost > ASTRAY * len(self._terms):  # as from a Weibull shape of 1000
            state.values[joint.unit_start] = 1
            best = min(best, self._jittered(state, generator), key=_badness)
            state.values[joint.unit_start] = 0
        state.values[self._written] = best.values
        if best.faults:
            self._repair(state, offered)
        if not self._has_room:
            self._check_room(state)
        self._warn(state, offered)

    def _jittered(self, state: State, generator: np.random.Generator) -> _Attempt:
        best = self._attempt(state, _JITTERS[0], generator)
        for jitter in _JITTERS[1:]:
            attempt = self._attempt(state, jitter, generator)
            # A smaller jitter must be clearly better, so that chains start apart where they safely can.
            if not best.faults and (attempt.faults or attempt.cost >= best.cost - 20 - len(self._joint.coordinates)):
                break
            best = min(best, attempt, key=_badness)
        return best

    def _check_room(self, state: State) -> None:
        try:
            refuse_equalities(self._joint, state)
            refuse_thresholds(self._joint, state)
        except ModelError as error:
            if not self._was_saved:
                raise
            warn(f"{error}\nThe saved model is opened, but its draws do not follow the posterior.")
        self._has_room = True

    def _can_start_on_bounds(self, state: State) -> bool:
        """Whether some given values are on their bounds, and the density has a limit there that is not zero.

        No coordinate reaches a bound. On the way to one, only the Jacobians may keep changing the log density.
        """
        joint, attempts, points = self._joint, [], []
        for inset in (*_PROBED_INSETS, np.nan):
            state.values[joint.inset] = inset
            attempts.append(self._attempt(state, _JITTERS[-1], np.random.default_rng(0)))
            points.append(state.values[joint.coordinates])
            if len(points) == 2 and np.array_equal(*points):
                return False
        state.values[joint.inset] = np.nan
        near, nearer, elsewhere = attempts
        unexplained = nearer.cost - near.cost - abs(points[1] - points[0]).sum()
        return nearer.faults <= elsewhere.faults and abs(unexplained) < 0.1 + 1e-12 * abs(near.cost)

    def _attempt(self, state: State, jitter: float, generator: np.random.Generator) -> _Attempt:
        state.values[self._graph.jitter] = jitter
        self._start.run(state, generator)
        faults, terms = self._faults(state), state.values[self._terms]
        with np.errstate(over="ignore"):
            return _Attempt(len(faults), -float(terms[np.isfinite(terms)].sum()), state.values[self._written])

    def _faults(self, state: State) -> np.ndarray:
        self._factors.run(state)
        return self._terms[~np.isfinite(state.values[self._terms])]

    @cached_property
    def _repairs(self) -> list[Repair]:
        return [Repair(self._joint, free) for free in self._joint.free]

    @cached_property
    def _redraw(self) -> Redraw:
        return Redraw(self._joint)

    @cached_property
    def _ties(self) -> Ties | None:
        return find_ties(self._joint, [free for free in self._joint.free if free.limits is not None])

    def _repair(self, state: State, offered: np.ndarray) -> None:
        """Move latent counts first, then other nodes, and what the user gave only as a last resort."""
        if error := impossible_data(self._joint, state, self._faults(state)):
            raise error
        if self._ties:
            solve_equations(self._joint, self._ties, state, offered, untied=False)
            if not len(self._faults(state)):
                return
        before, values = len(self._faults(state)), state.values[self._joint.coordinates]
        self._redraw.run(state, offered)
        if not (after := len(self._faults(state))):
            return
        if after >= before:
            state.values[self._joint.coordinates] = values
        repairs = self._repairs
        state.grow()
        for repair in repairs:
            repair.begin(state)
        for discrete_only, spare_offered in ((True, True), (False, True), (True, False), (False, False)):
            active = [repair for repair in repairs if repair.allow(state, offered, discrete_only, spare_offered)]
            fewest, stalled = len(self._faults(state)), 0
            while active and fewest and stalled < _PATIENCE:
                for repair in active * _SWEEPS_AT_A_TIME:
                    repair.sweep(state, homing=False)
                faults = len(self._faults(state))
                fewest, stalled = (faults, 0) if faults < fewest else (fewest, stalled + 1)
            for repair in active * _HOMING_SWEEPS:
                repair.sweep(state, homing=True)
            if not len(faults_left := self._faults(state)):
                return
            if self._ties and not discrete_only and spare_offered:  # a lone total is seldom beyond the search
                solve_equations(self._joint, self._ties, state, offered, untied=True)
        refuse_equalities(self._joint, state)
        raise no_start_found(self._joint, state, faults_left)

    def _warn(self, state: State, offered: np.ndarray) -> None:
        variables = self._graph.variables
        if len(broken := self._fixed_terms[~np.isfinite(state.values[self._fixed_terms])]):
            for factor in self._joint.factors:  # as in JAGS, impossible data pass if they bear on nothing unknown
                about_unknowns = isinstance(factor.origin, Constraint) and not factor.origin.result.known
                if (about_unknowns or not factor.observed) and len(unusable := np.intersect1d(factor.slots, broken)):
                    raise no_start_found(self._joint, state, unusable)
            error = no_start_found(self._joint, state, broken)
            self._warn_once(str(error), f"{error}\nNothing unknown depends on it, so the run goes on.")
        elements = np.concatenate([self._joint.coordinates[:0], *[free.elements for free in self._joint.free]])
        if not len(given := elements[~np.isnan(offered[elements])]):
            return
        Evaluation(self._joint.steps_for(given)).run(state)
        changed = given[~np.isclose(state.values[given], offered[given], rtol=1e-3, atol=1e-8)]
        if len(changed):
            first, others = changed[0], f" and {len(changed) - 1} more" * (len(changed) > 1)
            value = f"{variables.name_of(first)} = {offered[first]:g}"
            change = f"{value} (now {state.values[first]:g}){others}"
            self._warn_once(value, f"initial values were impossible, and have been changed: {change}")

    def _warn_once(self, cause: str, message: str) -> None:
        """Chains that start from the same values meet the same trouble."""
        if cause not in self._warned:
            self._warned.add(cause)
            warn(message)

    def _with_locations(self, offered: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Spread a mixture's means over its data: one that starts far from all of them would stay empty for good."""
        hints = np.full(len(offered), np.nan)
        for nodes, means in self._mixtures:
            observations = self._graph.space.slots.image[nodes.slots]
            observations = np.log(observations) if nodes.distribution.name == "dlnorm" else observations
            count = means.shape[1]
            ranks = (np.arange(count) + generator.uniform(0.25, 0.75, count)) / count * nodes.count
            hints[means] = observations[: len(means), np.argsort(observations[0])[ranks.astype(int)]]
        return np.where(np.isnan(offered), hints, offered)

    @cached_property
    def _mixtures(self) -> list[tuple[Nodes, np.ndarray]]:
        """Observed nodes whose location is chosen among others, with those as (element, component)."""
        found, graph = [], self._graph
        for nodes in dict.fromkeys(f.origin for f in self._joint.factors if f.observed and isinstance(f.origin, Nodes)):
            if not nodes.distribution.located:
                continue
            location = nodes.parameters[0]
            if nodes.distribution.name == "dnormmix" and not location.known and not location.stored.args:
                means = np.unique(location.stored.array)[None]
            else:
                picks = [self._joint.inliner.expression(location[element]) for element in range(location.size)]
                if not all(pick.op is ops.pick for pick in picks):
                    continue
                means = np.array([np.unique(slots_read(pick)) for pick in picks])
            means = originals(graph, means)
            for call in graph.space.steps:
                if isinstance(call, RoutineCall) and call.routine.permutes:
                    inputs = np.arange(graph.space.slots.size)
                    inputs[(call.slots[:, None] + np.arange(call.size)).ravel()] = call.read()[0]
                    means = originals(graph, inputs[means])
            if np.isin(means, self._joint.coordinates).any() and means.max() < graph.space.slots.size:
                found.append((nodes, means))
        return found
