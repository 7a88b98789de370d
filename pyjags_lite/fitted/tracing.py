"""Follows a variable back through its relations, and tells along which axes each variable behind it is read.

A subscript that moves with the predicted element reads that element's own *row*: the i of ``y[i] ~ dnorm(x[i], 1)``.
One that the row's data choose is a *lookup*, as in ``a[site[i]]``. Any other reads *across* the axis, as the blank of
``mean(x[])`` does, or the 1 of ``x[1]``. That is all that a prediction needs to know of a model's functions.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from pyjags_lite.fitted.as_fitted import AsFitted, result_of
from pyjags_lite.graph.labels import Dimension
from pyjags_lite.graph.statements import Nested, references
from pyjags_lite.library.functions import Result
from pyjags_lite.library.law import DISTRIBUTIONS
from pyjags_lite.syntax import tree


class Reading(Enum):
    ROW = auto()
    LOOKUP = auto()


class Link(NamedTuple):
    """Ties a subscript on the right of a relation to an axis on its left. Reading across has no link."""

    reading: Reading
    axis: Dimension | None = None  # None if only data lead from the one to the other
    subscript: tree.Expression | None = None  # on the left


class Request(NamedTuple):
    name: str
    along: tuple[Reading | None, ...]
    summarising: bool = False  # it sums up the prediction itself, so that reading across takes the new rows


class Place(NamedTuple):
    """Where an expression stands."""

    counters: dict[str, Link | None]
    ends: list[Link]  # the axes on the left whose subscript has no counter, as for the first state of a series
    summarising: bool
    is_summed: bool = False  # inside a call that makes one random number of arrays, where a summary is a constant again


Spans = tuple[Link | None, ...]  # for each axis of a value


def outermost(node: tree.Expression | None) -> Iterator[tree.Reference]:
    """The references in an expression, but not those in their subscripts."""
    match node:
        case tree.Reference():
            yield node
        case tree.Call(arguments=parts) | tree.Chain(operands=parts):
            for part in parts:
                yield from outermost(part)


def spelling(node: tree.Expression | None) -> str:
    return "".join(node.span.text.split()) if node else ""


class Tracer(ABC):
    """Walks relations, and returns each with the names and ranges that the abstract methods choose."""

    def __init__(self, fit: AsFitted, changed: Mapping[str, np.ndarray]) -> None:
        self.fit, self.changed = fit, changed

    @abstractmethod
    def read(self, node: tree.Reference, links: Spans, place: Place) -> str:
        """The name under which to read a variable, given the link of each subscript."""

    @abstractmethod
    def size(self, node: tree.Expression, link: Link) -> tree.Expression | None:
        """What replaces an expression that may be the size of the link's axis, if anything does."""

    def link(self, node: tree.Reference, axis: int, found: Link | None, place: Place) -> Link | None:
        """The last word on a subscript's link."""
        return found

    def mixed(self, node: tree.Expression, links: Spans) -> None:  # noqa: B027
        """Notes a value whose elements cannot be told apart by row."""

    def relation(self, nested: Nested, request: Request) -> Nested:
        relation, target = nested.relation, nested.relation.target
        subscripts = self.fit.subscripts(target)
        links = [
            reading and Link(reading, (target.name, axis), subscript)
            for axis, (subscript, reading) in enumerate(zip(subscripts, request.along, strict=False))
        ]
        place = self._place(nested, links, request.summarising)
        spans = tuple(link for axis, link in enumerate(links) if self.fit.is_vector(target, axis, place.counters))
        loops = tuple(
            replace(loop, range=self.position(loop.range, place.counters[loop.counter], place)) for loop in nested.loops
        )
        left = tuple(
            part and self.position(part, link, place, whole=True) for part, link in zip(subscripts, links, strict=False)
        )
        target = replace(target, subscripts=left)
        if isinstance(relation, tree.Deterministic):
            return Nested(replace(relation, target=target, value=self.value(relation.value, spans, place)), loops)
        bounds = relation.bounds
        if bounds:
            lower, upper = (end and self.value(end, (), place) for end in (bounds.lower, bounds.upper))
            bounds = replace(bounds, lower=lower, upper=upper)
        law = self._distribution(relation.distribution, spans, place)
        return Nested(replace(relation, target=target, distribution=law, bounds=bounds), loops)

    def _place(self, nested: Nested, links: list[Link | None], summarising: bool) -> Place:
        names, target = [loop.counter for loop in nested.loops], nested.relation.target
        counters: dict[str, Link | None] = {}
        for find in outermost, references:
            for subscript, link in zip(self.fit.subscripts(target), links, strict=False):
                for name in (found.name for found in find(subscript) if found.name in names):
                    earlier = counters.setdefault(name, link)
                    if find is outermost and bool(earlier) != bool(link):  # a diagonal, read across one axis
                        self.mixed(target, (earlier, link))
        outer = Link(Reading.LOOKUP) if any(counters.values()) else None  # as j is to for (i in first[j]:last[j])
        ends = [
            link
            for link in links
            if link and link.subscript and not any(found.name in names for found in references(link.subscript))
        ]
        return Place(dict.fromkeys(names, outer) | counters, ends, summarising)

    def _distribution(self, call: tree.Call, spans: Spans, place: Place) -> tree.Call:
        entry = DISTRIBUTIONS.get(call.function)
        if entry is None:  # an observed function
            return self._call(call, spans, place)
        arguments = []
        for name, node in zip(entry.parameters, call.arguments, strict=True):
            own = spans
            if name in entry.arrays and not entry.multivariate:  # the weights of categories
                own = (Link(Reading.ROW),) if entry.discrete else ()
            elif entry.multivariate and len(spans) == 1:
                own = spans * self.fit.rank(node, place.counters)
            arguments.append(self.value(node, own, place))
        return replace(call, arguments=tuple(arguments))

    def position(self, node: tree.Expression, link: Link | None, place: Place, whole: bool = False) -> tree.Expression:
        """A range or a subscript along the link's axis. A plain number is a size only if it is a ``whole`` end."""
        if link is None:
            return self.value(node, (), place)
        if isinstance(node, tree.Number) and not (whole and node.value > 1):
            return node
        if not any(found.name in place.counters for found in references(node)):
            if not self.fit.rank(node, ()) and (size := self.size(node, link)):
                return size
            match self.fit.relations.get(node.name) if isinstance(node, tree.Reference) else None:
                case [Nested(tree.Deterministic(tree.Reference(subscripts=None), None, value), ())]:
                    if not self.fit.rank(value, ()) and self.fit.is_fixed(node.name):  # type: ignore[union-attr]
                        return self.position(value, link, place._replace(counters={}), whole)
        match node:
            case tree.Call(function=":", arguments=(first, last)):
                ends = self.position(first, link, place), self.position(last, link, place, whole=True)
                return replace(node, arguments=ends)
            case tree.Chain():
                return replace(node, operands=tuple(self.position(part, link, place) for part in node.operands))
            case tree.Call() if not any(self.fit.rank(part, place.counters) for part in node.arguments):
                return replace(node, arguments=tuple(self.position(part, link, place) for part in node.arguments))
        return self.value(node, (), place)

    def value(self, node: tree.Expression, spans: Spans, place: Place) -> tree.Expression:
        match node:
            case tree.Reference() if node.subscripts or node.name not in place.counters:
                return self._reference(node, spans, place)
            case tree.Chain():
                return replace(node, operands=tuple(self.value(part, spans, place) for part in node.operands))
            case tree.Subscripted():
                links = tuple(self._own_link(part, place) for part in node.subscripts)
                subscripts = tuple(part and self.value(part, (), place) for part in node.subscripts)
                return replace(node, value=self._call(node.value, links, place), subscripts=subscripts)
            case tree.Call(function=":") if spans:
                return self.position(node, spans[0], place)
            case tree.Call():
                held = None if place.summarising and not place.is_summed else self.fit.summary(node, place.counters)
                return held or self._call(node, spans, place)
        return node

    def _call(self, node: tree.Call, spans: Spans, place: Place) -> tree.Call:
        result = result_of(node)
        each = [spans if result in (Result.ELEMENTWISE, Result.ARRAY) else ()] * len(node.arguments)
        if node.function == "%*%":
            left, right = (self.fit.rank(part, place.counters) for part in node.arguments)
            is_inner = len(spans) < left + right
            each = (
                [(*spans[: left - 1], None), (None, *spans[left - 1 :])] if is_inner else [spans[:left], spans[left:]]
            )
        elif node.function == "t":
            each = [spans[::-1]]
        elif node.function == "rep" and spans:
            repeated, times = node.arguments
            arguments = self.value(repeated, (), place), self.position(times, spans[0], place, whole=True)
            return replace(node, arguments=arguments)
        elif result is Result.ORDERING:
            each[0] = tuple(self._own_link(part, place) for part in node.arguments[1:]) or spans
            self.mixed(node, each[0])
        elif result is Result.ARRAY and not all(spans):
            self.mixed(node, spans)
        pairs = zip(node.arguments, each, strict=True)
        if result is Result.SCALAR and not all(self.fit.is_fixed(found.name) for found in outermost(node)):
            place = place._replace(is_summed=True)
        return replace(node, arguments=tuple(self.value(part, own, place) for part, own in pairs))

    def _own_link(self, subscript: tree.Expression | None, place: Place) -> Link | None:
        """The link that a subscript has by its counters."""
        direct = [link for found in outermost(subscript) if (link := place.counters.get(found.name))]
        if direct:
            return next((link for link in direct if link.reading is Reading.ROW), direct[0])
        chosen = any(
            found.name in self.changed and self.fit.shape(found.name) == (1,) for found in outermost(subscript)
        )
        is_lookup = any(place.counters.get(found.name) for found in references(subscript))
        return (
            Link(Reading.LOOKUP) if is_lookup or (chosen and subscript and not self.fit.rank(subscript, ())) else None
        )

    def _reference(self, node: tree.Reference, spans: Spans, place: Place) -> tree.Reference:
        links, subscripts, waiting = [], [], list(spans)
        for axis, part in enumerate(self.fit.subscripts(node)):
            span = waiting.pop(0) if waiting and self.fit.is_vector(node, axis, place.counters) else None
            if span and part and any(self.fit.rank(found, place.counters) for found in outermost(part)):  # a[site[]]
                links.append(self.link(node, axis, Link(Reading.LOOKUP), place))
                subscripts.append(self.value(part, (span,), place))
                continue
            links.append(link := self.link(node, axis, span or self._own_link(part, place), place))
            is_position = link and (link.axis or link.reading is Reading.ROW)
            subscripts.append(part and self.position(part, link if is_position else None, place))  # type: ignore[arg-type]
        name = self.read(node, tuple(links), place)
        return replace(node, name=name, subscripts=node.subscripts and tuple(subscripts))
