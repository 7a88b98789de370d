"""The native loop of a chain: sweep, and at kept iterations compute and copy out the monitored values."""

from __future__ import annotations

import math
from typing import NamedTuple

from pyjags_lite.native.memory import CHAIN_KEY, ITERATION_KEY
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.runtime import Pointer, at, call, doubles, run, slots, unpack, words

_KEY_STEP = 0x2545F4914F6CDD1D


class Job(NamedTuple):
    sweep: int  # (function, plan) of each update
    updates: int
    origin: int = 0  # the iteration counter when recording began
    thin: int = 0  # 0 records nothing
    program: int = 0
    columns: int = 0
    column_count: int = 0
    draws: int = 0
    fault: int = 0
    stride: int = 0  # every so many draws also keep the parameters
    parameters: int = 0
    parameter_count: int = 0
    kept: int = 0


@native
def _copy_out(state: Pointer, table: int, count: int, out: int, row: int) -> bool:
    """Returns whether a value is NaN."""
    target, undefined = at(doubles(out), row * count), False
    for column in range(count):
        target[column] = value = state[slots(table)[column]]
        undefined |= math.isnan(value)
    return undefined


@native
def _set_key(state: Pointer, iteration: int) -> None:
    """Forward draws come from this key, and leave the chain's own generator alone."""
    key = (words(state)[CHAIN_KEY] + iteration) * _KEY_STEP
    words(state)[ITERATION_KEY] = (key ^ (key >> 29)) * _KEY_STEP


@native
def advance(state: Pointer, address: int, counter: int, last: int) -> None:
    """Run until the iteration counter at ``counter`` is ``last``, or stop early after a draw that is undefined."""
    job = unpack(address, Job)
    sweep, iteration = words(job.sweep), words(counter)[0]
    row, phase = divmod(iteration - job.origin, job.thin) if job.thin else (0, 0)
    until_kept = job.stride - row % job.stride if job.stride else -1
    while iteration < last:
        for update in range(job.updates):
            call(sweep[2 * update], state, sweep[2 * update + 1])
        iteration, phase = iteration + 1, phase + 1
        if phase == job.thin:
            _set_key(state, iteration)
            run(state, job.program, 0)
            state[job.fault] += _copy_out(state, job.columns, job.column_count, job.draws, row)
            row, phase, until_kept = row + 1, 0, until_kept - 1
            if until_kept == 0:
                until_kept = job.stride
                _copy_out(state, job.parameters, job.parameter_count, job.kept, row // job.stride - 1)
            if state[job.fault] > 0:
                break
    _set_key(state, iteration)  # so that the state does not depend on which iterations were kept
    words(counter)[0] = iteration
