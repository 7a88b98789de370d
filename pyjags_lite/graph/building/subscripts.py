"""From the subscripts of a reference to the slots that it names."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol, Self

import numpy as np

from pyjags_lite.errors import ModelError, Overrun, Span
from pyjags_lite.graph.building.scope import Scope
from pyjags_lite.graph.labels import describe_codes
from pyjags_lite.graph.variables import Variable
from pyjags_lite.library.tensor import Choice, Tensor, check_size, dropped
from pyjags_lite.symbolic import Expr, data, ops
from pyjags_lite.symbolic.batches import label_rows, representatives
from pyjags_lite.symbolic.expr import SLOT
from pyjags_lite.symbolic.rules import Candidates
from pyjags_lite.syntax import tree

_WHOLE_TOLERANCE = 1e-9


class Evaluates(Protocol):
    """What subscripts need of the evaluator, since they are expressions themselves."""

    labels: dict[str, Sequence[str]]
    recursion: set[str]

    def value(self, node: tree.Expression, scope: Scope) -> Tensor: ...

    def fixed(self, node: tree.Expression, scope: Scope, role: str) -> Tensor: ...

    def require_whole(self, tensor: Tensor, span: Span, scope: Scope, role: str) -> None: ...

    def describe(self, node: tree.Expression, scope: Scope, row: int) -> str: ...


def whole_numbers(
    tensor: Tensor, node: tree.Expression, scope: Scope, evaluator: Evaluates, role: str, advice: str = ""
) -> Tensor:
    values = tensor.stored.array
    rounded = np.rint(values)
    if tensor.stored.facts.finite and (rounded == values).all():
        return tensor
    if not tensor.stored.facts.finite or (abs(values - rounded) > _WHOLE_TOLERANCE).any():
        table = tensor.values()
        element, row = np.unravel_index(np.argmin(abs(table - np.rint(table)) <= _WHOLE_TOLERANCE), table.shape)
        subject = "it" if isinstance(node, tree.Number) else evaluator.describe(node, scope, int(row))
        problem = f"{role} must be a whole number, but {subject} is {table[element, row]:.12g}"
        cure = f"{advice}Use round() or trunc() if a fraction is expected here."
        raise ModelError(problem, scope.place(node.span, int(row)), cure)
    return replace(tensor, stored=data(rounded))


class Subscripts:
    """The evaluated subscripts of a reference; a blank one is None until the array is known."""

    def __init__(self, evaluator: Evaluates, node: tree.Reference, scope: Scope, on_left: bool = False) -> None:
        self._evaluator, self._node, self.scope = evaluator, node, scope
        self.indices = [self._index(part, on_left) if part else None for part in node.subscripts or ()]
        self.extents: tuple[int, ...] = ()

    def _index(self, node: tree.Expression, on_left: bool) -> Tensor:
        if on_left:
            return self._evaluator.fixed(node, self.scope, "a subscript on the left")
        index = self._evaluator.value(node, self.scope)
        if index.known:
            return whole_numbers(index, node, self.scope, self._evaluator, "a subscript")
        if index.size != 1 and self._evaluator.recursion:  # it may yet turn out to be fixed
            return self._evaluator.fixed(node, self.scope, "in a recursion, a subscript with several elements")
        self._evaluator.require_whole(index, node.span, self.scope, f"the subscript of {self._node.name}")
        return index

    @property
    def shape(self) -> tuple[int, ...]:
        return dropped(self.extents)

    @property
    def size(self) -> int:
        return math.prod(self.extents)

    @property
    def random_axes(self) -> list[int]:
        return [axis for axis, index in enumerate(self.indices) if index and not index.known]

    @property
    def random_indices(self) -> list[Expr]:
        return [index.expr for index in self.indices if index and not index.known]

    def within(self, variable: Variable) -> Self:
        """Check the subscripts against the array, and learn the extents that they select."""
        if self._node.subscripts is None:
            self.indices = [None] * len(variable.shape)
        if len(self.indices) != len(variable.shape):
            given, rank = len(self.indices), len(variable.shape)
            problem = f"{variable.name} needs {rank} subscript{'s' * (rank != 1)}, but has {given}; "
            problem += variable.describe_extent()
            raise ModelError(
                problem, self._node.span, "Leave a subscript blank to take a whole dimension, as in x[i, ]."
            )
        for axis, (index, extent) in enumerate(zip(self.indices, variable.shape, strict=True)):
            if (
                index
                and index.size
                and index.known
                and not 1 <= index.stored.facts.low <= index.stored.facts.high <= extent
            ):
                raise self._out_of_range(variable, axis, index)
        self.extents = tuple(
            index.size if index else extent for index, extent in zip(self.indices, variable.shape, strict=True)
        )
        return self

    def spread(self, variable: Variable) -> Subscripts | None:
        """If a random subscript has several elements, as in x[z[]]: scalar subscripts, with a pass for each element."""
        if all(index.size == 1 for index in self.indices if index and not index.known):
            return None
        count, spread = self.scope.count, copy.copy(self)
        check_size(self.size * count)
        grid, anchor = np.indices(self.extents), next(index for index in self.indices if index)
        each = np.tile(np.arange(count), self.size)
        spread.scope = self.scope.passes(each)
        spread.indices = [
            (index.select(positions) if index else anchor.constant(positions + 1.0)).by_element(each)
            for index, positions in zip(self.indices, grid, strict=True)
        ]
        return spread.within(variable)

    def _out_of_range(self, variable: Variable, axis: int, index: Tensor) -> ModelError:
        values = index.values()
        outside = (values < 1) | (values > variable.shape[axis])
        row = int(outside.any(axis=0).argmax())
        value = values[outside[:, row].argmax(), row]
        subscript = (self._node.subscripts or ())[axis]
        assert subscript is not None
        source = self._evaluator.describe(subscript, self.scope, row)
        cure = (
            ""
            if isinstance(subscript, tree.Number)
            else f"{source} {'is' if index.size == 1 else 'reaches'} {value:g}. "
        )
        if isinstance(subscript, tree.Reference) and subscript.name in self._evaluator.labels:
            cure += describe_codes(subscript.name, self._evaluator.labels[subscript.name])
        if value < 1:
            cure += "Subscripts start at 1: add 1 to codes that start at 0, or pass the labels themselves."
        elif variable.in_data:
            cure += f"Check the loop's range against the size of {variable.name} in the data."
        else:
            cure += f"Check that the loop defining {variable.name} goes that far."
        element = self._evaluator.describe(self._node, self.scope, row)
        span = self.scope.place(subscript.span, row)
        error = ModelError(f"{element} is out of range; {variable.describe_extent()}", span, cure)
        error.overrun = Overrun(variable.name, axis, int(values.max()), span)
        return error

    def slots(
        self, variable: Variable, reached: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray | None, Choice | None]:
        """A table (element, array) of slots, which array each pass has, and any random choice.

        ``reached`` has the least and the greatest value of each random subscript, if they are known.
        """
        count, base = self.scope.count, np.full(1, variable.first)
        blocks: list[tuple[np.ndarray, np.ndarray | None]] = []
        random: list[tuple[Expr, int, int]] = []
        for index, extent, stride in zip(self.indices, variable.shape, variable.strides, strict=True):
            if index is None:
                blocks.append((np.arange(extent)[:, None] * stride, None))
            elif not index.known:
                low, high = (1, extent) if reached is None else np.clip(reached[len(random)], 1, extent).tolist()
                base = base + (low - 1) * stride
                random.append((index.expr - data(low), high - low + 1, stride))
            elif index.size == 1:
                base = base + (index.expr.array.astype(np.intp) - 1) * stride
            else:
                which = np.arange(count) if index.source is None else index.source
                table = index.stored.column(index.size * int(which.max() + 1)).reshape(index.size, -1)
                blocks.append(((table.astype(np.intp) - 1) * stride, which))
        source, slots = None, np.broadcast_to(base, (1, count))
        if blocks:
            source, distinct = label_rows([base, *[which for _, which in blocks if which is not None]], count)
            chosen = representatives(source, distinct)
            if distinct == count:
                source, chosen = None, np.arange(count)
            check_size(self.size * distinct)
            slots = slots[:, chosen].astype(SLOT)
            for table, arrays in blocks:
                table = table.astype(SLOT)
                slots = ((table if arrays is None else table[:, arrays[chosen]])[:, None] + slots).reshape(-1, distinct)
        return slots.astype(SLOT, copy=not blocks), source, _choice(random) if random else None


def _choice(random: list[tuple[Expr, int, int]]) -> Choice:
    positions, extents, strides = zip(*random, strict=True)
    if len(random) > 1:  # one subscript out of range could otherwise hide behind another
        positions = tuple(
            ops.where((p >= 0) & (p <= n - 1), p, ops.NAN) for p, n in zip(positions, extents, strict=True)
        )
    return Choice(positions, Candidates(extents, strides))
