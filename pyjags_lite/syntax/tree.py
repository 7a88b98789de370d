"""The syntax tree of a model file."""

from dataclasses import dataclass

from pyjags_lite.errors import Span
from pyjags_lite.syntax.ranges import OpenRange


@dataclass(slots=True, eq=False)
class Number:
    value: float
    span: Span


@dataclass(slots=True, eq=False)
class Reference:
    """``x`` (``subscripts`` is None) or ``x[i, ]`` (a blank subscript is None)."""

    name: str
    subscripts: tuple[Expression | None, ...] | None
    span: Span


@dataclass(slots=True, eq=False)
class Call:
    """A function or an operator, named as written: ``"+"``, ``":"``, ``"%*%"``.

    ``**`` is ``"^"``, and unary minus is ``"-"`` with one argument.
    """

    function: str
    arguments: tuple[Expression, ...]
    span: Span


@dataclass(slots=True, eq=False)
class Chain:
    """A run of ``+ -`` or of ``* /``, kept flat so that a sum of 5,000 terms is not 5,000 deep."""

    operands: tuple[Expression, ...]
    operators: tuple[str, ...]  # one fewer than the operands
    span: Span


@dataclass(slots=True, eq=False)
class Subscripted:
    """``dim(x)[1]``: subscripts on the result of a call."""

    value: Call
    subscripts: tuple[Expression | None, ...]
    span: Span


type Expression = Number | Reference | Call | Chain | Subscripted


@dataclass(slots=True, eq=False)
class Bounds:
    kind: str  # "T", "I" or "C"
    lower: Expression | None
    upper: Expression | None
    span: Span


@dataclass(slots=True, eq=False)
class Stochastic:
    target: Reference
    distribution: Call
    bounds: Bounds | None
    span: Span


@dataclass(slots=True, eq=False)
class Deterministic:
    target: Reference
    link: str | None
    value: Expression
    span: Span


@dataclass(slots=True, eq=False)
class Loop:
    counter: str
    range: Expression
    body: tuple[Statement, ...]
    span: Span  # of the head, ``for (i in 1:n)``


type Relation = Stochastic | Deterministic
type Statement = Relation | Loop


@dataclass(slots=True, eq=False)
class ModelFile:
    declarations: tuple[Reference, ...]  # the subscripts are the dimensions
    data: tuple[Statement, ...]
    model: tuple[Statement, ...]
    open_ranges: tuple[OpenRange, ...] = ()  # in the order of the text
