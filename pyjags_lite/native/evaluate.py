"""Computing definitions a few times, where compiling them would take longer than NumPy does."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pyjags_lite.native.definitions import Definition, Step
from pyjags_lite.native.memory import NAN_SLOT, State
from pyjags_lite.native.program import Program
from pyjags_lite.symbolic import Expr, ops, walk

_ROWS_AT_A_TIME = 8192  # so that the values of all the nodes stay in the cache


def _draw(node: Expr, parameters: list[np.ndarray], rows: int, generator: np.random.Generator) -> np.ndarray:
    name = node.op.name.removeprefix("random_")
    valid = np.ones(rows, bool)
    for position, parameter in enumerate(parameters):
        valid &= (parameter >= 0) & (parameter <= (1 if name == "binomial" and not position else 9e18))
    safe = [np.where(valid, parameter, 0) for parameter in parameters]
    if name == "binomial":
        safe = [safe[1].astype(np.int64), safe[0]]
    return np.where(valid, getattr(generator, name.replace("standard_uniform", "random"))(*safe, size=rows), np.nan)


def picked_values(pick: Expr, first: np.ndarray, offset: np.ndarray, values: np.ndarray) -> np.ndarray:
    inside = (offset >= 0) & (offset <= pick.tag.last) & (offset == np.floor(offset))
    return values[np.where(inside, first + offset, NAN_SLOT).astype(np.intp)]


def node_values(
    nodes: Sequence[Expr], values: np.ndarray, rows: int = 1, generator: Any = None, part: slice = slice(None)
) -> dict[Expr, np.ndarray]:
    """The value of every node of a ``walk``, given the state's values, for a ``part`` of so many rows."""
    found: dict[Expr, np.ndarray] = {}
    with np.errstate(all="ignore"):
        for node in nodes:
            arguments = [found[a] for a in node.args]
            if node.op.numpy:
                found[node] = np.asarray(node.op.numpy(*arguments), float)
            elif ops.is_random(node):
                found[node] = _draw(node, arguments, rows, generator)
            elif node.op is ops.pick:
                found[node] = picked_values(node, arguments[0], arguments[1], values)
            else:
                entries = node.array[part] if node.rows > 1 else node.array
                found[node] = entries if node.known else values[entries]
    return found


def value_of(expr: Expr, values: np.ndarray) -> np.ndarray:
    return node_values(walk([expr]), values)[expr]


def _assign(definition: Definition, nodes: list[Expr], state: State, generator: Any) -> None:
    for first in range(0, definition.rows, _ROWS_AT_A_TIME):
        slots = definition.slots[rows := slice(first, first + _ROWS_AT_A_TIME)]
        state.values[slots] = node_values(nodes, state.values, len(slots), generator, rows)[definition.expr]


class Evaluation:
    """Computes scheduled steps: in NumPy, but for recursions and routines, which run as cold native code."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._actions: list[Callable[[State, Any], None]] = []
        for plain, run in itertools.groupby(steps, lambda s: isinstance(s, Definition) and isinstance(s.level, int)):
            group: list[Any] = list(run)
            if plain:
                self._actions += [partial(_assign, step, walk([step.expr])) for step in group]
            else:
                program = Program([step.instruction() for step in group], hot=False)
                self._actions.append(lambda state, _, program=program: program.run(state))  # type: ignore[misc]

    def run(self, state: State, generator: np.random.Generator | None = None) -> None:
        state.grow()
        for action in self._actions:
            action(state, generator)
