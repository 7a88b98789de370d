"""Builds the definitions or the stochastic nodes of one relation."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pyjags_lite.errors import ModelError
from pyjags_lite.graph.building.expressions import Evaluator, check_arity, shape_errors, unknown
from pyjags_lite.graph.building.scope import Scope, by_shape
from pyjags_lite.graph.building.subscripts import Subscripts, whole_numbers
from pyjags_lite.graph.nodes import Constraint, Interval, Nodes
from pyjags_lite.graph.variables import Role, Variable
from pyjags_lite.library.catalogue import OBSERVABLE
from pyjags_lite.library.functions import LINKS
from pyjags_lite.library.law import DISTRIBUTIONS, Distribution
from pyjags_lite.library.tensor import Shape, Tensor, check_size, describe_shape, dropped
from pyjags_lite.symbolic import take
from pyjags_lite.syntax import tree


@dataclass(eq=False)
class Placed:
    """Passes of a relation whose left sides have one shape."""

    relation: tree.Relation
    scope: Scope
    subscripts: Subscripts
    slots: np.ndarray | None = None  # (element, pass), once the array exists

    def pass_of(self, slot: int) -> int:
        """The first that defines a slot."""
        return int(np.any(self.slots == slot, axis=0).argmax())


@dataclass
class _RightSide:
    shape: Shape
    arguments: list[Tensor]
    value: Tensor | None = None  # of a function; None for a distribution
    bounds: Interval = Interval()


class RelationBuilder:
    def __init__(self, evaluator: Evaluator, nodes: list[Nodes], constraints: list[Constraint]) -> None:
        self._evaluator, self._nodes, self._constraints = evaluator, nodes, constraints
        self._claimed: dict[str, list[Placed]] = {}

    def claim(self, item: Placed) -> None:
        """Mark the elements on the left as defined."""
        target = item.relation.target
        variable = self._evaluator.variables[target.name]
        with shape_errors(target.name, target.span, item.scope):
            check_size(item.subscripts.within(variable).size * item.scope.count)
        slots, source, _ = item.subscripts.slots(variable)
        item.slots = slots if source is None else slots[:, source]
        positions = item.slots.ravel() - variable.first
        given = variable.roles[positions] == Role.CONSTANT
        repeats = np.bincount(positions)[positions] > 1 if len(positions) > 1 else False
        if (twice := (variable.roles[positions] > Role.CONSTANT) | repeats).any():
            raise self._defined_twice(item, variable, int(positions[twice.argmax()]) + variable.first)
        self._claimed.setdefault(target.name, []).append(item)
        if isinstance(item.relation, tree.Stochastic):
            unobserved = Role.DETERMINISTIC if item.relation.distribution.function in OBSERVABLE else Role.STOCHASTIC
            variable.roles[positions] = np.where(given, Role.OBSERVED, unobserved)
        elif given.any():
            slot = int(positions[given.argmax()]) + variable.first
            span = item.scope.place(target.span, item.pass_of(slot))
            cure = "Remove it from the data or make it missing there, or give it a distribution with ~."
            raise ModelError(f"{variable.element(slot)} is defined by <-, but is also in the data", span, cure)
        else:
            variable.roles[positions] = Role.DETERMINISTIC

    def _defined_twice(self, item: Placed, variable: Variable, slot: int) -> ModelError:
        earlier = next(
            other
            for other in [*self._claimed.get(variable.name, []), item]
            if other.slots is not None and slot in other.slots
        )
        row = int(np.any(item.slots == slot, axis=0).nonzero()[0][-1])
        span = item.scope.place(item.relation.target.span, row)
        first = earlier.scope.place(earlier.relation.target.span, earlier.pass_of(slot))
        if type(earlier.relation) is not type(item.relation):
            cure = f"Line {first.line} also defines it. To transform data, put the <- relation in a data {{ }} block."
        elif first != span:
            cure = f"Line {first.line} also defines it. Remove one, or make their ranges differ."
        else:
            cure = (
                "Several passes of the loops define it. Give it a subscript for each loop, or move it out of the loop."
            )
        return ModelError(f"{variable.element(slot)} is defined more than once", span, cure)

    def build(self, item: Placed) -> None:
        with shape_errors(item.relation.target.name, item.relation.span, item.scope):
            self._build(item)

    def _build(self, item: Placed) -> None:
        relation = item.relation
        self._evaluator.space.span = relation.span
        parts = list(by_shape(item.scope, lambda scope: self._right_side(relation, scope)))
        if item.slots is None:  # a bare name takes the shape of its right side
            if relation.target.name not in self._evaluator.variables:
                self._evaluator.variables.add(relation.target.name, dropped(parts[0][2].shape))
            self._evaluator.expected.discard(relation.target.name)
            self.claim(item)
        assert item.slots is not None
        for rows, scope, right in parts:
            self._add(relation, scope, item.slots[:, rows], item.subscripts.shape, right)

    def _right_side(self, relation: tree.Relation, scope: Scope) -> _RightSide:
        evaluator = self._evaluator
        evaluator.target = relation.target
        if isinstance(relation, tree.Deterministic):
            value = evaluator.value(relation.value, scope)
            if relation.link:
                if relation.link not in LINKS:
                    raise ModelError(
                        f"there is no link function named {relation.link}",
                        relation.span,
                        f"The links are {', '.join(LINKS)}.",
                    )
                value = evaluator.apply(
                    evaluator.function(LINKS[relation.link], relation.span), [value], relation.span, scope
                )
            if not value.size:
                raise ModelError(
                    f"the value of {relation.target.name} is empty",
                    scope.place(relation.value.span),
                    "A range in it runs backwards.",
                )
            return _RightSide(value.shape, [], value)
        call = relation.distribution
        if call.function in OBSERVABLE:
            function = evaluator.function(call.function, call.span)
            check_arity(call.function, function.parameters, call)
            arguments = [evaluator.value(argument, scope) for argument in call.arguments]
            value = evaluator.apply(function, arguments, call.span, scope)
            return _RightSide(value.shape, arguments, value)
        if call.function not in DISTRIBUTIONS:
            raise unknown("distribution", call.function, [*DISTRIBUTIONS, *OBSERVABLE], call.span)
        entry = DISTRIBUTIONS[call.function]
        check_arity(call.function, entry.parameters, call)
        arguments = [
            self._parameter(entry, name, node, scope)
            for name, node in zip(entry.parameters, call.arguments, strict=True)
        ]
        with shape_errors(call.function, call.span, scope, partial(evaluator.instance, scope)):
            shape = entry.at(arguments).shape if entry.multivariate else ()
        return _RightSide(shape, arguments, bounds=self._bounds(relation.bounds, entry, scope))

    def _parameter(self, entry: Distribution, name: str, node: tree.Expression, scope: Scope) -> Tensor:
        tensor = self._evaluator.value(node, scope)
        if not tensor.size:
            raise ModelError(
                f"the {name} of {entry.name} is empty", scope.place(node.span), "A range in it runs backwards."
            )
        if name in entry.counts and tensor.known:
            order = f"The order is {entry.name}({', '.join(entry.parameters)}). "
            return whole_numbers(tensor, node, scope, self._evaluator, f"the {name} of {entry.name}", order)
        if name in entry.counts:
            self._evaluator.require_whole(tensor, node.span, scope, f"the {name} of {entry.name}")
        return tensor

    def _bounds(self, bounds: tree.Bounds | None, entry: Distribution, scope: Scope) -> Interval:
        if bounds is None:
            return Interval()
        if entry.multivariate and (bounds.lower or bounds.upper):
            raise ModelError(
                f"{entry.name} cannot take bounds", bounds.span, "Constrain its elements with observed dinterval nodes."
            )
        with shape_errors(f"{bounds.kind}(,)", bounds.span, scope):
            return Interval(
                *[
                    self._evaluator.value(end, scope).scalar("each bound") if end else None
                    for end in (bounds.lower, bounds.upper)
                ]
            )

    def _add(self, relation: tree.Relation, scope: Scope, slots: np.ndarray, shape: Shape, right: _RightSide) -> None:
        variable = self._evaluator.variables[relation.target.name]
        if dropped(right.shape) not in (shape, ()):
            problem = f"{variable.block(slots[:, 0])} is {describe_shape(shape)}, "
            problem += f"but its right side is {describe_shape(right.shape)}"
            raise ModelError(
                problem,
                scope.place(relation.span),
                "Nothing is reshaped or recycled: make the ranges on the two sides agree.",
            )
        count = slots.shape[1]
        each = np.tile(np.arange(count), len(slots))  # the pass of each element
        if right.value is not None:
            value = right.value.expr if right.value.size == len(slots) else take(right.value.expr, each)
            observed = variable.roles[slots.ravel() - variable.first] == Role.OBSERVED
            if not observed.any():
                return self._evaluator.space.define(slots.ravel(), value)
            if not observed.all():
                self._evaluator.space.define(slots.ravel()[~observed], take(value, (~observed).nonzero()[0]))
            assert isinstance(relation, tree.Stochastic)
            rows, function = observed.nonzero()[0], relation.distribution.function
            arguments = [
                a.by_element(each) if function in ("dsum", "dround") else a.instances(each) for a in right.arguments
            ]
            arguments = [argument.instances(rows) for argument in arguments]
            return self._constraints.append(
                Constraint(function, slots.ravel()[rows], arguments, take(value, rows), relation.span)
            )
        assert isinstance(relation, tree.Stochastic)
        entry, arguments, bounds = DISTRIBUTIONS[relation.distribution.function], right.arguments, right.bounds
        if entry.multivariate and dropped(right.shape) != shape:
            raise ModelError(
                f"{variable.block(slots[:, 0])} is {describe_shape(shape)}, but {entry.name} gives a scalar here",
                scope.place(relation.span),
            )
        if not entry.multivariate and shape:  # y[1:3] ~ dnorm(m, 1) is three nodes
            named = zip(entry.parameters, arguments, strict=True)
            arguments = [
                a.instances(each) if name in entry.arrays or a.shape != shape else a.by_element(each)
                for name, a in named
            ]
            slots, bounds = slots.reshape(1, -1), bounds.take(each)
        nodes = Nodes(variable, slots, entry, arguments, relation.span)
        with shape_errors(relation.distribution.function, relation.distribution.span, scope):
            for name, argument in zip(entry.parameters, arguments, strict=True):
                if name not in entry.arrays:
                    argument.scalar(name)
            if entry.arrays and not entry.multivariate:
                nodes.law()  # checks the shapes of the arrays
        kind = relation.bounds and relation.bounds.kind
        if kind == "C" or (kind == "I" and not all(argument.known for argument in arguments)):
            nodes.censoring = bounds
        else:
            nodes.truncation = bounds
        return self._nodes.append(nodes.take(np.argsort(slots[0], kind="stable")))
