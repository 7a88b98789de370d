"""Groups of stochastic nodes: the passes of one relation that have the same shapes."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from pyjags_lite.errors import Span
from pyjags_lite.graph.variables import Variable
from pyjags_lite.library.law import Distribution, Law
from pyjags_lite.library.tensor import Tensor
from pyjags_lite.native.evaluate import value_of
from pyjags_lite.symbolic import INF, Expr, as_expr, ops, take


class Interval(NamedTuple):
    """Inclusive bounds; None is no bound."""

    lower: Expr | None = None
    upper: Expr | None = None

    @property
    def ends(self) -> list[Expr]:
        return [end for end in self if end is not None]

    def take(self, rows: np.ndarray) -> Interval:
        return Interval(*[None if end is None else take(end, rows) for end in self])

    def within(self, other: Interval) -> Interval:
        ends = zip((ops.maximum, ops.minimum), self, other, strict=True)
        return Interval(*[b if a is None else a if b is None else tighter(a, b) for tighter, a, b in ends])

    def holds(self, x: Expr) -> Expr | float:
        above, below = 1.0 if self.lower is None else self.lower <= x, 1.0 if self.upper is None else x <= self.upper
        return ops.both(above, below)


def support(law: Law) -> Interval:
    lower, upper = as_expr(law.lower), as_expr(law.upper)
    return Interval(None if lower.value == -INF else lower, None if upper.value == INF else upper)


def whole_limits(intervals: list[Interval], count: int) -> np.ndarray:
    """(2, row): the least and the greatest whole number that the fixed bounds allow."""
    limits = np.repeat([[-INF], [INF]], count, axis=1)
    for lower, upper in intervals:
        if lower is not None and lower.known:
            limits[0] = np.fmax(limits[0], np.ceil(lower.array))
        if upper is not None and upper.known:
            limits[1] = np.fmin(limits[1], np.floor(upper.array))
    return limits


@dataclass(eq=False)
class Nodes:
    variable: Variable
    slots: np.ndarray  # (element, node)
    distribution: Distribution
    parameters: list[Tensor]
    span: Span
    truncation: Interval = Interval()  # renormalises the density
    censoring: Interval = Interval()  # does not
    censored_by: np.ndarray | None = None  # the slots of the observed functions that gave those bounds

    @property
    def count(self) -> int:
        return self.slots.shape[1]

    @property
    def is_count(self) -> bool:
        return self.distribution.discrete and not self.distribution.multivariate

    def limits(self) -> np.ndarray:
        return whole_limits([support(self.law()), self.truncation, self.censoring], self.count)

    def can_be_drawn(self) -> bool:
        law = self.law()
        if self.distribution.multivariate:
            return law.draw is not None
        return law.has_tails if self.truncation.ends or self.censoring.ends else law.has_draw

    def law(self) -> Any:
        return self.distribution.at(self.parameters)

    def name(self, row: int) -> str:
        return self.variable.block(self.slots[:, row])

    def describe_law(self, row: int, values: np.ndarray) -> str:
        """The distribution of one node as model text, with the values that its parameters have in a state."""

        def shown(expr: Expr | None) -> str:
            numbers = [] if expr is None else [f"{number:.6g}" for number in value_of(expr, values)[:7]]
            return (
                "".join(numbers) if len(numbers) < 2 else f"c({', '.join(numbers[:6])}{', ...' * (len(numbers) > 6)})"
            )

        one = self.take(np.array([row]))
        named = zip(self.distribution.parameters, one.parameters, strict=True)
        arguments = ", ".join(f"{name.rstrip('_')} = {shown(parameter.expr)}" for name, parameter in named)
        text = f"{self.distribution.name}({arguments})"
        for letter, interval in (("T", one.truncation), ("C", one.censoring)):
            text += f" {letter}({shown(interval.lower)}, {shown(interval.upper)})" if interval.ends else ""
        return text

    def describe_invalid(self, row: int, values: np.ndarray) -> str:
        return f"{self.name(row)} has invalid parameters: {self.describe_law(row, values)}"

    def advice(self) -> str:
        return f"{self.distribution.name}: {self.distribution.about} Check the order and the range of its parameters."

    def take(self, rows: np.ndarray) -> Self:
        if len(rows) == self.count and (np.diff(rows) == 1).all():
            return self
        return replace(
            self,
            slots=self.slots[:, rows],
            parameters=[parameter.instances(rows) for parameter in self.parameters],
            truncation=self.truncation.take(rows),
            censoring=self.censoring.take(rows),
            censored_by=None if self.censored_by is None else self.censored_by[rows],
        )


@dataclass(eq=False)
class Constraint:
    """Observed values of ``dinterval``, ``dround``, ``dsum`` or ``sum``, one for each row."""

    function: str
    slots: np.ndarray
    arguments: list[Tensor]
    result: Expr
    span: Span

    @property
    def is_sum(self) -> bool:
        return self.function in ("dsum", "sum")
