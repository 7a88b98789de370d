"""Runs a model's chains: on threads, in step with one another, in chunks short enough for Ctrl-C to work."""

import ctypes
import math
import time
from enum import StrEnum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyjags_lite.engine import sweeps
from pyjags_lite.engine.diagnosis import undefined_value
from pyjags_lite.engine.monitors import Monitoring
from pyjags_lite.engine.parameters import by_name
from pyjags_lite.engine.progress import Progress
from pyjags_lite.engine.recording import Recording
from pyjags_lite.engine.threads import building, for_each, one_blas_thread, uninterrupted
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native import memory
from pyjags_lite.native.memory import State
from pyjags_lite.native.program import Program, entry_point
from pyjags_lite.native.records import Packed
from pyjags_lite.posterior.sampling import Survey
from pyjags_lite.samplers import planner
from pyjags_lite.samplers.plan import Options, Plan
from pyjags_lite.samplers.update import Phase, Sweep

_CHUNK_SECONDS, _SECONDS_WORTH_THREADS = 0.2, 3e-4
_MOST_WATCHED = 2_000_000  # numbers that a window keeps of each chain, which bounds the memory of a long warm-up
NO_SLOTS = np.zeros(0, np.int32)


class Planning(StrEnum):
    GIBBS = auto()
    GRADIENT = auto()
    GIBBS_BESIDE = auto()  # adds to the gradient plan
    HOPS = auto()  # adds to any plan


class Bookmark(NamedTuple):
    """A plan, and the chains as it left them."""

    plan: Plan
    planned: dict[Planning, range]
    unrecorded: Packed[sweeps.Job] | None
    words: list[np.ndarray]


class Chains:
    def __init__(self, joint: Joint, states: list[State], automatic: bool) -> None:
        self.joint, self.states, self.automatic = joint, states, automatic
        self.iteration = 0
        self.planned: dict[Planning, range] = {}  # what made the plan, and the slots that each took
        self.findings: list[str] = []  # what the warm-up found and chose, for reports
        self.is_warm = False  # a first warm-up of the gradient plan has run to its end
        self.survey: Survey | None = None
        self._plan: Plan
        self._unrecorded: Packed[sweeps.Job] | None = None
        self._seconds_each = math.inf
        self._timed: Monitoring | None = None  # what was recorded while that was measured
        self._counters = [(ctypes.c_int64 * 16)() for _ in states]  # of iterations, padded to keep cache lines apart

    @property
    def plan(self) -> Plan:
        if not self.planned:
            self.replan(Planning.GIBBS)
        return self._plan

    @building()
    def replan(self, how: Planning, options: Options | None = None) -> None:
        slots = self.joint.graph.space.slots
        first = slots.size
        if how is Planning.GIBBS_BESIDE:
            self._plan = planner.with_gibbs_beside(self._plan)
        elif how is Planning.HOPS:
            self._plan = planner.with_hops(self._plan, (options or Options()).components)
        else:
            self.drop_plan()
            with one_blas_thread():
                self._plan = (
                    planner.gradient_plan(self.joint, options or Options())
                    if how is Planning.GRADIENT
                    else planner.gibbs_plan(self.joint)
                )
        self.planned, self._unrecorded = {**self.planned, how: range(first, slots.size)}, None
        self._take_up_plan()

    def _take_up_plan(self) -> None:
        self._seconds_each = math.inf
        if self._plan.hamiltonian:
            self._plan.hamiltonian.alone = not self._plan.gibbs
        for state in self.states:
            state.grow()
            for update in self._plan.updates:
                update.forget(state)

    def bookmark(self) -> Bookmark:
        plan, slots = self.plan, self.persistent_slots()
        return Bookmark(plan, self.planned, self._unrecorded, [state.words[slots] for state in self.states])

    def return_to(self, bookmark: Bookmark) -> None:
        """Take up an earlier plan, with its tuning, where it left the chains."""
        with uninterrupted():
            self._plan, self.planned, self._unrecorded, words = bookmark
            slots = self.persistent_slots()
            for state, own in zip(self.states, words, strict=True):
                state.words[slots] = own
            self._take_up_plan()

    def drop_plan(self) -> None:
        self.planned = {}

    def persistent_slots(self) -> np.ndarray:
        """All that a chain is: with the same plan, these slots' values continue it exactly."""
        header = np.arange(memory.ADAPTING, memory.KEYED_GENERATOR)
        own = [np.arange(slots.start, slots.stop) for slots in self.planned.values()]
        return np.concatenate([header, self.joint.coordinates, self.joint.is_stored.nonzero()[0], *own])

    @cached_property
    def parameter_slots(self) -> np.ndarray:
        """The coordinates, in the order in which they are kept."""
        return self.joint.coordinates[by_name(self.joint)].astype(np.int32)

    def get_ready(self) -> None:
        """Plan and compile the sweep now, and not in the first run."""
        self._jobs(None)

    def run_window(self, length: int, phase: Phase | None, progress: Progress, watched: np.ndarray) -> np.ndarray:
        """Iterations in which the updates tune themselves, unless there is no phase.

        Returns the watched slots' last draws, as (chain, iteration, slot).
        """
        updates, jobs = self.plan.updates, self._jobs(None)
        kept = min(length, 2 + _MOST_WATCHED // len(watched)) if len(watched) else 0
        draws = np.empty((len(jobs), kept, len(watched)))

        def end_window(chain: int) -> None:
            self.states[chain].words[memory.ADAPTING] = 0
            if phase:
                for update in updates:
                    update.end_window(self.states[chain], phase)

        if phase:
            for state in self.states:
                state.words[memory.ADAPTING] = 1
                for update in updates:
                    update.begin_window(state, phase, length)
        try:
            self._advance(jobs, length - kept, progress, None)
            if kept:
                job = jobs[0].record._replace(
                    origin=self.iteration, thin=1, monitors=Program([]), fault=memory.NAN_SLOT
                )
                jobs = [Packed(job._replace(draws=sweeps.Output(watched, len(watched), rows))) for rows in draws]
                self._advance(jobs, kept, progress, None)
        finally:
            with uninterrupted():
                for_each(end_window, len(self.states), threaded=True)
        return draws

    def run(self, iterations: int, recording: Recording | None, progress: Progress) -> None:
        """If this is interrupted, the chains are all at ``iteration``, with their draws so far recorded."""
        if iterations:
            jobs = self._jobs(recording)
            for state in self.states:
                state.words[memory.ADAPTING] = 0  # Ctrl-C may have come just as a window began
            self._advance(jobs, iterations, progress, recording)

    def _jobs(self, recording: Recording | None) -> list[Packed]:
        plan = self.plan
        if self._unrecorded is None:
            job = Packed(sweeps.Job(Sweep(plan.updates)))
            with building():
                job.address  # noqa: B018 (compiles the sweep)
            self._unrecorded = job
        for state in self.states:
            state.grow()
        if recording is None:
            return [self._unrecorded] * len(self.states)
        sweep = self._unrecorded.record.sweep
        return [Packed(recording.job(sweep, self.parameter_slots, chain)) for chain in range(len(self.states))]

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
