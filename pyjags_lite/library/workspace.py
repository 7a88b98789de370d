"""Where library code stores the values that it cannot keep inside one expression."""

from collections.abc import Hashable

import numpy as np

from pyjags_lite.errors import Span
from pyjags_lite.native.definitions import Definition, Routine, RoutineCall, Step
from pyjags_lite.native.memory import CONSTANT_SLOTS, Slots, State
from pyjags_lite.native.program import Program
from pyjags_lite.symbolic import INF, Expr, data, literal, load, ops, take, total, walk
from pyjags_lite.symbolic.batches import label_rows, representatives
from pyjags_lite.symbolic.expr import LOAD, Primitive

# Longer reductions become trees of stored partial results, so that a change to one term recomputes few others.
FAN_IN = 16
LARGEST_UNROLLED = 160  # instructions, in all the copies of an expression; past this it is stored instead
IDENTITIES = {ops.add: 0.0, ops.mul: 1.0, ops.minimum: INF, ops.maximum: -INF}
_UFUNCS = {ops.add: np.add, ops.mul: np.multiply, ops.minimum: np.minimum, ops.maximum: np.maximum}


def code_size(expr: Expr) -> float:
    """Roughly how many instructions each copy of an expression takes."""
    return sum(min(max(node.op.cost, 1), 30) for node in walk([expr]))


def combine(op: Primitive, terms: list[Expr]) -> Expr:
    if op is ops.add:
        return total(terms)
    result = terms[0] if terms else literal(IDENTITIES[op])
    for term in terms[1:]:
        result = op(result, term)
    return result


class Workspace:
    """The slots of a model, and the steps that compute them. Tables of slots have a column for each instance."""

    def __init__(self, slots: Slots | None = None) -> None:
        self.slots = slots or Slots()
        self.steps: list[Step] = []
        self.span: Span | None = None  # of the relation being built
        self._made: dict[Hashable, np.ndarray] = {}

    def mark(self) -> tuple[int, int]:
        return len(self.steps), len(self._made)

    def rewind(self, mark: tuple[int, int]) -> None:
        """Forget the steps made since a ``mark``. The values found meanwhile stay known."""
        del self.steps[mark[0] :]
        while len(self._made) > mark[1]:
            self._made.popitem()

    def read(self, slots: np.ndarray) -> Expr:
        """The values at these slots: as data if all are known."""
        values = self.slots.image[slots]
        return load(slots) if np.isnan(values).any() else data(values)

    def define(self, slots: np.ndarray, expr: Expr) -> None:
        if expr.known and not np.isnan(expr.array).any():
            self.slots.image[slots] = expr.array
        else:
            self.steps.append(Definition(slots, expr, self.span))

    def store(self, expr: Expr, rows: int) -> np.ndarray:
        """Slots that hold the expression's rows."""
        if expr.op is LOAD:
            return expr.column(rows)
        if (expr, rows) not in self._made:
            self._made[expr, rows] = self.slots.new(rows)
            self.define(self._made[expr, rows], expr)
        return self._made[expr, rows]

    def blocks(self, expr: Expr, size: int, count: int) -> np.ndarray:
        """The first slots of blocks that each hold one instance's elements side by side."""
        if expr.op is LOAD:
            table = expr.column(size * count).reshape(size, count)
            if (np.diff(table, axis=0) == 1).all():
                return table[0]
        if (expr, size, count) not in self._made:
            table = self.slots.new(size * count).reshape(count, size).T
            self.define(table.ravel(), expr)
            self._made[expr, size, count] = table[0]
        return self._made[expr, size, count]

    def call(self, routine: Routine, inputs: np.ndarray, input_count: int, output_count: int, size: int) -> np.ndarray:
        """The first slots of a routine's results for these blocks. Known blocks are computed now."""
        labels, count = label_rows([inputs], len(inputs))
        distinct = inputs[representatives(labels, count)]
        key = (routine, distinct.tobytes(), input_count)
        if key not in self._made:
            self._made[key] = self.slots.new(count * output_count)[::output_count]
            step = RoutineCall(routine, distinct, self._made[key], input_count, output_count, size, self.span)
            values = self.slots.image[step.read()[0]]
            if np.isnan(values).any():
                self.steps.append(step)
            else:
                self.slots.image[step.written] = results = _computed(step, values)
                if np.isnan(results).any():
                    self.steps.append(step)
        return self._made[key][labels]

    def reduce(self, op: Primitive, expr: Expr, size: int, count: int) -> Expr:
        """Combine each instance's elements; the rows of ``expr`` run through the instances first."""
        if expr.known:
            with np.errstate(all="ignore"):
                return data(_UFUNCS[op].reduce(expr.column(size * count).reshape(size, count), initial=IDENTITIES[op]))
        rows = np.arange(size * count).reshape(size, count)
        if size > 3 and min(size, FAN_IN) * code_size(expr) > LARGEST_UNROLLED:
            expr = load(self.store(expr, size * count))
        if size <= FAN_IN:
            return combine(op, [take(expr, element) for element in rows])
        # Each part takes elements far apart, so that its terms are read from consecutive slots.
        parts = size // FAN_IN
        whole = rows[: parts * FAN_IN].reshape(FAN_IN, parts * count)
        partial = [self.store(combine(op, [take(expr, term) for term in whole]), parts * count)]
        if size % FAN_IN:
            partial.append(self.store(combine(op, [take(expr, term) for term in rows[parts * FAN_IN :]]), count))
        table = np.concatenate(partial)
        return self.reduce(op, load(table), len(table) // count, count)

    def sum_by(self, slots: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        """A table whose columns add up to each group's sum of the values at ``slots``."""
        order = np.lexsort([slots, groups])
        slots, groups = slots[order], groups[order]
        sizes = np.bincount(groups, minlength=count)
        rank = np.arange(len(slots)) - (sizes.cumsum() - sizes)[groups]
        if sizes.max() <= FAN_IN:
            table = np.full((sizes.max(), count), CONSTANT_SLOTS[0.0], slots.dtype)
            table[rank, groups] = slots
            return table
        heads = rank % FAN_IN == 0
        table = self.sum_by(slots, heads.cumsum() - 1, int(heads.sum()))
        return self.sum_by(self.store(total(map(load, table)), table.shape[1]), groups[heads], count)


def _computed(call: RoutineCall, values: np.ndarray) -> np.ndarray:
    slots = Slots()
    inputs = slots.new(len(values), values)[:: call.input_count]
    outputs = slots.new(call.rows * call.output_count)
    small = RoutineCall(
        call.routine, inputs, outputs[:: call.output_count], call.input_count, call.output_count, call.size
    )
    state = State(slots)
    Program([small.instruction()], hot=False).run(state)
    return state.values[outputs]
