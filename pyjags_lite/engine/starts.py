"""Finds each chain a valid start: the user's values as given, and the rest near typical values."""

from __future__ import annotations

import warnings
from functools import cached_property

import numpy as np

from pyjags_lite.engine.diagnosis import impossible_start
from pyjags_lite.engine.inits import originals
from pyjags_lite.errors import JagsWarning
from pyjags_lite.graph.joint import Joint
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.native.definitions import RoutineCall, slots_read
from pyjags_lite.native.evaluate import Evaluation
from pyjags_lite.native.memory import State
from pyjags_lite.samplers.repair import Repair
from pyjags_lite.symbolic import ops

# How far to stray from typical values, on the unconstrained scale. Badly scaled covariates need the small ones.
_JITTERS = (0.5, 0.03, 0.001, 1e-5)
_LOCATION_FAMILIES = ("dnorm", "dt", "dlogis", "ddexp", "dlnorm", "dmnorm", "dmnorm.vcov", "dmt", "dnormmix")
_PATIENCE, _SWEEPS_AT_A_TIME = 30, 20


class Starter:
    def __init__(self, joint: Joint) -> None:
        self._joint, self._graph = joint, joint.graph
        self._start, self._factors = Evaluation(joint.starts), Evaluation(joint.factors)
        moves = joint.dependencies.descendants(joint.coordinates)
        slots = np.concatenate([joint.coordinates[:0], *[factor.slots for factor in joint.factors]])
        self._terms, self._fixed_terms = slots[moves[slots]], slots[~moves[slots]]

    def start(self, state: State, offered: np.ndarray, generator: np.random.Generator) -> None:
        joint = self._joint
        state.grow()
        wanted = np.where(np.isnan(offered), self._locations(len(offered), generator), offered)
        for free in joint.free:
            state.values[free.offered] = wanted[free.nodes.slots]
        best: tuple[int, float, np.ndarray] | None = None
        for jitter in _JITTERS:
            state.values[self._graph.jitter] = jitter
            self._start.run(state, generator)
            faults, score = (
                len(self._faults(state)),
                float(np.nan_to_num(state.values[self._terms], nan=0, posinf=0, neginf=0).sum()),
            )
            # A smaller jitter must be clearly better, so that chains start apart where they safely can.
            if (
                best is not None
                and (faults, -score + 20 + len(joint.coordinates)) >= (best[0], -best[1])
                and not best[0]
            ):
                break
            if best is None or (faults, -score) < (best[0], -best[1]):
                best = faults, score, state.values.copy()
        assert best is not None
        state.values[:] = best[2]
        if best[0]:
            self._repair(state, offered)
        self._warn(state, offered)

    def _faults(self, state: State) -> np.ndarray:
        self._factors.run(state)
        return self._terms[~np.isfinite(state.values[self._terms])]

    @cached_property
    def _repairs(self) -> list[Repair]:
        return [Repair(self._joint, free) for free in self._joint.free]

    def _repair(self, state: State, offered: np.ndarray) -> None:
        """Move latent counts first, then other nodes, and what the user gave only as a last resort."""
        if error := impossible_start(self._joint, state, self._faults(state), certain_only=True):
            raise error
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
            for repair in active * _SWEEPS_AT_A_TIME:
                repair.sweep(state, homing=True)
            if not len(faults_left := self._faults(state)):
                return
        raise impossible_start(self._joint, state, faults_left, certain_only=False)  # type: ignore[misc]

    def _warn(self, state: State, offered: np.ndarray) -> None:
        variables = self._graph.variables
        if len(broken := self._fixed_terms[~np.isfinite(state.values[self._fixed_terms])]):
            error = impossible_start(self._joint, state, broken, certain_only=False)
            warnings.warn(f"{error}\nNothing unknown depends on it, so the run goes on.", JagsWarning, 5)
        elements = np.concatenate([self._joint.coordinates[:0], *[free.elements for free in self._joint.free]])
        if not len(given := elements[~np.isnan(offered[elements])]):
            return
        Evaluation(self._joint.steps_for(given)).run(state)
        changed = given[~np.isclose(state.values[given], offered[given], rtol=1e-3, atol=1e-8)]
        if len(changed):
            first, others = changed[0], f" and {len(changed) - 1} more" * (len(changed) > 1)
            change = f"{variables.name_of(first)} = {offered[first]:g} (now {state.values[first]:g}){others}"
            warnings.warn(f"initial values were impossible, and have been changed: {change}", JagsWarning, 5)

    def _locations(self, size: int, generator: np.random.Generator) -> np.ndarray:
        """Spread a mixture's means over its data: one that starts far from all of them would stay empty for good."""
        hints = np.full(size, np.nan)
        for nodes, means in self._mixtures:
            observations = self._graph.space.slots.image[nodes.slots]
            observations = np.log(observations) if nodes.distribution.name == "dlnorm" else observations
            count = means.shape[1]
            ranks = (np.arange(count) + generator.uniform(0.25, 0.75, count)) / count * nodes.count
            hints[means] = observations[: len(means), np.argsort(observations[0])[ranks.astype(int)]]
        return hints

    @cached_property
    def _mixtures(self) -> list[tuple[Nodes, np.ndarray]]:
        """Observed nodes whose location is chosen among others, with those as (element, component)."""
        found, graph = [], self._graph
        for nodes in dict.fromkeys(f.origin for f in self._joint.factors if f.observed and isinstance(f.origin, Nodes)):
            if nodes.distribution.name not in _LOCATION_FAMILIES:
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
                    inputs = dict(
                        zip(
                            (call.slots[:, None] + np.arange(call.size)).ravel().tolist(),
                            call.read()[0].tolist(),
                            strict=True,
                        )
                    )
                    means = originals(graph, np.vectorize(lambda slot, inputs=inputs: inputs.get(slot, slot))(means))
            if np.isin(means, self._joint.coordinates).any() and means.max() < graph.space.slots.size:
                found.append((nodes, means))
        return found
