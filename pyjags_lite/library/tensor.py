"""Arrays of expressions: what an expression of the model language is worth in each pass of its loops."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyjags_lite.library.workspace import Workspace
from pyjags_lite.native.definitions import Routine
from pyjags_lite.symbolic import Expr, Operand, as_expr, data, load, ops, take, total
from pyjags_lite.symbolic.expr import Primitive
from pyjags_lite.symbolic.rules import Candidates

Shape = tuple[int, ...]
MAX_ELEMENTS = 100_000_000  # of an array, of the passes of a nest of loops, and of an expression over those passes


class ShapeError(Exception):
    """Arguments do not fit together. The message completes "f needs ..."."""


def check_size(values: float) -> None:
    if values > MAX_ELEMENTS:
        raise ShapeError(f"{values:,.0f} values over all passes of its loops, but the limit is {MAX_ELEMENTS:,}")


def dropped(shape: Sequence[int]) -> Shape:
    return tuple(int(extent) for extent in shape if extent != 1)


def describe_shape(shape: Shape) -> str:
    if len(shape) > 1:
        return f"a {' x '.join(map(str, shape))} {'matrix' if len(shape) == 2 else 'array'}"
    return f"a vector of length {shape[0]}" if shape else "a scalar"


@dataclass(frozen=True, eq=False)
class Choice:
    """Which candidate each instance's stochastic subscripts choose."""

    positions: tuple[Expr, ...]  # from 0, along each of the candidates' axes
    candidates: Candidates

    @cached_property
    def offset(self) -> Expr:
        """From the first candidate."""
        return total(stride * p for p, stride in zip(self.positions, self.candidates.strides, strict=True))

    def take(self, rows: np.ndarray) -> Choice:
        return Choice(tuple(take(position, rows) for position in self.positions), self.candidates)

    def packed(self) -> Choice:
        """The same choice among candidates that lie side by side."""
        extents = self.candidates.extents
        return Choice(self.positions, Candidates(extents, tuple(math.prod(extents[:k]) for k in range(len(extents)))))

    def pick(self, firsts: np.ndarray) -> Expr:
        return ops.pick(data(firsts), self.offset, tag=self.candidates)


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array for each of ``count`` instances.

    Element ``e`` (first index fastest) of instance ``i`` is row ``e * count + i`` of ``expr``. Two things are
    put off, since they would multiply the rows: instances may share arrays (``source``), and the array may be
    chosen by a stochastic subscript (``choice``), in which case ``expr`` loads the first candidate.
    """

    space: Workspace
    stored: Expr
    shape: Shape
    count: int
    source: np.ndarray | None = None  # for each instance, which stored array it has
    choice: Choice | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def stored_count(self) -> int:
        return self.count if self.source is None else int(self.source.max()) + 1

    @property
    def expr(self) -> Expr:
        """A row for every element of every instance."""
        if self.source is None and self.choice is None:
            return self.stored
        check_size(self.size * self.count)
        rows = np.arange(self.size)[:, None] * self.stored_count + self._sources()
        expr = take(self.stored, rows.ravel())
        if self.choice is None:
            return expr
        return self.choice.take(np.tile(np.arange(self.count), self.size)).pick(expr.array)

    def _sources(self) -> np.ndarray:
        return np.arange(self.count) if self.source is None else self.source

    @property
    def known(self) -> bool:
        return self.stored.known

    def scalar(self, role: str) -> Expr:
        if self.size != 1:
            raise ShapeError(f"a scalar for {role}, but has {describe_shape(self.shape)}")
        return self.expr

    def flat(self) -> Tensor:
        return self.reshape(self.size)

    def draws(self, name: str, *parameters: Tensor) -> Tensor:
        """An array of this shape, of independent variates."""
        expr = ops.random(name, *[parameter.expr for parameter in parameters])
        return self.like(load(self.space.store(expr, self.size * self.count)), self.shape)

    def values(self) -> np.ndarray:
        """Known values, as (element, instance)."""
        return self.expr.column(self.size * self.count).reshape(self.size, self.count)

    def like(self, expr: Operand, shape: Shape = ()) -> Tensor:
        """Another tensor for the same instances."""
        return Tensor(self.space, as_expr(expr), shape, self.count)

    def constant(self, values: np.ndarray) -> Tensor:
        """The same known array for every instance."""
        return Tensor(
            self.space, data(np.ravel(values, "F")), np.shape(values), self.count, np.zeros(self.count, np.intp)
        )

    def reshape(self, *shape: int) -> Tensor:
        return replace(self, shape=shape)

    def select(self, elements: np.ndarray | Sequence[int] | int) -> Tensor:
        """The array of the elements at these positions."""
        elements = np.asarray(elements)
        if not elements.size:
            return self.like(0, elements.shape)
        count = self.stored_count
        check_size(elements.size * count)
        rows = np.ravel(elements, "F")[:, None] * count + np.arange(count)
        return replace(self, stored=take(self.stored, rows.ravel()), shape=elements.shape)

    def positions(self) -> np.ndarray:
        """The positions of the elements, in the tensor's shape: index it and pass the result to ``select``."""
        return np.arange(self.size).reshape(self.shape, order="F")

    def __getitem__(self, element: int) -> Expr:
        return self.select(element % self.size).expr

    def instances(self, rows: np.ndarray) -> Tensor:
        choice = self.choice and self.choice.take(rows)
        kept, source = np.unique(self._sources()[rows], return_inverse=True)
        stored = take(self.stored, (np.arange(self.size)[:, None] * self.stored_count + kept).ravel())
        plain = len(kept) == len(rows) and (np.diff(source) == 1).all()
        return Tensor(self.space, stored, self.shape, len(rows), None if plain else source, choice)

    def by_element(self, each: np.ndarray) -> Tensor:
        """Each element as an instance of its own, or a scalar repeated. ``each`` has the instance of every element."""
        return self.instances(each) if self.size == 1 else Tensor(self.space, self.expr, (), len(each))

    def saved(self) -> Tensor:
        """The same values, computed once however often they are used."""
        if self.known or self.choice:
            return self
        return replace(self, stored=load(self.space.store(self.stored, self.size * self.stored_count)))

    def _for_each_array(self, compute: Callable[[Expr, int], Expr], shape: Shape) -> Tensor:
        """Apply ``compute(expr, count)`` once to each distinct array, a stochastic subscript's candidates included."""
        count = self.stored_count
        if self.choice is None:
            result = Tensor(self.space, compute(self.stored, count), shape, self.count, self.source)
            return result.saved() if count < self.count else result
        offsets, size, packed = self.choice.candidates.offsets(), math.prod(shape), self.choice.packed()
        check_size(count * len(offsets) * max(self.size, size))
        slots = self.stored.column(self.size * count).reshape(self.size, count, 1) + offsets
        results = compute(self.space.read(slots.ravel()), count * len(offsets))
        firsts = self.space.slots.new(size * count * len(offsets))[:: len(offsets)]
        self.space.define((firsts[:, None] + packed.candidates.offsets()).ravel(), results)
        return Tensor(self.space, load(firsts), shape, self.count, self.source, packed)

    def reduce(self, op: Primitive) -> Expr:
        if self.size <= 1:
            return self.expr if self.size else self.space.reduce(op, load(0), 0, self.count)
        return self._for_each_array(lambda expr, count: self.space.reduce(op, expr, self.size, count), ()).expr

    def sum(self) -> Expr:
        return self.reduce(ops.add)

    def min(self) -> Expr:
        return self.reduce(ops.minimum)

    def call(self, routine: Routine, output_count: int, size: int, scratch: int = 0) -> Tensor:
        """The results of a routine, which may use ``scratch`` more slots after them."""

        def compute(expr: Expr, count: int) -> Expr:
            blocks = self.space.blocks(expr, self.size, count)
            results = self.space.call(routine, blocks, self.size, output_count + scratch, size)
            return self.space.read((np.arange(output_count)[:, None] + results).ravel())

        return self._for_each_array(compute, (output_count,))

    def at(self, position: Expr) -> Expr:
        """For each instance, the element at its own position, counted from 0; NaN if there is none."""
        count, sources = self.stored_count, self._sources()
        if position.known:
            wanted = position.column(self.count)
            inside = (wanted >= 0) & (wanted < self.size) & (wanted == np.floor(wanted))
            found = take(self.stored, np.where(inside, wanted, 0).astype(np.intp) * count + sources)
            if self.choice:
                found = self.choice.pick(found.array)
            return ops.where(data(inside), found, ops.NAN)
        if self.size == 1:
            return self.expr
        table = self.space.store(self.stored, self.size * count).reshape(self.size, count)
        stride = int(table[1, 0] - table[0, 0])
        if stride <= 0 or (np.diff(table, axis=0) != stride).any():
            if self.choice:
                return self.like(self.expr, self.shape).at(position)
            table, stride = self.space.blocks(self.stored, self.size, count)[None], 1
        offset, inner = (self.choice.offset, self.choice.candidates) if self.choice else (0, Candidates((), ()))
        if self.choice:
            position = ops.where((position >= 0) & (position <= self.size - 1), position, ops.NAN)
        candidates = Candidates((*inner.extents, self.size), (*inner.strides, stride))
        return ops.pick(data(table[0][sources]), offset + stride * position, tag=candidates)

    def map(self, function: Callable[..., Operand], *others: Tensor | Operand) -> Tensor:
        """Apply a scalar function elementwise. An expression among ``others`` is a scalar for each instance."""
        return elementwise(
            function, self, *[other if isinstance(other, Tensor) else self.like(other) for other in others]
        )


def elementwise(function: Callable[..., Operand], *tensors: Tensor) -> Tensor:
    first, arrays = tensors[0], [tensor for tensor in tensors if tensor.size != 1]
    if not arrays:
        return first.like(function(*[tensor.expr for tensor in tensors]))
    shape, size = arrays[0].shape, arrays[0].size
    if any(dropped(array.shape) != dropped(shape) for array in arrays):
        found = " and ".join(describe_shape(array.shape) for array in arrays)
        raise ShapeError(f"arguments of one shape, or scalars, but has {found}")
    if not size:
        return arrays[0]
    source = arrays[0].source
    shared = source is not None and all(
        a.source is not None and not a.choice and np.array_equal(a.source, source) for a in arrays
    )
    if shared and all(tensor.expr.rows == 1 for tensor in tensors if tensor.size == 1):
        result = function(*[tensor.expr if tensor.size == 1 else tensor.stored for tensor in tensors])
        return Tensor(first.space, as_expr(result), shape, first.count, source)
    check_size(size * first.count)
    repeated = np.tile(np.arange(first.count), size)
    return first.like(function(*[take(t.expr, repeated) if t.size == 1 else t.expr for t in tensors]), shape)


def join(parts: Sequence[Tensor]) -> Tensor:
    """One vector of all the elements."""
    first, filled = parts[0], [part for part in parts if part.size]
    size = sum(part.size for part in filled)
    if len(filled) <= 1:
        return (filled or parts)[0].reshape(size)
    check_size(size * first.count)
    if all(part.known for part in filled):
        return first.like(data(np.concatenate([part.values() for part in filled]).ravel()), (size,))
    slots = [first.space.store(part.expr, part.size * part.count) for part in filled]
    return first.like(load(np.concatenate(slots)), (size,))


def matrix_product(a: Tensor, b: Tensor) -> Tensor:
    """The product of two tensors that both have two dimensions."""
    (rows, inner), columns = a.shape, b.shape[1]
    check_size(rows * columns * inner)
    row, column, term = np.indices((rows, columns, inner))
    a, b = a.saved() if columns > 1 else a, b.saved() if rows > 1 else b
    products = a.select(a.positions()[row, term]).map(ops.mul, b.select(b.positions()[term, column]))
    outputs = rows * columns
    return products._for_each_array(
        lambda expr, count: a.space.reduce(ops.add, expr, inner, outputs * count), (rows, columns)
    )


def transposed(a: Tensor) -> Tensor:
    return a.select(a.positions().T)
