"""From a block of the syntax tree and its data to variables, definitions and stochastic nodes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from pyjags_lite.errors import ModelError, Span
from pyjags_lite.graph.building.copies import merged
from pyjags_lite.graph.building.cycles import check_observed_cycles, cycle_error
from pyjags_lite.graph.building.expressions import Evaluator, NotYet, shape_errors
from pyjags_lite.graph.building.folding import fold, is_partly_fixed, settle
from pyjags_lite.graph.building.ragged import in_recursions
from pyjags_lite.graph.building.relations import Placed, RelationBuilder
from pyjags_lite.graph.building.scope import TOP, Scope, by_shape
from pyjags_lite.graph.building.subscripts import Subscripts
from pyjags_lite.graph.nodes import Constraint, Nodes
from pyjags_lite.graph.statements import Nested, flatten, references
from pyjags_lite.graph.variables import Role, Variables
from pyjags_lite.library.tensor import MAX_ELEMENTS, check_size
from pyjags_lite.library.workspace import Workspace
from pyjags_lite.native.dependencies import CycleError, generations
from pyjags_lite.syntax import tree


@dataclass(eq=False)
class Graph:
    """A model as written: its deterministic steps are in ``space``."""

    space: Workspace
    variables: Variables
    evaluator: Evaluator
    jitter: int  # the slot that says how far starting values stray from typical ones
    nodes: list[Nodes]
    recursive: bool = False  # some variable depends on itself, so that elements might too
    constraints: list[Constraint] = field(default_factory=list)
    placed: list[Placed] = field(default_factory=list)
    scopes: dict[tree.Loop, Scope] = field(default_factory=dict)  # the passes of each loop

    def span_of(self, slot: int) -> Span | None:
        """The relation that defines a slot, if any does."""
        for item in self.placed:
            if item.slots is not None and slot in item.slots:
                return item.scope.place(item.relation.span, item.pass_of(slot))
        return None

    def spans_of(self, nodes: Nodes) -> Iterator[Span]:
        """Each place where some of these nodes are written."""
        for item in self.placed:
            if item.slots is not None and item.relation.span == nodes.span:
                rows = np.flatnonzero(np.isin(item.slots, nodes.slots).any(axis=0))
                yield from (item.scope.place(nodes.span, row) for row in rows.tolist())


def unroll(
    statements: Sequence[tree.Statement],
    declarations: Sequence[tree.Reference],
    data: Mapping[str, np.ndarray],
    labels: Mapping[str, Sequence[str]] | None = None,
    merge: bool = True,
) -> Graph:
    """With ``merge``, relations that differ only in their numbers are built together."""
    relations = merged(flatten(statements)) if merge else dict.fromkeys(flatten(statements), TOP)
    return _Unroller(relations, declarations, data, labels or {}).graph


class _Unroller:
    """Takes the variables in order of dependence, so that what is fixed is known by the time a size needs it."""

    def __init__(
        self,
        relations: Mapping[Nested, Scope],
        declarations: Sequence[tree.Reference],
        data: Mapping[str, np.ndarray],
        labels: Mapping[str, Sequence[str]],
    ) -> None:
        space = Workspace()
        variables = Variables(space.slots)
        by_name: dict[str, list[Nested]] = {}
        for nested in relations:
            by_name.setdefault(nested.name, []).append(nested)
        self._evaluator = Evaluator(space, variables, set(by_name), list(data))
        self._evaluator.labels.update(labels)
        self.graph = Graph(space, variables, self._evaluator, space.slots.reserve(1), self._evaluator.nodes)
        self._builder = RelationBuilder(self._evaluator, self.graph.nodes, self.graph.constraints)
        self._outermost = relations  # the scope outside the loops of each
        self._scopes: dict[tuple[Scope, tree.Loop], Scope] = {}  # by the scope around a loop, the one inside it

        uses = {name: set().union(*[nested.names_used() for nested in group]) for name, group in by_name.items()}
        mentioned = set(by_name).union(
            *uses.values(), [found.name for item in declarations for found in references(item)]
        )
        self._declare(declarations, {name: values for name, values in data.items() if name in mentioned})
        names = {name: number for number, name in enumerate(by_name)}
        order = generations([[names[used] for used in sorted(uses[name]) if used in names] for name in names])
        groups = list(by_name.values())
        for members in (members for generation in order for members in generation):
            recursive = len(members) > 1 or groups[members[0]][0].name in uses[groups[members[0]][0].name]
            self.graph.recursive |= recursive
            self._build([nested for member in members for nested in groups[member]], recursive)

    def _declare(self, declarations: Sequence[tree.Reference], data: Mapping[str, np.ndarray]) -> None:
        variables = self.graph.variables
        for name, values in data.items():
            if values.size and (values.ndim or not np.isnan(values)):
                variables.add(name, values.shape, values)
        seen = set()
        for declared in declarations:
            if declared.name in seen:
                raise ModelError(f"{declared.name} is declared twice", declared.span, "Remove one of the declarations.")
            seen.add(declared.name)
            try:
                with shape_errors("a declaration", declared.span):
                    extents = [
                        self._evaluator.fixed(e, TOP, "a dimension").scalar("each dimension")
                        for e in declared.subscripts or ()
                        if e
                    ]
            except NotYet as waiting:
                raise waiting.error from None
            shape = tuple(int(extent.array[0]) for extent in extents) or (1,)
            if declared.name not in variables:
                self._allocate(declared, shape)
            elif variables[declared.name].shape != shape:
                given = variables[declared.name].describe_extent()
                problem = f"{declared.name} is declared as {' x '.join(map(str, shape))}, but in the data {given}"
                raise ModelError(problem, declared.span, "Make the two agree, or remove the declaration.")

    def _allocate(self, target: tree.Reference, shape: tuple[int, ...]) -> None:
        if min(shape) < 1 or math.prod(shape) > MAX_ELEMENTS:
            problem = f"{target.name} would be {' x '.join(f'{extent:,}' for extent in shape)}"
            raise ModelError(
                problem, target.span, f"Subscripts start at 1, and an array may have up to {MAX_ELEMENTS:,} elements."
            )
        self.graph.variables.add(target.name, shape)

    def _scope(self, nested: Nested) -> Scope:
        scope = self._outermost[nested]
        for loop in nested.loops:
            if (scope, loop) not in self._scopes:
                inner = scope.nested(loop.counter, *self._passes(loop, scope)) if scope.count else scope
                self._scopes[scope, loop] = self.graph.scopes[loop] = inner
            scope = self._scopes[scope, loop]
        return scope

    def _passes(self, loop: tree.Loop, outer: Scope) -> tuple[np.ndarray, np.ndarray]:
        """For each pass of the loop, its outer pass and its counter's value."""
        if isinstance(loop.range, tree.Call) and loop.range.function == ":":
            first, lengths = self._evaluator.ends(loop.range, outer)
            if lengths.sum() > MAX_ELEMENTS:
                problem = f"this loop makes {lengths.sum():,} passes; the limit is {MAX_ELEMENTS:,}"
                raise ModelError(problem, outer.place(loop.span, int(lengths.argmax())))
            parents = np.arange(outer.count).repeat(lengths)
            return parents, np.arange(len(parents)) + (first - lengths.cumsum() + lengths)[parents]
        with shape_errors("this loop", loop.span):
            parts = list(by_shape(outer, lambda scope: self._evaluator.fixed(loop.range, scope, "a loop's range")))
            check_size(sum(len(rows) * values.size for rows, _, values in parts))
        parents = np.concatenate([np.tile(rows, values.size) for rows, _, values in parts])
        return parents, np.concatenate([values.values().ravel() if values.size else [] for _, _, values in parts])

    def _left_sides(self, relations: list[Nested]) -> list[Placed]:
        placed, self._evaluator.target = [], None
        for nested in relations:
            scope, target = self._scope(nested), nested.relation.target
            if not scope.count:
                continue
            if target.name in scope.counters:
                raise ModelError(
                    f"{target.name} is a loop counter, so it cannot be defined here", target.span, "Rename one of them."
                )
            with shape_errors(target.name, target.span):
                parts = list(by_shape(scope, partial(Subscripts, self._evaluator, target, on_left=True)))
            for _, part, subscripts in parts:
                if all(index is None or index.size for index in subscripts.indices):
                    placed.append(Placed(nested.relation, part, subscripts))
        return placed

    def _infer_shapes(self, placed: list[Placed]) -> None:
        """An undeclared array reaches as far as its subscripts on the left do."""
        shapes: dict[str, tuple[tree.Reference, list[int]]] = {}
        for item in placed:
            target = item.relation.target
            if target.name in self.graph.variables or target.subscripts is None:
                continue
            reach = [int(index.stored.facts.high) if index else 0 for index in item.subscripts.indices]
            first, so_far = shapes.get(target.name, (target, reach))
            if len(reach) != len(so_far):
                problem = f"{target.name} has {len(reach)} subscripts here, but {len(so_far)} on line {first.span.line}"
                raise ModelError(problem, target.span, "Give it the same number everywhere.")
            shapes[target.name] = first, list(map(max, reach, so_far, strict=False))
        for target, shape in shapes.values():
            if any(
                subscript is None and not extent
                for subscript, extent in zip(target.subscripts or (), shape, strict=True)
            ):
                raise ModelError(
                    f"the size of {target.name} is not known", target.span, "Write the range out, as in x[i, 1:K]."
                )
            self._allocate(target, tuple(max(extent, 1) for extent in shape))

    def _build(self, relations: list[Nested], recursive: bool) -> None:
        while True:
            try:
                waiting = self._left_sides(relations)
                break
            except NotYet as blocked:
                # Fixed elements stay unknown if they were computed in one batch with random ones.
                if not settle(self._evaluator, self._builder, self.graph.placed):
                    raise blocked.error from None
        self._infer_shapes(waiting)
        self.graph.placed += (placed := waiting)
        self._evaluator.recursion = {nested.name for nested in relations} if recursive else set()
        if recursive:  # so that the support of a random subscript is known where it is used
            waiting = sorted(waiting, key=lambda item: isinstance(item.relation, tree.Deterministic))
        for item in waiting:
            if item.relation.target.name in self.graph.variables:
                self._builder.claim(item)
        self._evaluator.expected -= {nested.name for nested in relations}
        self._evaluator.expected |= {item.relation.target.name for item in waiting if item.slots is None}
        self._relate(waiting, recursive)
        try:
            check_observed_cycles(self._evaluator, placed if recursive else [])
        except CycleError as cycle:
            raise cycle_error(cycle, self.graph.variables, self.graph.span_of) from None

    def _relate(self, placed: list[Placed], recursive: bool) -> None:
        """Build the right sides, and build them afresh if that shows subscripts or sizes in them to be fixed,
        or pooled sums to be recursive.
        """
        graph, evaluator, space = self.graph, self._evaluator, self.graph.space
        lists: list[list[Any]] = [graph.nodes, graph.constraints, evaluator.random_references, evaluator.must_be_whole]
        lengths = list(map(len, lists))
        # Beside unobserved nodes, a computed subscript is as a rule random, and trying to follow it is a waste.
        own = (graph.variables[item.relation.target.name] for item in placed if item.slots is not None)
        follow = recursive and not any((variable.roles == Role.STOCHASTIC).any() for variable in set(own))
        while True:
            evaluator.pooled.clear()
            mark, references = space.mark(), len(evaluator.random_references)
            unknown = self._unknown(placed) if follow else 0
            error, folded = self._right_sides(placed, recursive, follow)
            made = evaluator.random_references[references:] if follow else []
            if recursive and not error and (looping := in_recursions(evaluator.pooled, space, mark[0])):
                evaluator.unpooled |= looping
            elif not error and not any(is_partly_fixed(reference, space) for reference in made):
                return
            elif not self._more_is_known(placed, error, folded and self._unknown(placed) < unknown):
                return
            space.rewind(mark)
            for entries, length in zip(lists, lengths, strict=True):
                del entries[length:]

    def _more_is_known(self, placed: list[Placed], error: ModelError | None, folded: bool) -> bool:
        try:
            settled = settle(self._evaluator, self._builder, self.graph.placed if error else placed)
        except ModelError:
            if error:
                raise
            return False  # as built, a subscript out of range matters only if its value is used, as ifelse may prevent
        if error and not (settled or folded):
            raise error
        return settled or folded

    def _unknown(self, placed: list[Placed]) -> float:
        image = self.graph.space.slots.image
        return sum(math.inf if item.slots is None else np.isnan(image[item.slots]).sum() for item in placed)

    def _right_sides(self, waiting: list[Placed], recursive: bool, follow: bool) -> tuple[ModelError | None, bool]:
        """Why some cannot be built yet, if so, and whether a part of a recursion was computed."""
        first_step, folded = len(self.graph.space.steps), False
        while waiting:
            blocked_items = []
            for item in waiting:
                try:
                    self._builder.build(item)
                except NotYet as blocked:
                    blocked_items.append((item, blocked.error))
            folded |= (progress := recursive and fold(self.graph.space, first_step, follow))
            if len(blocked_items) == len(waiting) and not progress:
                return blocked_items[0][1], folded
            waiting = [item for item, _ in blocked_items]
        return None, folded
