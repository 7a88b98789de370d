"""Which dimensions of a model new data run along, and how they change them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
lazy from scipy.cluster.hierarchy import DisjointSet

from pyjags_lite.errors import DataError
from pyjags_lite.fitted.as_fitted import AsFitted, is_stochastic, reachable
from pyjags_lite.fitted.tracing import Link, Place, Reading, Request, Spans, Tracer, spelling
from pyjags_lite.graph.labels import Dimension
from pyjags_lite.graph.statements import Nested, references
from pyjags_lite.library.law import DISTRIBUTIONS
from pyjags_lite.syntax import tree


@dataclass(eq=False)
class Rows:
    """The axes that share their counters, and what the new data make of them."""

    moved: bool = False  # new data run along them
    ordered: bool = False  # a position means the same in the new rows: they are times, or parts of one node
    categories: bool = False  # of one outcome, whose probabilities must still add up
    extents: dict[int, int] = field(default_factory=dict)  # the new extent for each fitted one that differs
    resizers: dict[int, str] = field(default_factory=dict)  # the array of the new data that has it
    is_shuffled: bool = False  # the new data are the fitted rows in another order
    is_series: bool = False  # an element follows from the one before
    is_counted: bool = False  # the new data say how many there are
    misplaced: str = ""  # an array of the new data that is shorter than in the fit, and not its beginning

    def extent(self, fitted: int) -> int:
        """An array that was one longer than the data is still so."""
        old, new = min(self.extents.items(), key=lambda pair: abs(pair[0] - fitted), default=(0, 0))
        return fitted + new - old


def agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two arrays are equal at the positions that both have."""
    shared = tuple(slice(min(extents)) for extents in zip(first.shape, second.shape, strict=True))
    return np.array_equal(first[shared], second[shared], equal_nan=True)


def _same_rows(first: np.ndarray, second: np.ndarray, axis: int) -> bool:
    return np.array_equal(np.unique(np.nan_to_num(first), axis=axis), np.unique(np.nan_to_num(second), axis=axis))


def is_joint(nested: Nested) -> bool:
    entry = isinstance(nested.relation, tree.Stochastic) and DISTRIBUTIONS.get(nested.relation.distribution.function)
    return bool(entry and entry.multivariate)


class Layout(Tracer):
    """Traces the predicted variables and the responses. ``earlier`` is given if the former sum up new rows."""

    def __init__(
        self, fit: AsFitted, changed: Mapping[str, np.ndarray], predicted: Sequence[str], earlier: Layout | None = None
    ) -> None:
        super().__init__(fit, changed)
        self._earlier, self._informing = earlier, reachable(fit.uses, fit.responses)
        self._linked, self._readings = DisjointSet(), defaultdict[Dimension, set[Reading]](set)
        self._sizes: list[tuple[Link, tree.Expression]] = []
        self._ordered: set[Dimension] = set()
        self._series: set[Dimension] = set()
        self._categories: set[Dimension] = set()
        self._summed: set[Dimension] = set()
        self._waiting: list[tuple[Request, list[Nested]]] = []
        self._seen: set[Request] = set()
        self.roots = {name: self._root(name, name in predicted) for name in [*predicted, *fit.responses]}
        while self._waiting:
            request, relations = self._waiting.pop()
            for nested in relations:
                self._note_joint(nested, request)
                self.relation(nested, request)
        self._rows = {axis: rows for axes in self._linked.subsets() for rows in [Rows()] for axis in axes}
        for axis in self._ordered | self._categories:
            self.rows(axis).ordered = True
            self.rows(axis).categories |= axis in self._categories
        for axis in self._series:
            self.rows(axis).is_series = True
        self._counts = {
            found.name for _, size in self._sizes for found in references(size) if self._is_scalar(found.name)
        }
        self._row_axes = {name: self._axes_of_rows(name) for name in changed if name in fit.data or fit.is_fixed(name)}
        self._move()
        self.predicted = {self.rows((name, axis)) for name in predicted for axis in range(len(fit.shape(name)))}

    @classmethod
    def of(cls, fit: AsFitted, changed: Mapping[str, np.ndarray], predicted: Sequence[str]) -> Layout:
        """A computed variable that has none of the new rows, such as ``sum(z)``, may be a summary of them."""
        plain = layout = cls(fit, changed, predicted)
        if any(rows.moved for rows in plain.predicted) or set(predicted) <= set(fit.responses) or not changed:
            return plain
        moved = None
        while moved != (moved := {axis for axis, rows in layout._rows.items() if rows.moved} | (moved or set())):
            layout = cls(fit, changed, predicted, layout)
        of_rows = [axis for axis in layout._summed if axis[0] not in fit.data or plain.rows(axis).moved]
        layout.predicted |= (summed := {rows for axis in of_rows if (rows := layout.rows(axis)).moved})
        return layout if summed else plain

    def rows(self, axis: Dimension | None) -> Rows:
        return self._rows.get(axis) or Rows()  # type: ignore[arg-type]

    def request(self, name: str, links: Spans, place: Place, layout: Layout | None) -> Request:
        along = tuple(link and link.reading for link in links)
        has_rows = layout is not None and any(layout.moved(name, along))
        is_constant = name in self._informing or (place.is_summed and self._is_scalar(name) and self.fit.is_fixed(name))
        return Request(name, along, place.summarising and not has_rows and not is_constant)

    def moved(self, name: str, along: Sequence[Reading | None]) -> tuple[bool, ...]:
        return tuple(reading is Reading.ROW and self.rows((name, axis)).moved for axis, reading in enumerate(along))

    def follows(self, request: Request) -> bool:
        """Whether a reference reads the new data, and not the fitted ones."""
        name = request.name
        if name not in self._row_axes:
            return name in self.changed
        if axes := self._row_axes[name]:
            return request.along[axes[0]] is not None
        return request.summarising or not self._goes_with_rows(name)

    def _goes_with_rows(self, name: str) -> bool:
        """Whether data that no row reads are a count of the rows or groups, or a column of their table."""
        old, new = self.fit.values(name), self.changed[name]
        if old.size > 1 or new.size > 1:
            return not self._tables.isdisjoint(zip(old.shape, new.shape, strict=True))
        if rows := self._rows.get((name, -1)):
            return rows in self.predicted or bool(rows.resizers)
        return name in self._counts or ((old.item(), new.item()) in self._tables and self.fit.divides(name))

    def renews(self, request: Request) -> bool:
        """Whether a variable's fitted nodes belong to rows that the new data replace.

        New x[i, j] leave b[i] alone, as further visits of the same subjects, unless there are more or fewer of those.
        """
        name, moved = request.name, self.moved(request.name, request.along)
        own = {rows for axis in range(len(moved)) if not (rows := self.rows((name, axis))).ordered}
        replaced = {
            rows for axis, is_moved in enumerate(moved) if is_moved and (rows := self.rows((name, axis))) in own
        }
        if own < self.predicted and not any(rows.resizers for rows in replaced):  # a larger count only adds subjects
            replaced = {rows for rows in replaced if not rows.is_counted}
        return any(rows.extents or rows.is_shuffled for rows in replaced) or any(
            table <= own and table & replaced for table in self._spans
        )

    def read(self, node: tree.Reference, links: Spans, place: Place) -> str:
        name = node.name
        for axis, (subscript, link) in enumerate(zip(self.fit.subscripts(node), links, strict=True)):
            if link is None:
                continue
            self._readings[name, axis].add(link.reading)
            self._join((name, axis), link.axis)
            if link == Link(Reading.ROW):
                self._categories.add((name, axis))
            elif link.axis and not self._is_covariate(name):
                is_vector = self.fit.is_vector(node, axis, place.counters)
                has_counter = any(found.name in place.counters for found in references(subscript))
                if (has_counter or not is_vector) and spelling(subscript) != spelling(link.subscript):
                    self._series.add((name, axis))
                    self._ordered |= {(name, axis)} if link.reading is Reading.ROW else set()
        if (request := self.request(name, links, place, self._earlier)) not in self._seen:
            self._seen.add(request)
            self._waiting.append((request, self.fit.relations.get(name, [])))
        return name

    def link(self, node: tree.Reference, axis: int, found: Link | None, place: Place) -> Link | None:
        if found or not place.summarising or not self.fit.is_vector(node, axis, place.counters):
            return found
        if place.is_summed:
            self._summed.add((node.name, axis))
        return Link(Reading.ROW, (node.name, axis), self.fit.subscripts(node)[axis])

    def size(self, node: tree.Expression, link: Link) -> None:
        if link.axis:
            self._sizes.append((link, node))
        if (
            link.axis
            and link.reading is Reading.ROW
            and isinstance(node, tree.Reference)
            and self._is_scalar(node.name)
        ):
            self._join(link.axis, (node.name, -1))  # loops with one count run over the same rows

    def _root(self, name: str, is_predicted: bool) -> Request:
        summarising = is_predicted and self._earlier is not None and name not in self._informing
        request = Request(name, (Reading.ROW,) * len(self.fit.shape(name)), summarising)
        for axis in range(len(request.along)):
            self._join((name, axis), None)
            self._readings[name, axis] |= {Reading.ROW} if self.fit.shape(name) != (1,) else set()
        self._waiting.append((request, self.fit.model[name]))
        return request

    def _join(self, axis: Dimension, other: Dimension | None) -> None:
        self._linked.add(axis)
        self._linked.add(other or axis)
        self._linked.merge(axis, other or axis)

    def _note_joint(self, nested: Nested, request: Request) -> None:
        target, counters = nested.relation.target, [loop.counter for loop in nested.loops]
        for axis, reading in enumerate(request.along if is_joint(nested) else ()):
            if reading is Reading.ROW and self.fit.is_vector(target, axis, counters):
                entry = DISTRIBUTIONS[nested.relation.distribution.function]  # type: ignore[union-attr]
                if entry.discrete or entry.name == "ddirch":
                    self._categories.add((target.name, axis))
                elif target.name not in self.fit.data:
                    self._ordered.add((target.name, axis))

    def _is_covariate(self, name: str) -> bool:
        return self.fit.is_fixed(name) and not any(map(is_stochastic, self.fit.relations.get(name, ())))

    def _is_scalar(self, name: str) -> bool:
        return name in self.fit and self.fit.shape(name) == (1,)

    def _axes_of_rows(self, name: str) -> list[int]:
        """Those that the new data resize, or else the first that is read by row, or else the first looked up."""
        old, new = self.fit.shape(name), np.atleast_1d(self.changed[name]).shape
        if len(old) != len(new):
            problem = (
                f"the new {name} has {len(new)} dimension{'s' * (len(new) > 1)}, but the fitted one has {len(old)}"
            )
            raise DataError(problem, cure="Give it the same layout, even for a single row.")
        read = [axis for axis in range(len(old)) if self._readings[name, axis]]
        by_row = [axis for axis in read if Reading.ROW in self._readings[name, axis]]
        return [axis for axis in read if old[axis] != new[axis]] or (by_row or read)[:1]

    def _move(self) -> None:
        self._spans: list[set[Rows]] = []  # the dimensions of each array that has new rows
        self._tables: set[tuple[int, int]] = set()  # their fitted and new extents
        looped = {self.rows(link.axis) for link, _ in self._sizes if link.reading is Reading.ROW and link.subscript}
        for name, axes in sorted(self._row_axes.items()):
            old, new = self.fit.values(name), np.atleast_1d(self.changed[name])
            for axis in (axis for axis in axes if Reading.ROW in self._readings[name, axis]):
                (rows := self.rows((name, axis))).moved = True
                self._spans.append({self.rows(key) for key in self._row_keys(name)})
                self._tables |= {(old.shape[axis], new.shape[axis])} if rows in looped else set()
                if old.shape[axis] != new.shape[axis]:
                    rows.extents.setdefault(old.shape[axis], new.shape[axis])
                    rows.resizers.setdefault(old.shape[axis], name)
                if new.shape[axis] < old.shape[axis] and not agree(old, new):
                    rows.misplaced = name
                rows.is_shuffled |= old.shape == new.shape and _same_rows(old, new, axis)
        for name in sorted(self._counts.intersection(self.changed)):
            if (rows := self._rows.get((name, -1))) and np.size(self.changed[name]) == 1:  # type: ignore[assignment]
                rows.moved, rows.is_counted, count = True, True, np.ravel(self.changed[name])[0]
                if np.isfinite(count):
                    rows.extents.setdefault(int(self.fit.values(name).item()), int(count))

    def _row_keys(self, name: str) -> list[Dimension]:
        keys = [(name, axis) for axis in range(len(self.fit.shape(name)))]
        return [key for key in keys if Reading.ROW in self._readings[key]]
