"""The values that random subscripts can take, where few discrete nodes decide them."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pyjags_lite.errors import ModelError
from pyjags_lite.graph.building.scope import Scope
from pyjags_lite.graph.inline import Inliner
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.graph.variables import Role, Variable
from pyjags_lite.library.workspace import Workspace
from pyjags_lite.native.definitions import slots_read
from pyjags_lite.native.evaluate import value_of
from pyjags_lite.symbolic import Expr, Facts, data, loads, ops, substitute, take_all, walk
from pyjags_lite.syntax import tree

_MOST_TRIED = 2_000_000  # combinations times rows


class RandomReference(NamedTuple):
    node: tree.Reference
    scope: Scope
    variable: Variable
    indices: list[Expr]  # the random subscripts
    axes: list[int]
    firsts: np.ndarray  # (element, array): the slots that are read when each random subscript is 1
    source: np.ndarray  # the array of each pass


class Reach:
    """Sees the model as written, so it must be made before any node is given a transform or a draw."""

    def __init__(self, space: Workspace, groups: Iterable[Nodes]) -> None:
        self._space, self._inliner = space, Inliner(space)
        found = [(nodes.slots[0], nodes.limits()) for nodes in groups if nodes.is_count]
        self._limits = np.repeat([[-np.inf], [np.inf]], space.slots.size, axis=1)
        for slots, limits in found:
            self._limits[:, slots] = limits
            self._inliner.declare(slots, Facts(float(limits[0].min()), float(limits[1].max()), True))

    def is_within(self, index: Expr, extent: int) -> bool:
        facts = self._inliner.expression(index).facts
        return facts.low >= 1 and facts.high <= extent

    def values(self, indices: Sequence[Expr], rows: int) -> np.ndarray | None:
        """(index, combination of the nodes' values, row), or None if the combinations cannot be listed."""
        indices, image = [self._inliner.expression(index) for index in indices], self._space.slots.image
        if any(node.op is ops.pick and np.isnan(image[slots_read(node)]).any() for node in walk(indices)):
            return None
        leaves = loads(indices)
        slots = np.array([leaf.column(rows) for leaf in leaves], np.intp).reshape(len(leaves), rows)
        if slots.max(initial=0) >= self._limits.shape[1]:
            return None
        lower, upper = np.where(np.isnan(image[slots]), self._limits[:, slots], image[slots])
        counts = (upper - lower).max(axis=1) + 1
        if not (counts.min(initial=1) >= 1 and counts.prod() * rows <= _MOST_TRIED):
            return None
        steps = np.indices(counts.astype(np.intp)).reshape(len(leaves), int(counts.prod()), 1)
        tried = np.minimum(lower[:, None] + steps, upper[:, None])
        for first, second in itertools.combinations(range(len(leaves)), 2):  # two loads can be of one node
            tried[second] = np.where(slots[first] == slots[second], tried[first], tried[second])
        repeated = take_all([*indices, *leaves], np.tile(np.arange(rows), steps.shape[1]))
        known = dict(zip(repeated[len(indices) :], (data(values.ravel()) for values in tried), strict=True))
        results = [value_of(expr, image) for expr in substitute(repeated[: len(indices)], known)]
        return np.array([np.broadcast_to(r, steps.shape[1] * rows) for r in results]).reshape(len(indices), -1, rows)


def check_candidates(references: Sequence[RandomReference], space: Workspace, groups: list[Nodes]) -> None:
    """A subscript that can leave its array would silently lose those values' prior mass."""
    if not references:
        return
    reach = Reach(space, groups)
    for node, scope, variable, indices, axes, firsts, source in references:
        extents, has_holes = [variable.shape[axis] for axis in axes], (variable.roles == Role.HOLE).any()
        if not has_holes and all(map(reach.is_within, indices, extents, strict=False)):
            continue
        if (values := reach.values(indices, len(source))) is None or not np.isfinite(values).all():
            continue
        for axis, extent, taken in zip(axes, extents, values, strict=True):
            if not 1 <= taken.min() <= taken.max() <= extent:
                subscript, value = (node.subscripts or ())[axis], taken.min() if taken.min() < 1 else taken.max()
                assert subscript is not None
                row = int((taken == value).any(axis=0).argmax())
                whole, span = scope.place(node.span, row), scope.place(subscript.span, row)
                text = span.text
                problem = f"{whole.text} can be out of range: {text} can be {value:g}; {variable.describe_extent()}"
                cure = (
                    f"Subscripts start at 1: write {text} + 1 for a node that counts from 0."
                    if value < 1
                    else f"Give {variable.name} an element for every value of {text}, even one of probability 0."
                )
                raise ModelError(problem, span, cure)
        if has_holes and len(firsts) * values[0].size <= _MOST_TRIED:
            offsets = np.tensordot(np.array(variable.strides)[axes], values.astype(np.intp) - 1, 1)
            slots = (firsts[:, None, source] + offsets).ravel()
            if (holes := variable.roles[slots - variable.first] == Role.HOLE).any():
                element = variable.element(int(slots[holes.argmax()]))
                span = scope.place(node.span, int(holes.argmax()) % scope.count)
                problem = f"{span.text} can be {element}, which is neither in the data nor defined"
                raise ModelError(problem, span, "Define every element that the subscript can reach.")
