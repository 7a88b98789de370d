"""The native loop of a chain: sweep, and at kept iterations compute and copy out the monitored values."""

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.native.memory import (
    CHAIN_KEY,
    DIVERGENCES,
    ITERATION_KEY,
    MODE,
    PATH_STEP_SIZE,
    PATH_STEPS,
    STATISTIC_BITS,
    STEP_SIZE_UNIT,
)
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.program import Program
from pyjags_lite.native.records import Doubles, SlotList, unpack
from pyjags_lite.native.runtime import Pointer, at, run, words
from pyjags_lite.samplers.update import Sweep, run_sweep

_KEY_STEP = 0x2545F4914F6CDD1D


class Output(NamedTuple):
    slots: SlotList = np.zeros(0)
    width: int = 0
    rows: Doubles = np.zeros(0)


class Job(NamedTuple):
    sweep: Sweep
    origin: int = 0  # the iteration counter when recording began
    thin: int = 0  # 0 records nothing
    monitors: Program | int = 0
    fault: int = 0  # a slot that counts undefined draws
    draws: Output = Output()
    stride: int = 0  # every so many draws also keep the parameters
    parameters: Output = Output()
    keeps_statistics: bool = False
    statistics: Doubles = np.zeros(0)  # zeros, so that a plan with nothing to tell need not touch their memory


@native
def _copy_out(state: Pointer, output: Output, row: int) -> bool:
    """Returns whether a value is NaN."""
    target, undefined = at(output.rows, row * output.width), False
    for column in range(output.width):
        target[column] = value = state[output.slots[column]]
        undefined |= math.isnan(value)
    return undefined


@native
def _statistics(state: Pointer) -> int:
    """A value too large for its bits is recorded as the largest that fits."""
    values, word = (state[DIVERGENCES], state[PATH_STEPS], state[PATH_STEP_SIZE] / STEP_SIZE_UNIT, state[MODE]), 0
    for field in range(len(values)):
        first, end = STATISTIC_BITS[field], STATISTIC_BITS[field + 1]
        word |= min(int(values[field]), (1 << (end - first)) - 1) << first
    return word


@native
def _set_key(state: Pointer, iteration: int) -> None:
    """Forward draws come from this key, and leave the chain's own generator alone."""
    key = (words(state)[CHAIN_KEY] + iteration) * _KEY_STEP
    words(state)[ITERATION_KEY] = (key ^ (key >> 29)) * _KEY_STEP


@native
def advance(state: Pointer, address: int, counter: int, last: int) -> None:
    """Run until the iteration counter at ``counter`` is ``last``, or stop early after a draw that is undefined."""
    job = unpack(address, Job)
    iteration = words(counter)[0]
    row, phase = divmod(iteration - job.origin, job.thin) if job.thin else (0, 0)
    until_kept = job.stride - row % job.stride if job.stride else -1
    if phase == 0:
        state[DIVERGENCES] = 0  # a run that was cut short may have left some
    while iteration < last:
        run_sweep(state, job.sweep)
        iteration, phase = iteration + 1, phase + 1
        if phase == job.thin:
            _set_key(state, iteration)
            run(state, job.monitors, 0)
            state[job.fault] += _copy_out(state, job.draws, row)
            if job.keeps_statistics and (state[PATH_STEPS] or state[MODE]):
                words(job.statistics)[row] = _statistics(state)
            state[DIVERGENCES] = 0
            row, phase, until_kept = row + 1, 0, until_kept - 1
            if until_kept == 0:
                until_kept = job.stride
                _copy_out(state, job.parameters, row // job.stride - 1)
            if state[job.fault] > 0:
                break
    # The state must not depend on which iterations were kept.
    _set_key(state, iteration)
    if not job.thin:
        state[DIVERGENCES] = 0
    words(counter)[0] = iteration
