"""Runs a model's chains: on threads, in step with one another, in chunks short enough for Ctrl-C to work."""

from __future__ import annotations

import ctypes
import math
import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyjags_lite.engine import sweeps
from pyjags_lite.engine.diagnosis import undefined_value
from pyjags_lite.engine.monitors import Monitoring
from pyjags_lite.engine.parameters import by_name
from pyjags_lite.engine.progress import Progress
from pyjags_lite.engine.threads import building, for_each, one_blas_thread, uninterrupted
from pyjags_lite.graph.joint import Joint
from pyjags_lite.native import memory
from pyjags_lite.native.memory import State
from pyjags_lite.native.program import entry_point
from pyjags_lite.native.runtime import Packed
from pyjags_lite.samplers import planner
from pyjags_lite.samplers.update import Sweep, Update

_CHUNK_SECONDS, _SECONDS_WORTH_THREADS = 0.2, 3e-4


@dataclass(eq=False)
class Recording:
    """Where a run's draws go. ``kept`` has every ``stride``-th draw's parameters, or none if that is 0."""

    monitoring: Monitoring
    origin: int
    thin: int
    draws: np.ndarray  # (chain, draw, column)
    stride: int
    kept: np.ndarray  # (chain, kept draw, coordinate in the order of ``by_name``)
    count: int = 0  # draws so far


class Chains:
    """``stages`` lists the plans made so far: "gibbs", "gradient", and "beside" for Gibbs moves added to the latter."""

    def __init__(self, joint: Joint, states: list[State], automatic: bool) -> None:
        self.joint, self.states, self.automatic = joint, states, automatic
        self.iteration = 0
        self.stages: list[str] = []
        self.wide_counts: list[int] = []  # slots that the gradient plan moves as if they were continuous
        self._updates: list[Update] = []
        self._sweep = Sweep(self._updates)
        self._own_slots: list[range] = []
        self._seconds_each = math.inf
        self._timed: Monitoring | None = None  # what was recorded while that was measured
        self._compiled: Sweep | None = None  # the sweep that ``_unrecorded`` runs
        self._unrecorded = Packed(())
        self._counters = [(ctypes.c_int64 * 16)() for _ in states]  # of iterations, padded to keep cache lines apart

    @property
    def updates(self) -> list[Update]:
        if not self.stages:
            self.plan("gibbs")
        return self._updates

    @building()
    def plan(self, stage: str) -> None:
        slots = self.joint.graph.space.slots
        first = slots.size
        if stage == "beside":
            self._updates = planner.with_gibbs_beside(self.joint, self._updates)
        else:
            self.stages, self._own_slots = [], []
            with one_blas_thread():
                self._updates = (
                    planner.automatic_updates(self.joint, self.wide_counts)
                    if stage == "gradient"
                    else planner.plain_updates(self.joint)
                )
        self._sweep = Sweep(self._updates)
        self.stages.append(stage)
        self._own_slots.append(range(first, slots.size))
        self._seconds_each = math.inf
        for state in self.states:
            state.grow()
            for update in self._updates:
                update.forget(state)

    def drop_plan(self) -> None:
        self.stages, self._own_slots = [], []

    def persistent_slots(self) -> np.ndarray:
        """All that a chain is: with the same ``stages`` planned, these slots' values continue it exactly."""
        header = np.arange(memory.ADAPTING, memory.KEYED_GENERATOR)
        own = [np.arange(slots.start, slots.stop) for slots in self._own_slots]
        return np.concatenate([header, self.joint.coordinates, self.joint.is_stored.nonzero()[0], *own])

    @cached_property
    def parameter_slots(self) -> np.ndarray:
        """The coordinates, in the order in which they are kept."""
        return self.joint.coordinates[by_name(self.joint)].astype(np.int32)

    def first_slots(self) -> list[int]:
        """Where each stage's own slots begin."""
        return [slots.start for slots in self._own_slots]

    def get_ready(self) -> None:
        """Plan and compile the sweep now, and not in the first run."""
        self._jobs(None)

    def run_window(self, length: int, share: float, progress: Progress) -> None:
        """Iterations in which the updates tune themselves. They end a ``share`` of the way through adaptation."""
        updates, jobs = self.updates, self._jobs(None)

        def end_window(chain: int) -> None:
            self.states[chain].words[memory.ADAPTING] = 0
            for update in updates:
                update.end_window(self.states[chain], share)

        for state in self.states:
            state.words[memory.ADAPTING] = 1
            for update in updates:
                update.begin_window(state, share, length)
        try:
            self._advance(jobs, length, progress, None)
        finally:
            with uninterrupted():
                for_each(end_window, len(self.states), threaded=True)

    def run(self, iterations: int, recording: Recording | None, progress: Progress) -> None:
        """If this is interrupted, the chains are all at ``iteration``, with their draws so far recorded."""
        if iterations:
            jobs = self._jobs(recording)
            for state in self.states:
                state.words[memory.ADAPTING] = 0  # Ctrl-C may have come just as a window began
            self._advance(jobs, iterations, progress, recording)

    def _jobs(self, recording: Recording | None) -> list[Packed]:
        count = len(self.updates)  # plans the sweep, if that is still to do
        if self._compiled is not self._sweep:
            with building():
                self._unrecorded, self._compiled = Packed(sweeps.Job(self._sweep.address, count)), self._sweep
        for state in self.states:
            state.grow()
        if recording is None:
            return [self._unrecorded] * len(self.states)
        watch, coordinates = recording.monitoring, self.parameter_slots
        sweep = self._sweep.address
        shared = (sweep, count, recording.origin, recording.thin, watch.program, watch.slots, len(watch.slots))
        return [
            Packed(sweeps.Job(*shared, draws, watch.fault, recording.stride, coordinates, len(coordinates), kept))  # type: ignore[arg-type]
            for draws, kept in zip(recording.draws, recording.kept, strict=True)
        ]

    def _advance(self, jobs: list[Packed], iterations: int, progress: Progress, recording: Recording | None) -> None:
        advance, addresses = entry_point(sweeps.advance, 3), [job.address for job in jobs]
        end = self.iteration + iterations

        def run_chunk(chain: int) -> None:
            state, counter = self.states[chain], self._counters[chain]
            counter[0] = self.iteration
            while counter[0] < last:
                advance(state.address, addresses[chain], ctypes.addressof(counter), last)
                if recording and state.values[recording.monitoring.fault] > 0:
                    snapshots[chain] = state.values.copy()
                    state.values[recording.monitoring.fault] = -math.inf  # the rest of the chunk need not stop

        snapshots: dict[int, np.ndarray] = {}
        if self._timed is not (watched := recording.monitoring if recording else None):
            self._seconds_each, self._timed = math.inf, watched  # monitors can cost far more than the sweep
        chunk = 1 if self._seconds_each == math.inf else max(1, int(_CHUNK_SECONDS / 4 / self._seconds_each))
        while self.iteration < end:
            last, began = min(self.iteration + chunk, end), time.perf_counter()
            count = last - self.iteration
            with uninterrupted():
                for_each(run_chunk, len(jobs), _SECONDS_WORTH_THREADS < count * self._seconds_each)
                self.iteration = last
                if recording:
                    recording.count = (last - recording.origin) // recording.thin
                    self._explain(recording.monitoring, snapshots)
            self._seconds_each = (time.perf_counter() - began) / count
            chunk = max(1, min(30 * count, int(_CHUNK_SECONDS / self._seconds_each)))
            progress.advance(count)

    def _explain(self, monitoring: Monitoring, snapshots: dict[int, np.ndarray]) -> None:
        """Raise an error about an undefined draw, unless it came from infinities."""
        while snapshots:
            scratch = State(self.joint.graph.space.slots)
            scratch.restore(snapshots.pop(min(snapshots)))
            with building():
                error = undefined_value(self.joint, scratch, monitoring.steps)
            if error:
                for state in self.states:
                    state.values[monitoring.fault] = 0
                raise error
