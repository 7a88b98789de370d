"""The part of a model that a prediction needs, rewritten as a model of its own.

What is read by row follows the new rows, what is looked up gains any new groups, and what is read across comes from the
fit. So one variable can be there in several versions: ``x[i] - mean(x[])`` reads the new x and the fitted one.
"""

import itertools
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pyjags_lite.errors import DataError, Span, listed
from pyjags_lite.fitted.as_fitted import is_stochastic, reachable
from pyjags_lite.fitted.rows import Layout, agree, is_joint
from pyjags_lite.fitted.tracing import Link, Place, Reading, Request, Spans, Tracer, outermost, spelling
from pyjags_lite.graph.building.unroll import Graph, unroll
from pyjags_lite.graph.labels import Dimension
from pyjags_lite.graph.statements import Nested, references
from pyjags_lite.syntax import tree

REFIT = "Add the new rows to the data with their responses missing, fit again, and monitor those responses."


def _range(first: float, last: float, span: Span) -> tree.Call:
    return tree.Call(":", (tree.Number(float(first), span), tree.Number(float(last), span)), span)


def _renamed(nested: Nested, name: str, shape: Sequence[int]) -> Nested:
    """A relation for another name. Blank subscripts are written out, since no data or declaration gives its shape."""
    target = nested.relation.target
    given = target.subscripts or [None] * len(shape)
    subscripts = tuple(part or _range(1, shape[axis], target.span) for axis, part in enumerate(given))
    return Nested(replace(nested.relation, target=tree.Reference(name, subscripts, target.span)), nested.loops)


def unroll_part(
    relations: Sequence[Nested], declarations: Sequence[tree.Reference], arrays: Mapping[str, np.ndarray]
) -> Graph:
    statements = []
    for nested in relations:
        statement: tree.Statement = nested.relation
        for loop in nested.loops[::-1]:
            statement = replace(loop, body=(statement,))
        statements.append(statement)
    return unroll(statements, declarations, arrays)


class Rewriting(Tracer):
    """``grown`` has the extent of each axis that new groups lengthen. ``unsettled`` variables have nodes to draw."""

    def __init__(self, layout: Layout, grown: Mapping[Dimension, int], unsettled: Collection[str]) -> None:
        super().__init__(layout.fit, layout.changed)
        self._layout, self._grown, self._unsettled = layout, dict(grown), unsettled
        self.relations: list[Nested] = []
        self.arrays: dict[str, np.ndarray] = {}
        self.originals: dict[str, str] = {}  # the model's name for each version
        self.inputs: set[str] = set()  # the versions whose every value comes from the fit
        self.given: set[str] = set()  # those that the new data give
        self.renewed: set[str] = set()  # those whose nodes are all new
        self._versions: dict[Hashable, str] = {}
        self._waiting: list[tuple[Request, str]] = []

    def predict(self, name: str) -> str:
        """Add a computed variable, or a response's replicate, which is apart from what others read of the response."""
        request = self._layout.roots[name]
        if name not in self.fit.responses:
            version = self._version(request, self.fit.model[name][0].relation.span)
        else:
            version = f"{name} (predicted)"
            relations = [self.fit.uncensored(nested) for nested in self.fit.model[name] if is_stochastic(nested)]
            self._define(version, request, relations)
            if not self.changed:
                self.arrays[version] = np.full(self.fit.shape(name), np.nan)
        while self._waiting:
            request, waiting = self._waiting.pop()
            self._define(waiting, request, self.fit.relations[request.name])
        return version

    def as_read(self, name: str) -> str | None:
        """The version of a response that other nodes of the predicted rows read, if they do."""
        return self._versions.get(self._key(self._layout.roots[name]))

    def read(self, node: tree.Reference, links: Spans, place: Place) -> str:
        for axis, link in enumerate(links):
            if link and link.axis in self._grown and self.fit.is_vector(node, axis, place.counters):
                self._grown[node.name, axis] = self._grown[link.axis]  # type: ignore[index]
        return self._version(self._layout.request(node.name, links, place, self._layout), node.span)

    def size(self, node: tree.Expression, link: Link) -> tree.Expression | None:
        rows, old = self._layout.rows(link.axis), None
        if link.reading is Reading.ROW or link.axis is None:
            if isinstance(node, tree.Reference) and node.name in self.changed and np.size(self.changed[node.name]) == 1:
                return tree.Number(float(np.ravel(self.changed[node.name])[0]), node.span)
            if rows.extents and (old := self.fit.number(node)) in rows.extents:
                return tree.Number(float(rows.extents[old]), node.span)  # type: ignore[index]
        if link.axis in self._grown and link.subscript and self.fit.rank(link.subscript, ()):  # u[1:J] <- sd * z[1:J]
            name, axis = link.axis  # type: ignore[misc]
            if self.fit.number(node) == self.fit.shape(name)[axis]:
                return tree.Number(float(self._grown[name, axis]), node.span)
        return None

    def value(self, node: tree.Expression, spans: Spans, place: Place) -> tree.Expression:
        if (
            place.summarising
            and not place.is_summed
            and isinstance(node, tree.Reference)
            and node.name not in place.counters
        ):
            rows = self._layout.rows((node.name, -1))  # the n of sum(z) / n
            if (
                rows.moved
                and node.name in self.fit.data
                and (size := self.size(node, Link(Reading.ROW, (node.name, -1))))
            ):
                return size
        return super().value(node, spans, place)

    def link(self, node: tree.Reference, axis: int, found: Link | None, place: Place) -> Link | None:
        rows, subscript = self._layout.rows((node.name, axis)), self.fit.subscripts(node)[axis]
        own = Link(Reading.ROW, (node.name, axis), subscript)
        if found == Link(Reading.ROW):
            return own
        if self.fit.is_vector(node, axis, place.counters):
            if not found and (place.summarising or (rows.categories and not self.fit.is_fixed(node.name))):
                return own
        elif not (found and found.axis) and not any(used.name in place.counters for used in references(subscript)):
            found = next((end for end in place.ends if self._layout.rows(end.axis) is rows), found)
        if found and found.reading is Reading.LOOKUP and rows.moved and rows in self._layout.predicted:
            return self._pointer(subscript, found, own, place)
        return found

    def _pointer(self, subscript: tree.Expression | None, found: Link, own: Link, place: Place) -> Link | None:
        """A lookup among the rows themselves. A row's own pointer leads to a new row, and a group's to a fitted one."""
        rows, layout = self._layout.rows(own.axis), self._layout
        counters = {name for name, link in place.counters.items() if link and link.reading is Reading.ROW}
        tables = [table for table in outermost(subscript) if table.name not in place.counters]
        by_row = any(used.name in counters for t in tables for part in t.subscripts or () for used in outermost(part))
        if not by_row and not any(
            table.name in self.changed and self.fit.shape(table.name) != (1,) for table in tables
        ):
            return None
        return own if any(layout.rows(place.counters[name].axis) is rows for name in counters) else found  # type: ignore[union-attr]

    def mixed(self, node: tree.Expression, links: Spans) -> None:
        rows = [self._layout.rows(link.axis) for link in links if link and link.reading is Reading.ROW]
        if any(one.moved and not one.categories for one in rows):
            problem = (
                f"{node.span.text} has no value for new rows, since each of its elements rests on all the fitted ones"
            )
            raise DataError(problem, node.span, f"If it is fixed, give it as data. Otherwise: {REFIT}")

    def _grows(self, request: Request) -> tuple[bool, ...]:
        moved = self._layout.moved(request.name, request.along)
        return tuple(
            reading is not None and not moved[axis] and (request.name, axis) in self._grown
            for axis, reading in enumerate(request.along)
        )

    def _key(self, request: Request) -> Hashable:
        """Nodes are drawn once, however they are read."""
        name, relations = request.name, self.fit.relations.get(request.name, ())
        follows, moved, grows = (
            self._layout.follows(request),
            self._layout.moved(name, request.along),
            self._grows(request),
        )
        sums_up = request.summarising and self.fit.is_computed(name)
        if not (follows or any(moved) or any(grows) or sums_up or name in self._unsettled):
            return name
        is_computed = bool(relations) and not follows and not any(map(is_stochastic, relations))
        return request if is_computed else (name, follows, moved, grows)

    def _version(self, request: Request, span: Span) -> str:
        name = request.name
        if name not in self.fit and name not in self.fit.relations and name not in self.changed:
            return name  # it stands in a loop that made no passes
        if (key := self._key(request)) not in self._versions:
            version = f"{name} (as fitted)" if key == name else name
            while version in self.originals:
                version += "'"
            self._versions[key], self.originals[version] = version, name
            self._add_fitted(version, name, span) if key == name else self._add_new(version, request, span)
        return self._versions[key]

    def _add_fitted(self, version: str, name: str, span: Span) -> None:
        if name in self.fit:
            self.arrays[version] = self.fit.values(name)
            if not self.fit.is_fixed(name):
                target = tree.Reference(version, None, span)
                self.relations.append(Nested(tree.Stochastic(target, tree.Call("dflat", (), span), None, span), ()))
                self.inputs.add(version)

    def _add_new(self, version: str, request: Request, span: Span) -> None:
        name, fit, layout = request.name, self.fit, self._layout
        relations, moved = fit.relations.get(name, []), layout.moved(name, request.along)
        is_random = any(map(is_stochastic, relations))
        if layout.follows(request):
            values = self.arrays[version] = np.atleast_1d(self.changed[name])
            self.given.add(version)
            self._check_extents(request, values.shape, span)
            if name in fit.preparation or not np.isnan(values).any():
                return
            old = fit.values(name) if name in fit.data else values
            is_renewed = any(moved) and not (np.all(np.greater_equal(values.shape, old.shape)) and agree(old, values))
        elif name in fit.data and (is_random or name not in fit.preparation):
            axes = [layout.rows((name, axis)) for axis, is_moved in enumerate(moved) if is_moved]
            is_renewed = bool(relations) and any(rows.resizers and not rows.ordered for rows in axes)
            if not is_renewed:
                values = np.atleast_1d(fit.data[name])
                if relations:
                    room = [(0, max(new - old, 0)) for old, new in zip(values.shape, self._shape(request), strict=True)]
                    values = np.pad(values, room, constant_values=np.nan)
                else:
                    self._check_extents(request, values.shape, span)
                self.arrays[version] = values
                if not np.isnan(values).any():
                    return self._check_places(request, span) if relations else None
        else:
            is_renewed = layout.renews(request)
        if is_renewed:
            self.renewed.add(version)
        elif is_random:
            self._check_places(request, span)
        if is_random:  # one version serves every way of reading it, so none of its axes is read across
            along = [Reading.ROW if is_moved else Reading.LOOKUP for is_moved in moved]
            stays = [(name, axis) in self._grown and not reading for axis, reading in enumerate(request.along)]
            request = Request(
                name, tuple(None if short else reading for reading, short in zip(along, stays, strict=True))
            )
        if relations:
            self._waiting.append((request, version))

    def _check_extents(self, request: Request, shape: tuple[int, ...], span: Span) -> None:
        """Refuse new rows that would be matched with the fitted rows of another covariate."""
        name = request.name
        for axis, is_moved in enumerate(self._layout.moved(name, request.along) if name in self.fit else ()):
            rows, old = self._layout.rows((name, axis)), self.fit.shape(name)[axis]
            if is_moved and old in rows.resizers and shape[axis] != rows.extents[old]:
                problem = f"the new {rows.resizers[old]} has {rows.extents[old]} rows, but {name} has {shape[axis]}"
                raise DataError(problem, span, f"Give {name} in the new data too, with a value for each row.")

    def _check_places(self, request: Request, span: Span) -> None:
        """Refuse to keep fitted nodes for rows that are not theirs."""
        name, layout = request.name, self._layout
        for axis, is_moved in enumerate(layout.moved(name, request.along)):
            rows = layout.rows((name, axis))
            relations = filter(is_stochastic, self.fit.relations[name])
            runs_along = any(is_joint(nested) or self._loop_along(nested, axis) for nested in relations)
            if is_moved and rows.misplaced and runs_along and not layout.follows(request):
                problem = (
                    f"the new {rows.misplaced} has fewer rows than the fit, so they have no place among those of {name}"
                )
                raise DataError(problem, span, "Give the fitted rows in their order, followed by any later ones.")
            if is_moved and rows.ordered and not rows.categories and any(map(is_joint, self.fit.relations[name])):
                behind = reachable(self.fit.uses, self.fit.uses[name]).intersection(self.changed)
                if behind := {n for n in behind if layout.rows((n, 0)) is rows}:
                    problem = f"{name} was fitted jointly over the rows that the new {listed(sorted(behind))} replace"
                    raise DataError(problem, span, REFIT)

    def _shape(self, request: Request) -> list[int]:
        name, moved = request.name, self._layout.moved(request.name, request.along)
        shape = (*self.fit.shape(name), *[1] * len(moved))
        return [
            self._layout.rows((name, axis)).extent(shape[axis])
            if moved[axis]
            else max(shape[axis], self._grown[name, axis] if grows else 0)
            for axis, grows in enumerate(self._grows(request))
        ]

    def _define(self, version: str, request: Request, relations: list[Nested]) -> None:
        shape, grows = self._shape(request), self._grows(request)
        for nested in relations:
            parts = [self.relation(nested, request)]
            for axis in itertools.compress(itertools.count(), grows):
                parts += list(self._further_passes(nested, relations, axis, shape[axis], parts))
            self.relations += [_renamed(part, version, shape) for part in parts]

    def _further_passes(
        self, nested: Nested, relations: list[Nested], axis: int, extent: int, parts: list[Nested]
    ) -> Iterator[Nested]:
        """New groups get the relation of the loop that went furthest, whatever the last fitted group had."""
        if (found := self._loop_along(nested, axis)) is None:
            return
        depth, offset, reach = found
        rest = _other_subscripts(nested, axis)
        rivals = [self._loop_along(other, axis) for other in relations if _other_subscripts(other, axis) == rest]
        if reach == max(rival[2] for rival in rivals if rival):
            passes = _range(self.fit.shape(nested.name)[axis] + 1 - offset, extent - offset, nested.loops[depth].span)
            for part in parts:
                loops = list(part.loops)
                loops[depth] = replace(loops[depth], range=passes)
                yield Nested(part.relation, tuple(loops))

    def _loop_along(self, nested: Nested, axis: int) -> tuple[int, float, float] | None:
        """Which loop runs along an axis, how far its counter is behind the subscript, and where that ended."""
        subscript = self.fit.subscripts(nested.relation.target)[axis]
        for depth, loop in enumerate(nested.loops):
            if subscript and any(found.name == loop.counter for found in outermost(subscript)):
                if (offset := self.fit.number(subscript, {loop.counter: 0})) is not None:
                    is_range = isinstance(loop.range, tree.Call) and loop.range.function == ":"
                    end = self.fit.number(loop.range.arguments[1]) if is_range else None  # type: ignore[union-attr]
                    return depth, offset, np.inf if end is None else end + offset
        return None


def _other_subscripts(nested: Nested, axis: int) -> list[str]:
    """With counters as blanks, so that their names do not matter."""
    counters = {loop.counter for loop in nested.loops}
    parts = [part for other, part in enumerate(nested.relation.target.subscripts or ()) if other != axis]
    return ["" if spelling(part) in counters else spelling(part) for part in parts]
