"""Scalar expressions over a batch of rows.

One expression stands for many nodes: each leaf holds an array with an entry for every row, or a
single entry that all rows share. Equal expressions are the same object, so ``is`` compares them and
common subexpressions are found for free.
"""

import math
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

INF = math.inf
SLOT = np.int32
_FEWEST_LONG = 16_384
# Compiled code is shared between models, so only these numbers from a model are written into it.
_PLAIN_NUMBERS = frozenset([0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5, INF, -INF])


class Facts(NamedTuple):
    """What is known of an expression's value, overflow and underflow apart."""

    low: float = -INF
    high: float = INF
    finite: bool = False  # never NaN or infinite
    continuous: bool = False  # moves continuously with some random quantity


UNKNOWN = Facts()


@dataclass(frozen=True, eq=False)
class Primitive:
    """One operation: its value on arrays, its machine code, its derivative and its algebra."""

    name: str
    numpy: Callable[..., Any] | None  # None for a random draw
    # Machine code comes from an LLVM template, a function of doubles at an address, or other primitives.
    llvm: str | None = None
    address: Callable[[], int] | None = None
    expansion: Callable[..., Expr] | None = None
    # (result, *arguments) -> a partial derivative for each argument; a missing one is taken numerically.
    partials: Callable[..., Sequence[Operand | None]] | None = None
    jumps: bool = False  # piecewise constant
    bounds: Callable[..., tuple[float, float, bool]] | None = None  # Facts of arguments -> low, high, finite
    cost: float = 1  # in additions

    def __call__(self, *arguments: Operand, tag: Hashable = None) -> Expr:
        return apply(self, tuple([a if isinstance(a, Expr) else literal(a) for a in arguments]), tag)

    def __repr__(self) -> str:
        return self.name


LITERAL, DATA, LOAD, ADJOINT = (Primitive(name, None, cost=0) for name in ("literal", "data", "load", "adjoint"))
PRIMITIVES: dict[str, Primitive] = {}
RULES: dict[Primitive, Callable[..., Expr | None]] = {}


def primitive(name: str, numpy: Callable[..., Any] | None, **row: Any) -> Primitive:
    PRIMITIVES[name] = Primitive(name, numpy, **row)
    return PRIMITIVES[name]


def _operator(name: str, swapped: bool = False) -> Callable[[Expr, Operand], Expr]:
    def method(self: Expr, other: Operand) -> Expr:
        if not isinstance(other, Expr | float | int):
            return NotImplemented
        return PRIMITIVES[name](other, self) if swapped else PRIMITIVES[name](self, other)

    return method


class Expr:
    """A node of an expression. Build one with ``data``, ``load``, the operators and the primitives."""

    __slots__ = ("__weakref__", "args", "array", "facts", "known", "op", "rows", "tag", "value")
    op: Primitive
    args: tuple[Expr, ...]
    tag: Any  # tells apart random draws, and holds a pick's candidates
    array: np.ndarray  # of a leaf: its values, or the slots of the state that it reads
    rows: int  # 1 when all rows are alike
    known: bool  # a leaf of values
    value: float | None  # when all rows have this known value
    facts: Facts

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", swapped=True)
    __lt__, __gt__ = _operator("less"), _operator("less", swapped=True)
    __le__, __ge__ = _operator("at_most"), _operator("at_most", swapped=True)
    __and__, __or__ = _operator("both"), _operator("either")
    __array_ufunc__ = None

    def __neg__(self) -> Expr:
        return PRIMITIVES["neg"](self)

    def __abs__(self) -> Expr:
        return PRIMITIVES["abs"](self)

    def __invert__(self) -> Expr:
        return PRIMITIVES["equal"](self, 0.0)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value; use where(), & or |")

    def __repr__(self) -> str:
        if self.value is not None:
            return f"{self.value:g}"
        if self.args or self.op not in (DATA, LOAD, ADJOINT):
            return f"{self.op.name}({', '.join(map(repr, self.args))})"
        return f"{self.op.name}[{self.array[0]:g}{f'..x{self.rows}' if self.rows > 1 else ''}]"

    def column(self, rows: int) -> np.ndarray:
        """A leaf's entry for each of ``rows`` rows."""
        return self.array if self.rows == rows else self.array.repeat(rows)


type Operand = Expr | float
_interned: weakref.WeakValueDictionary[Hashable, Expr] = weakref.WeakValueDictionary()


class _LongTable:
    """Stands for an array's bytes in a key. Copying and hashing them all is slow at a million rows."""

    def __init__(self, array: np.ndarray) -> None:
        self.bits = array.view(f"i{array.itemsize}")
        self._hash = hash((self.bits.sum(dtype=self.bits.dtype), self.bits[:: len(array) // 61].tobytes()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _LongTable) and np.array_equal(self.bits, other.bits)

    def kept(self) -> np.ndarray:
        """Take a copy that nothing can change."""
        self.bits = self.bits.copy()
        self.bits.flags.writeable = False
        return self.bits


def _content_of(array: np.ndarray) -> bytes | _LongTable:
    """One entry if all are alike."""
    if array.size >= _FEWEST_LONG:
        table = _LongTable(array.ravel())
        return table.bits[:1].tobytes() if (table.bits == table.bits[0]).all() else table
    content = array.tobytes()
    first = content[: array.itemsize]
    return first if content.endswith(first) and content == first * array.size else content


def _leaf(op: Primitive, array: np.ndarray, facts: Facts | None) -> Expr:
    content = _content_of(array)
    key = (op, content, facts)
    leaf = _interned.get(key)
    if leaf is None:
        array = np.frombuffer(content if isinstance(content, bytes) else content.kept().data, array.dtype)
        known = facts is None
        value = array.item() if known and array.size == 1 else None
        if op is DATA and value is not None and value in _PLAIN_NUMBERS:
            return literal(value)
        leaf = Expr()
        leaf.op, leaf.args, leaf.tag, leaf.array, leaf.rows = op, (), None, array, array.size
        leaf.known, leaf.value, leaf.facts = known, value, facts or _facts_of(array, value)
        _interned[key] = leaf
    return leaf


def _facts_of(values: np.ndarray, value: float | None) -> Facts:
    low, high = (float(values.min()), float(values.max())) if value is None else (value, value)
    return Facts(low, high, math.isfinite(low) and math.isfinite(high)) if low == low else UNKNOWN


_common_literals: dict[float, Expr] = {}


def literal(value: float) -> Expr:
    """A constant of a formula, written into the machine code."""
    found = _common_literals.get(value)
    if found is None:
        found = _leaf(LITERAL, np.array([value + 0.0]), None)
        if value in _PLAIN_NUMBERS:
            _common_literals[value] = found
    return found


def as_expr(operand: Operand) -> Expr:
    return operand if isinstance(operand, Expr) else literal(operand)


def data(values: Any) -> Expr:
    """Known values, one for each row."""
    return _leaf(DATA, np.asarray(values, float), None)


def load(slots: Any, facts: Facts = UNKNOWN) -> Expr:
    """The chain's state at a slot for each row."""
    return _leaf(LOAD, np.asarray(slots, SLOT), facts)


def adjoint(slots: Any) -> Expr:
    """The derivative gathered so far at a slot for each row."""
    return _leaf(ADJOINT, np.asarray(slots, SLOT), Facts(finite=True))


def with_array(leaf: Expr, array: np.ndarray) -> Expr:
    """A leaf of the same kind with other entries."""
    return data(array) if leaf.known else _leaf(leaf.op, array, leaf.facts)


def apply(op: Primitive, args: tuple[Expr, ...], tag: Hashable = None) -> Expr:
    """``op(*args)``, computed if it is known and simplified if it is not."""
    key = (op, args, tag)
    node = _interned.get(key)
    if node is not None:
        return node
    if op.numpy is not None and all([a.known for a in args]):
        if op.name == "mul" and 1 in (args[0].value, args[1].value):  # a copy of a long table is slow to recognise
            return args[args[0].value == 1]
        with np.errstate(all="ignore"):
            values = np.asarray(op.numpy(*[a.array for a in args]), float)
        return literal(values.item()) if all([a.op is LITERAL for a in args]) else data(values)
    rule = RULES.get(op)
    if rule is not None and (node := rule(*args) if tag is None else rule(*args, tag)) is not None:
        return node
    facts = [a.facts for a in args]
    low, high, finite = op.bounds(*facts) if op.bounds else (-INF, INF, False)
    if low == high and finite:
        return data(low)
    node = Expr()
    node.op, node.args, node.tag, node.known, node.value = op, args, tag, False, None
    node.rows = max([a.rows for a in args], default=1)
    continuous = not op.jumps and any([f.continuous for f in facts[op.name == "where" :]])
    node.facts = getattr(tag, "facts", None) or Facts(low, high, finite, continuous)
    _interned[key] = node
    return node


def walk(roots: Iterable[Expr], skip: Callable[[Expr], bool] | None = None) -> list[Expr]:
    """Every node once, arguments first, leaving out the subtrees that ``skip`` names."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack: list[tuple[Any, Iterator[Expr]]] = [(None, iter(roots))]
    while stack:
        for node in stack[-1][1]:
            if node not in seen:
                seen.add(node)
                if skip is None or not skip(node):
                    if node.args:
                        stack.append((node, iter(node.args)))
                        break
                    order.append(node)
        else:
            order.append(stack.pop()[0])
    return order[:-1]


def rewrite(
    roots: Sequence[Expr], change: Callable[[Expr], Expr], skip: Callable[[Expr], bool] | None = None
) -> list[Expr]:
    """Rebuild from the leaves up, passing every rebuilt node through ``change``."""
    new: dict[Expr, Expr] = {}
    for node in walk(roots, skip):
        args = tuple([new.get(a, a) for a in node.args])
        new[node] = change(node if args == node.args else apply(node.op, args, node.tag))
    return [new.get(root, root) for root in roots]


def substitute(roots: Sequence[Expr], replacements: Mapping[Expr, Expr]) -> list[Expr]:
    if not replacements:
        return list(roots)
    new = dict(replacements)
    for node in walk(roots, replacements.__contains__):
        args = tuple([new.get(a, a) for a in node.args])
        if args != node.args:
            new[node] = apply(node.op, args, node.tag)
    return [new.get(root, root) for root in roots]


def leaves(roots: Iterable[Expr]) -> list[Expr]:
    return [node for node in walk(roots) if not node.args]


def loads(roots: Iterable[Expr]) -> list[Expr]:
    return [node for node in walk(roots) if node.op is LOAD]


def take_all(roots: Sequence[Expr], rows: np.ndarray) -> list[Expr]:
    """The expressions for these rows, in this order. ``rows`` must select at least one."""
    new: dict[Expr, Expr] = {}
    for node in walk(roots, lambda node: node.rows == 1):
        if node.args:
            args = tuple([new.get(a, a) for a in node.args])
            new[node] = node if args == node.args else apply(node.op, args, node.tag)
        else:
            new[node] = with_array(node, node.array[rows])
    return [new.get(root, root) for root in roots]


def take(expr: Expr, rows: np.ndarray) -> Expr:
    return expr if expr.rows == 1 else take_all([expr], rows)[0]


def total(terms: Iterable[Operand]) -> Expr:
    """The sum, as a balanced tree."""
    level = [as_expr(term) for term in terms] or [literal(0.0)]
    while len(level) > 1:
        level = [level[i] + level[i + 1] if i + 1 < len(level) else level[i] for i in range(0, len(level), 2)]
    return level[0]
