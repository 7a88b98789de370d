"""Evaluates the expressions of a syntax tree, for all passes of their loops at once."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from pyjags_lite.errors import ModelError, Span, did_you_mean
from pyjags_lite.graph.building.ragged import POOLED, reduce_ragged
from pyjags_lite.graph.building.reach import RandomReference, Reach
from pyjags_lite.graph.building.scope import PASS, TOP, Ragged, Scope, by_shape
from pyjags_lite.graph.building.subscripts import Subscripts, whole_numbers
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.graph.variables import Role, Variable, Variables
from pyjags_lite.library.catalogue import EQUIVALENTS, find_function, function_names
from pyjags_lite.library.functions import Function
from pyjags_lite.library.tensor import MAX_ELEMENTS, ShapeError, Tensor, check_size, dropped, elementwise
from pyjags_lite.library.workspace import Workspace
from pyjags_lite.native.evaluate import value_of
from pyjags_lite.symbolic import Expr, data, load, total
from pyjags_lite.symbolic.batches import label_rows, representatives
from pyjags_lite.syntax import tree

_REDUCTIONS = frozenset(["sum", "prod", "mean", "sd", "inprod", "max", "min"])
_LONGEST_PLAIN_SUM = 64
_RANGE_END = "the end of a range"
_MATRIX_CURES = dict.fromkeys(["inverse", "logdet"], "The matrix must be symmetric and positive definite.")
_MATRIX_CURES["mexp"] = "The matrix must be finite."


class NotYet(Exception):
    """The expression needs a shape or a value that another relation may still supply; ``error`` says which."""

    def __init__(self, error: ModelError) -> None:
        self.error = error


class Unsettled(Exception):
    """Within ``only_known``, these values of the ``PASS`` counter read something that has no value yet."""

    def __init__(self, passes: np.ndarray) -> None:
        self.passes = passes


class MustBeWhole(NamedTuple):
    expr: Expr
    span: Span
    scope: Scope
    role: str


def check_arity(name: str, parameters: Sequence[str] | None, call: tree.Call) -> None:
    given = len(call.arguments)
    if given != len(parameters) if parameters is not None else not given:
        wanted = (
            "at least 1 argument" if parameters is None else f"{len(parameters)} argument{'s' * (len(parameters) != 1)}"
        )
        cure = f"Write {name}({', '.join(parameters)})." if parameters else ""
        raise ModelError(f"{name} takes {wanted}, but has {given}", call.span, cure)


def unknown(kind: str, name: str, known: Iterable[str], span: Span) -> ModelError:
    return ModelError(
        f"there is no {kind} named {name}", span, EQUIVALENTS.get(name) or did_you_mean(name, known).strip()
    )


@contextmanager
def shape_errors(name: str, span: Span, scope: Scope = TOP, cure: Callable[[], str] = str) -> Iterator[None]:
    try:
        yield
    except ShapeError as error:
        raise ModelError(f"{name} needs {error}", scope.place(span), cure()) from None


class Evaluator:
    def __init__(self, space: Workspace, variables: Variables, expected: set[str], offered: list[str]) -> None:
        self.space, self.variables = space, variables
        self.expected = expected  # names with a relation whose left side is still to be placed
        self.offered = offered  # the names in the data, for suggestions
        self.labels: dict[str, Sequence[str]] = {}  # of the data that are codes, for messages
        self.recursion: set[str] = set()  # the names in hand, if they depend on one another
        self.pooled: list[tuple[tree.Call, np.ndarray]] = []  # ragged sums and products, with their results' slots
        self.unpooled: set[tree.Call] = set()  # those that have proved to be a part of a recursion
        self.nodes: list[Nodes] = []  # those built so far
        self.random_references: list[RandomReference] = []
        self.must_be_whole: list[MustBeWhole] = []
        self.target: tree.Reference | None = None  # of the relation in hand
        self._guarded = 0  # inside ifelse, where an invalid value may go unused
        self._only_known = False

    @contextmanager
    def only_known(self) -> Iterator[None]:
        self._only_known = True
        try:
            yield
        finally:
            self._only_known = False

    def value(self, node: tree.Expression, scope: Scope) -> Tensor:
        if (numbers := scope.numbers(node)) is not None:
            return self._tensor(data(numbers), scope)
        match node:
            case tree.Number():
                return self._tensor(data(node.value), scope)
            case tree.Reference():
                return self._reference(node, scope)
            case tree.Chain():
                return self._chain(node, scope)
            case tree.Subscripted():
                return self._subscripted(node, scope)
            case tree.Call(function=":"):
                return self._range(node, scope)
            case tree.Call(function="length" | "dim"):
                return self._extent(node, scope)
        try:
            return self._call(node, scope)
        except Ragged:
            if node.function not in _REDUCTIONS:
                raise
        # The result is a scalar in every pass, so the relation need not be split.
        if node.function in POOLED and len(node.arguments) == 1 and node not in self.unpooled:
            parts = [(rows, tensor) for rows, _, tensor in by_shape(scope, partial(self.value, node.arguments[0]))]
            if (pooled := reduce_ragged(POOLED[node.function], parts, scope.count)) is not None:
                self.pooled.append((node, pooled.array))
                return self._tensor(pooled, scope)
        slots = self.space.slots.new(scope.count)
        for rows, _, result in by_shape(scope, lambda part: self._call(node, part)):
            self.space.define(slots[rows], result.expr)
        return self._tensor(self.space.read(slots), scope)

    def fixed(self, node: tree.Expression, scope: Scope, role: str) -> Tensor:
        """A tensor of whole numbers that are known now."""
        tensor = self.value(node, scope)
        if not tensor.known:
            cure = "Sizes, ranges and subscripts on the left can depend on data, but not on a random or missing value."
            if role == _RANGE_END:
                cure += " For a sum up to a random k, mask the whole range: inprod(x[1:n], step(k - 1:n))."
            span = scope.place(node.span, int(self._undefined(tensor).any(axis=0).argmax()))
            raise NotYet(ModelError(f"{role} must be fixed, but {span.text} is not", span, cure))
        return whole_numbers(tensor, node, scope, self, role)

    def require_whole(self, tensor: Tensor, span: Span, scope: Scope, role: str) -> None:
        """Note a check that has to wait until every node's type is known."""
        self.must_be_whole.append(MustBeWhole(tensor.expr, span, scope, role))

    def ends(self, node: tree.Call, scope: Scope) -> tuple[np.ndarray, np.ndarray]:
        """The first value and the length of ``a:b`` in each pass."""
        with shape_errors("':'", node.span, scope):
            first, last = (self.fixed(end, scope, _RANGE_END).scalar("each end").array for end in node.arguments)
        lengths = np.maximum(last - first + 1, 0)
        if lengths.max() > MAX_ELEMENTS:
            span = scope.place(node.span, int(lengths.argmax()))
            raise ModelError(f"{span.text} has {lengths.max():g} elements; the limit is {MAX_ELEMENTS:,}", span)
        return np.broadcast_to(first, scope.count), np.broadcast_to(lengths.astype(np.intp), scope.count)

    def variable(self, node: tree.Reference) -> Variable:
        if node.name in self.variables:
            return self.variables[node.name]
        if node.name in self.expected:
            cure = (
                f"Its size or value depends on itself: a directed cycle. If it does not, give {node.name} subscripts."
            )
            raise NotYet(ModelError(f"{node.name} is needed before it can be defined", node.span, cure))
        cure = did_you_mean(node.name, [*self.variables.names, *self.expected, *self.offered])
        cure += f"Give {node.name} in the data, or define it in a relation whose loops are not empty."
        raise ModelError(f"{node.name} is not in the data and is not defined in the model", node.span, cure)

    def describe(self, node: tree.Expression, scope: Scope, row: int) -> str:
        """An expression as it reads in one pass: ``site[i]`` becomes ``site[4]``."""
        if not isinstance(node, tree.Reference) or not node.subscripts:
            return scope.place(node.span, row).text
        parts = []
        for subscript in node.subscripts:
            if subscript is None:
                parts.append("")
                continue
            tensor = self.value(subscript, scope.passes(np.array([row])))
            written = scope.place(subscript.span, row).text
            parts.append(f"{tensor.expr.value:.15g}" if tensor.size == 1 and tensor.known else written)
        return f"{node.name}[{','.join(parts)}]"

    def instance(self, scope: Scope) -> str:
        """A sentence that names the first of these passes, for an error that they all share."""
        if self.target and self.target.subscripts and scope.counters:
            return f"It arises in defining {self.describe(self.target, scope, 0)}."
        return ""

    def _tensor(self, expr: Expr, scope: Scope, shape: tuple[int, ...] = ()) -> Tensor:
        return Tensor(self.space, expr, shape, scope.count)

    def _undefined(self, tensor: Tensor) -> np.ndarray:
        """(element, pass): marks what the data alone do not give a value."""
        values = np.broadcast_to(value_of(tensor.expr, self.space.slots.image), tensor.size * tensor.count)
        return np.isnan(values).reshape(tensor.size, -1)

    def _range(self, node: tree.Call, scope: Scope) -> Tensor:
        first, lengths = self.ends(node, scope)
        if lengths.min() != lengths.max():
            check_size(lengths[representatives(*label_rows([first, lengths], scope.count))].sum())
            raise Ragged(lengths)
        if not lengths[0]:
            return self._tensor(data(0), scope, (0,))
        source, count = label_rows([first], scope.count)
        check_size(lengths[0] * count)
        values = np.arange(lengths[0])[:, None] + first[representatives(source, count)]
        return Tensor(self.space, data(values.ravel()), dropped([lengths[0]]), scope.count, source)

    def _reference(self, node: tree.Reference, scope: Scope) -> Tensor:
        if node.subscripts is None and node.name in scope.counters:
            return self._tensor(data(scope.counters[node.name]), scope)
        variable = self.variable(node)
        subscripts = Subscripts(self, node, scope).within(variable)
        if not subscripts.size:
            return self._tensor(data(0), scope, (0,))
        if spread := subscripts.spread(variable):
            elements = self._picked(node, variable, spread)
            return self._tensor(elements.expr, scope, subscripts.shape)
        if subscripts.random_axes:
            return self._picked(node, variable, subscripts)
        slots, source, _ = subscripts.slots(variable)
        positions = slots.ravel() - variable.first
        holes = variable.roles[positions] == Role.HOLE
        if holes.any():
            column = int(holes.argmax()) % slots.shape[1]
            row = column if source is None else int((source == column).argmax())
            raise self._hole(variable, int(slots.ravel()[holes.argmax()]), scope.place(node.span, row))
        if variable.in_data and any(node.subscripts or ()):  # sd(y[]) is no sign that all of y was meant to be fitted
            variable.read[positions] = True
        if self._only_known and (unknown := np.isnan(self.space.slots.image[slots]).any(axis=0)).any():
            raise Unsettled(scope.counters[PASS][unknown if source is None else unknown[source]])
        return Tensor(self.space, self.space.read(slots.ravel()), subscripts.shape, scope.count, source)

    def _picked(self, node: tree.Reference, variable: Variable, subscripts: Subscripts) -> Tensor:
        scope, count = subscripts.scope, subscripts.scope.count
        slots, source, choice = subscripts.slots(variable)
        indices, arrays = subscripts.random_indices, np.arange(count) if source is None else source
        self.random_references.append(
            RandomReference(node, scope, variable, indices, subscripts.random_axes, slots, arrays)
        )
        if variable.in_data:
            variable.read[:] = True
        if variable.name in self.recursion:
            slots, source, choice = subscripts.slots(variable, self._reached(indices, count))
        return Tensor(self.space, load(slots.ravel()), subscripts.shape, count, source, choice)

    def _reached(self, indices: list[Expr], count: int) -> np.ndarray | None:
        """The least and the greatest value of each random subscript, so that a[3] <- a[k] need not be a cycle."""
        values = Reach(self.space, self.nodes).values(indices, count)
        if values is None or not np.isfinite(values).all():
            return None
        ends = np.stack([values.min(axis=1), values.max(axis=1)], axis=1).astype(np.intp)
        if (ends != ends[..., :1]).any():
            raise Ragged(*ends.reshape(-1, count))
        return ends[..., 0]

    def _hole(self, variable: Variable, slot: int, span: Span) -> Exception:
        element = variable.element(slot)
        if variable.in_data:
            problem = f"{element} is missing in the data, and the model does not define it"
            cure = (
                f"Supply the value, leave that case out, or give {variable.name} a distribution so that it is imputed."
            )
        else:
            problem = f"{element} is used but never defined"
            cure = f"Check that the loops that define {variable.name} cover every element that is used."
        error = ModelError(problem, span, cure)
        return NotYet(error) if variable.name in self.expected else error

    def _extent(self, node: tree.Call, scope: Scope) -> Tensor:
        check_arity(node.function, ["x"], node)
        argument = node.arguments[0]
        if isinstance(argument, tree.Reference) and (argument.subscripts or argument.name not in scope.counters):
            extents = Subscripts(self, argument, scope).within(self.variable(argument)).extents
        else:
            extents = self.value(argument, scope).shape or (1,)
        values = np.array(extents if node.function == "dim" else np.prod(extents), float)
        return self._tensor(data(0), scope).constant(values.reshape(dropped(values.shape)))

    def _subscripted(self, node: tree.Subscripted, scope: Scope) -> Tensor:
        tensor = self.value(node.value, scope)
        array = Variable(node.value.span.text, tensor.shape or (1,), 0, np.ones(tensor.size, np.int8), False)
        subscripts = Subscripts(self, tree.Reference(array.name, node.subscripts, node.span), scope).within(array)
        if subscripts.random_axes:
            raise ModelError(
                "the result of a call cannot take a random subscript", node.span, "Give the result a name first."
            )
        positions = subscripts.slots(array)[0]
        if (positions != positions[:, :1]).any():
            raise Ragged(*scope.counters.values())
        return tensor.select(positions[:, 0]).reshape(*subscripts.shape)

    def _chain(self, node: tree.Chain, scope: Scope) -> Tensor:
        operands = [self.value(operand, scope) for operand in node.operands]
        if len(operands) > _LONGEST_PLAIN_SUM and node.operators[0] in "+-" and all(t.size == 1 for t in operands):
            signs = ("+", *node.operators)
            terms = [t.expr if sign == "+" else -t.expr for sign, t in zip(signs, operands, strict=True)]
            while len(terms) > 1:  # stored partial sums keep each kernel small
                parts = [
                    total(terms[i : i + _LONGEST_PLAIN_SUM // 4]) for i in range(0, len(terms), _LONGEST_PLAIN_SUM // 4)
                ]
                terms = [self._tensor(part, scope).saved().expr for part in parts]
            return self._tensor(terms[0], scope)
        result = operands[0]
        for operator, operand in zip(node.operators, operands[1:], strict=True):
            result = self.apply(self.function(operator, node.span), [result, operand], node.span, scope)
        return result

    def function(self, name: str, span: Span) -> Function:
        function = find_function(name)
        if function is None:
            raise unknown("function", name, function_names(), span)
        return function

    def _call(self, node: tree.Call, scope: Scope) -> Tensor:
        if node.function == "-":
            return self.value(node.arguments[0], scope).map(Expr.__neg__)
        function = self.function(node.function, node.span)
        check_arity(node.function, function.parameters, node)
        if node.function == "rep":
            arguments = [self.value(node.arguments[0], scope), self._repeats(node.arguments[1], scope)]
        else:
            self._guarded += node.function == "ifelse"
            try:
                arguments = [self.value(argument, scope) for argument in node.arguments]
            finally:
                self._guarded -= node.function == "ifelse"
        return self.apply(function, arguments, node.span, scope, node.arguments)

    def _repeats(self, node: tree.Expression, scope: Scope) -> Tensor:
        times = self.fixed(node, scope, "the count of rep")
        counts = times.values()
        if (wrong := (counts < 0) | (counts > MAX_ELEMENTS / 100)).any():
            span = scope.place(node.span, int(wrong.any(axis=0).argmax()))
            raise ModelError(f"the count of rep must be from 0 to {MAX_ELEMENTS // 100:,}", span)
        if (counts != counts[:, :1]).any():
            raise Ragged(*counts)
        return times

    def apply(
        self,
        function: Function,
        arguments: list[Tensor],
        span: Span,
        scope: Scope,
        nodes: Sequence[tree.Expression] = (),
    ) -> Tensor:
        """``nodes`` are the arguments as they are written, for messages."""
        with shape_errors(function.name, span, scope, partial(self.instance, scope)):
            if function.name not in ("c", "rep", "sum", "prod") and not all(argument.size for argument in arguments):
                raise ShapeError("arguments that are not empty, but a range in them runs backwards")
            result = function.apply(*arguments)
        if result.size and not self._guarded and all(argument.known for argument in arguments):
            self._check_domain(function, arguments, result, span, scope, nodes)
        return result.reshape() if result.size == 1 else result

    def _check_domain(
        self,
        function: Function,
        arguments: list[Tensor],
        result: Tensor,
        span: Span,
        scope: Scope,
        nodes: Sequence[tree.Expression],
    ) -> None:
        if function.domain:
            legal = elementwise(function.domain, *arguments)
            illegal = legal.values() == 0 if legal.stored.value != 1 and legal.known else np.zeros((1, 1), bool)
        elif result.known:
            illegal = np.isnan(result.values()) if not result.stored.facts.finite else np.zeros((1, 1), bool)
        elif function.name not in _MATRIX_CURES:
            return
        else:  # a routine that failed on fixed input leaves its results undefined
            illegal = self._undefined(result)
        if illegal.any():
            row = int(illegal.any(axis=0).argmax())
            element = int(illegal[:, row].argmax())
            shown = [
                f"{a.values()[element % a.size, row]:g}"
                if a.size == 1 or (a.size == len(illegal) and (result.known or function.domain))
                else self.describe(node, scope, row)
                if node
                else "..."
                for a, node in itertools.zip_longest(arguments, nodes)
            ]
            call = (
                f"{function.name}({', '.join(shown)})"
                if function.name[0].isalpha()
                else f" {function.name} ".join(shown)
            )
            span = scope.place(span, row)
            where = self.describe(self.target, scope, row) if self.target else span.text
            cure = _MATRIX_CURES.get(function.name, "Check the data that go into it.")
            raise ModelError(f"{where} needs {call}, which is undefined", span, cure)
