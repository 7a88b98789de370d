"""Discrete nodes as a network: the relations that tie them together, and an order in which to list them.

A stored step that depends on nothing else, such as a recursion over them, counts as one more node with one value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.densities import Factor, ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.definitions import Definition
from pyjags_lite.native.dependencies import CycleError, Dependencies
from pyjags_lite.samplers.gradient.objective import Summand
from pyjags_lite.symbolic import Expr, substitute, take, walk
from pyjags_lite.symbolic.batches import label_rows, split_rows
from pyjags_lite.symbolic.expr import LOAD

# Writing stored steps into a factor can grow it exponentially, in parts and in nodes of an expression.
_MOST_PARTS, _LARGEST_PART = 200, 400  # of a factor as its stored steps are written in, which bounds planning time
WIDEST_SCOPE = 8  # of a factor in an opaque network, where every configuration of its nodes must be tried


class Entangled(Exception):
    """The nodes cannot be summed out at a bearable cost."""

    def __init__(self, reason: str = "it has too many possible configurations with the nodes that it meets") -> None:
        super().__init__(reason)


class Relation(NamedTuple):
    """Rows of a factor, or of a stored step, in each of which some nodes meet."""

    source: Definition
    reads: list[Expr]  # loads whose every row is a node or is fixed
    nodes: np.ndarray  # (read, row), with -1 where it is fixed; then any that the row depends on indirectly
    subjects: np.ndarray  # the node that each row is the law or the definition of, or -1

    @property
    def scope(self) -> np.ndarray:
        return np.vstack([self.nodes, self.subjects])


def _nodes_behind(dependencies: Dependencies, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a vertex, rising, and the position of one of the slots that it depends on."""
    children, count = dependencies.children, len(slots)
    found, room = [slots.astype(np.intp) * count + np.arange(count)], 2 * WIDEST_SCOPE * dependencies.size
    while len(found[-1]):
        vertices, nodes = np.divmod(found[-1], count)
        degrees = children.indptr[vertices + 1] - children.indptr[vertices]
        if (room := room - degrees.sum()) < 0:
            raise Entangled
        found.append(np.unique(children.of(vertices).astype(np.intp) * count + nodes.repeat(degrees)))
    return np.divmod(np.unique(np.concatenate(found)), count)


class Network:
    """An ``opaque`` one does not look into stored steps: a factor meets whichever nodes it depends on through them."""

    def __init__(
        self, joint: Joint, groups: Sequence[ParameterBlock], gates: Sequence[Factor] = (), opaque: bool = False
    ) -> None:
        self._joint, self.image = joint, joint.graph.space.slots.image
        dependencies, size = joint.dependencies, joint.graph.space.slots.size
        drawn = np.concatenate([free.slots for free in groups])
        stored = joint.is_stored.nonzero()[0]
        self.stale, self._mixed = np.zeros((2, size), bool)  # stored slots that a redraw changes; and others too
        self.stale[stored] = dependencies.descendants(drawn)[stored] & (not opaque)
        self._behind = _nodes_behind(dependencies, drawn) if opaque else None
        others = dependencies.descendants(np.setdiff1d(joint.coordinates, drawn))
        self._mixed[stored] = self.stale[stored] & others[stored]
        derived = self.stale & ~self._mixed
        self.slots = np.concatenate([drawn, derived.nonzero()[0]])
        self.limits = np.hstack([*[free.limits for free in groups], np.zeros((2, derived.sum()))])  # type: ignore[list-item]
        self.is_derived = derived[self.slots]
        self._number = np.full(size, -1)
        self._number[self.slots] = np.arange(len(self.slots))
        self._subject = self._number.copy()
        self._subject[np.concatenate([free.elements for free in groups])] = np.arange(len(drawn))
        self.rest: list[Summand] = []  # the factors that read no node
        self.relations: list[Relation] = []
        for step in joint.stored:
            if isinstance(step, Definition) and len(rows := derived[step.slots].nonzero()[0]):
                self._add(step.take(rows))
        for factor in [*joint.factors, *gates]:
            for part in self._opened(factor):
                self._add(part)

    def _opened(self, factor: Factor) -> Iterator[Factor]:
        """The factor's rows, with the stored steps written in that mix the nodes with other unknowns."""
        steps, waiting = self._joint.locations[0], [factor]
        for _ in range(_MOST_PARTS):
            part = waiting.pop()
            mixed = [leaf for leaf in part.reads() if leaf.op is LOAD and self._mixed[leaf.array].any()]
            labels, count = label_rows([self._mixed[leaf.array] * steps[leaf.array] for leaf in mixed], part.rows)
            if not mixed:
                yield part
            elif len(walk([part.expr])) > _LARGEST_PART:
                break
            elif count > 1:
                waiting += map(part.take, split_rows(labels, count))
            else:
                waiting.append(replace(part, expr=substitute([part.expr], {a: self._body(a) for a in mixed})[0]))
            if not waiting:
                return
        raise Entangled("it enters a sum or a formula that is too long to write out for each of its values")

    def _body(self, leaf: Expr) -> Expr:
        numbers, rows = self._joint.locations[:, leaf.array]
        step = self._joint.stored[numbers[0] - 1]
        if not isinstance(step, Definition) or isinstance(step.level, np.ndarray):  # a routine or a recursion
            raise Entangled("it enters a recursion together with other unknowns")
        return take(step.expr, rows)

    def _reads(self, source: Definition) -> list[Expr]:
        return [leaf for leaf in source.reads() if leaf.op is LOAD and (self._number[leaf.array] >= 0).any()]

    def _indirect(self, source: Definition) -> np.ndarray:
        """(position, row): the nodes that each row depends on in an opaque network, padded with -1."""
        if self._behind is None:
            return np.zeros((0, source.rows), np.intp)
        vertices, nodes = self._behind
        first, end = np.searchsorted(vertices, source.slots), np.searchsorted(vertices, source.slots, "right")
        if (width := (end - first).max()) > WIDEST_SCOPE:
            raise Entangled
        places = first + np.arange(width)[:, None]
        return np.where(places < end, nodes.take(places, mode="clip"), -1)

    def are_switches(self) -> bool:
        """Whether several nodes all meet in one observation, as in variable selection, so that no sum factorises."""
        return len(self.slots) > 2 and any(
            np.unique(nodes[nodes[:, 0] >= 0, 0]).size == len(self.slots)
            for source, _, nodes, _ in self.relations
            if isinstance(source, Factor) and source.observed
        )

    def _add(self, source: Definition) -> None:
        reads = self._reads(source)
        foreign = [np.isnan(self.image[leaf.array]) & (self._number[leaf.array] < 0) for leaf in reads]
        touched = self._indirect(source).max(axis=0, initial=-1) >= 0
        for leaf in reads:
            touched |= self._number[leaf.array] >= 0
        for rows in split_rows(*label_rows([touched, *foreign], source.rows)):
            part = source if len(rows) == source.rows else source.take(rows)
            if not touched[rows[0]]:
                self.rest.append((part.expr, part.rows))
                continue
            reads = self._reads(part)
            nodes = np.array([self._number[leaf.column(part.rows)] for leaf in reads], np.intp)
            nodes = np.vstack([nodes.reshape(-1, part.rows), self._indirect(part)])
            subjects = self._subject[part.subjects] if isinstance(part, Factor) else self._number[part.slots]
            self.relations.append(Relation(part, reads, nodes, subjects))

    def order(self) -> np.ndarray:
        """Each node's rank: after its parents, so that what is impossible shows early.

        One without parents comes just before it is first needed, and of two such, the one with more relations.
        """
        count, links = len(self.slots), []
        for _, _, nodes, subjects in self.relations:
            parents = (nodes >= 0) & (subjects >= 0) & (nodes != subjects)
            links.append((nodes[parents], subjects[parents.nonzero()[1]]))
        try:
            depths = Dependencies([], count, links).depths()
        except CycleError:
            raise Entangled from None
        needed, uses = np.full(count, np.inf), np.zeros(count)
        for relation in self.relations:
            scope = relation.scope
            shared = (scope >= 0) & ((scope >= 0) & (scope != scope.max(axis=0))).any(axis=0)
            deepest = np.where(scope >= 0, depths[scope], 0).max(axis=0)
            np.minimum.at(needed, scope[shared], deepest[shared.nonzero()[1]] - 0.5)
            uses += np.bincount(scope[shared], minlength=count)
        return np.argsort(np.lexsort([-uses, np.where(depths > 0, depths, needed)]))
