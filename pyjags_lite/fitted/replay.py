"""Computes some slots of a model at each of many draws, in native code."""

from collections.abc import Iterable, Sequence

import numpy as np

from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.definitions import Step
from pyjags_lite.native.dependencies import schedule
from pyjags_lite.native.memory import ITERATION_KEY, State
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.program import Program
from pyjags_lite.native.runtime import doubles, run, words

_FEWEST_HOT_ROWS = 500  # over a few thousand draws, fewer take less time than optimising their kernels
_BLOCK_SIZE = 2**17  # values worked on at a time, so that the temporaries stay in cache


@native
def _replay(
    address: int,
    program: int,
    inputs: np.ndarray,
    points: np.ndarray,
    keys: np.ndarray,
    outputs: np.ndarray,
    results: np.ndarray,
) -> None:
    state = doubles(address)
    for draw in range(len(points)):
        for column in range(len(inputs)):
            state[inputs[column]] = points[draw, column]
        words(state)[ITERATION_KEY] = keys[draw]
        run(state, program, 0)
        for column in range(len(outputs)):
            results[draw, column] = state[outputs[column]]


def joined(slots: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int32), *slots]).astype(np.int32)


def positions(among: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    order = np.argsort(among)
    return order[np.searchsorted(among, wanted, sorter=order)]


def blocks(count: int, width: int) -> list[slice]:
    """Runs of draws, each of a size that is quick to work on."""
    length = max(1, _BLOCK_SIZE // max(width, 1))
    return [slice(first, first + length) for first in range(0, count, length)]


class Replay:
    """A function from the values of ``inputs`` to those of ``outputs``. ``extra`` are steps that the joint lacks."""

    def __init__(self, joint: Joint, inputs: np.ndarray, outputs: np.ndarray, extra: Sequence[Step] = ()) -> None:
        self._inputs, self._outputs, self._slots = joined([inputs]), joined([outputs]), joint.graph.space.slots
        steps = joint.inliner.steps_for([self._outputs, *[slots for step in extra for slots in step.read()]])
        if extra:
            steps = schedule([*steps, *extra], self._slots.size)
        hot = sum(step.rows for step in steps) >= _FEWEST_HOT_ROWS
        self._program = Program([step.instruction() for step in steps], hot=hot)
        self._state = State(self._slots)

    def __call__(self, points: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """(point, output). ``rng`` is for programs that draw."""
        keys = np.zeros(len(points), np.int64) if rng is None else rng.integers(2**63, size=len(points))
        points, results = np.ascontiguousarray(points, float), np.empty((len(points), len(self._outputs)))
        assert points.shape[1] == len(self._inputs)
        _replay(self._state.address, self._program.address, self._inputs, points, keys, self._outputs, results)
        return results

    def total(self, points: np.ndarray) -> np.ndarray:
        """The sum of the outputs at each point."""
        with np.errstate(invalid="ignore"):
            return np.concatenate([self(points[part]).sum(axis=1) for part in blocks(len(points), len(self._outputs))])
