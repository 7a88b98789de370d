"""The operators and functions of the model language."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial, wraps

import numpy as np

from pyjags_lite.library import algebra, routines
from pyjags_lite.library.tensor import (
    ShapeError,
    Tensor,
    check_size,
    describe_shape,
    dropped,
    elementwise,
    join,
    matrix_product,
    transposed,
)
from pyjags_lite.library.workspace import combine
from pyjags_lite.symbolic import Expr, Operand, ops
from pyjags_lite.symbolic.expr import Primitive

EQUALS_TOLERANCE = 16 * np.finfo(float).eps
_EPSILON = float(np.finfo(float).eps)


class Result(Enum):
    """How the elements of a function's value stand to those of its arguments."""

    ELEMENTWISE = auto()
    SCALAR = auto()
    ARRAY = auto()
    ORDERING = auto()  # each depends on the order of all


@dataclass(frozen=True)
class Function:
    name: str
    apply: Callable[..., Tensor]
    parameters: tuple[str, ...] | None  # None for any number from one
    about: str
    domain: Callable[..., Operand] | None = None  # where fixed arguments are legal; by default, where it is not NaN
    result: Result = Result.SCALAR


FUNCTIONS: dict[str, Function] = {}
LINKS = {"log": "exp", "logit": "ilogit", "probit": "phi", "cloglog": "icloglog"}


def parameters_of(body: Callable[..., object]) -> tuple[str, ...] | None:
    parameters = inspect.signature(body).parameters
    return None if any(p.kind is p.VAR_POSITIONAL for p in parameters.values()) else tuple(parameters)


def scalar_function(
    names: str, body: Callable[..., Operand], about: str, domain: Callable[..., Operand] | None = None
) -> None:
    """Register a function of scalars, which then works elementwise on arrays."""
    parameters = ("x",) if isinstance(body, Primitive) else parameters_of(body)
    for name in names.split():
        FUNCTIONS[name] = Function(
            names.split()[0], partial(elementwise, body), parameters, about, domain, Result.ELEMENTWISE
        )


def array_function[Body: Callable[..., Tensor]](name: str, result: Result = Result.SCALAR) -> Callable[[Body], Body]:
    def register(body: Body) -> Body:
        FUNCTIONS[name] = Function(name, body, parameters_of(body), body.__doc__ or "", result=result)
        return body

    return register


def _test(name: str, holds: Callable[..., Expr], about: str) -> None:
    scalar_function(name, wraps(holds)(lambda *arguments: ops.abrupt(holds(*arguments))), about)


def _anywhere(*_: Expr) -> float:
    return 1.0


def _phi(x: Expr) -> Expr:
    p = ops.ndtr(x)
    if not x.known:  # the log density uses log_ndtr, which never reaches zero
        return p
    return ops.where(abs(x) < math.inf, ops.where(p <= 0, _EPSILON, ops.where(p >= 1, 1 - _EPSILON, p)), p)


def _logit(p: Expr) -> Expr:
    return p.args[0] if p.op is ops.ilogit else ops.log(p) - ops.log1p(-p)


def dround(t: Expr, digits: Expr) -> Expr:
    return ops.rint(t * 10**digits) / 10**digits


scalar_function("+", lambda a, b: a + b, "Sum.", _anywhere)
scalar_function("-", lambda a, b: a - b, "Difference.", _anywhere)
scalar_function("*", lambda a, b: a * b, "Product; 0 if a factor is 0, even against an infinite one.", _anywhere)
scalar_function("/", lambda a, b: a / b, "Quotient.", lambda a, b: ~ops.equal(b, 0))
scalar_function(
    "pow ^",
    lambda x, z: x**z,
    "Power.",
    lambda x, z: (x > 0) | (ops.equal(x, 0) & (z >= 0)) | ((x < 0) & ops.equal(z, ops.floor(z))),
)
_test("<", lambda a, b: a < b, "1 if true, else 0.")
_test("<=", lambda a, b: a <= b, "1 if true, else 0.")
_test(">", lambda a, b: a > b, "1 if true, else 0.")
_test(">=", lambda a, b: a >= b, "1 if true, else 0.")
_test("==", lambda a, b: ops.equal(a, b), "1 if exactly equal, else 0.")
_test("!=", lambda a, b: ~ops.equal(a, b), "0 if exactly equal, else 1.")
_test("&&", lambda a, b: a & b, "1 if neither is 0.")
_test("||", lambda a, b: a | b, "1 unless both are 0.")
_test("!", lambda a: ~a, "1 if the argument is 0, else 0.")
_test("equals", lambda x, y: abs(x - y) < EQUALS_TOLERANCE, "1 if x and y differ by less than 3.6e-15.")
_test("step", lambda x: x >= 0, "1 if x is at least 0, else 0.")
scalar_function("ifelse", lambda test, a, b: ops.where(test, a, b), "a where the test is not 0, else b.")
scalar_function("round", lambda x: ops.floor(x + 0.5), "The nearest whole number; ties go up.")
scalar_function("dround", dround, "t rounded to some decimals; ties go to even.")
scalar_function("trunc", ops.trunc, "Rounds towards zero.")
scalar_function("abs", ops.absolute, "Absolute value.")
scalar_function("exp", ops.exp, "Exponential.")
scalar_function("log", ops.log, "Natural logarithm.")
scalar_function("sqrt", ops.sqrt, "Square root.")
scalar_function("logit", _logit, "Log odds.")
scalar_function("ilogit", ops.ilogit, "1 / (1 + exp(-x)).")
scalar_function("probit", ops.ndtri, "Standard normal quantile.")
scalar_function("phi", _phi, "Standard normal CDF.")
scalar_function("cloglog", lambda p: ops.log(-ops.log1p(-p)), "log(-log(1 - p)).")
scalar_function("icloglog", ops.icloglog, "1 - exp(-exp(x)).")
scalar_function("loggam", ops.lgamma, "Log of the gamma function.", lambda x: x > 0)
scalar_function("logfact", lambda x: ops.lgamma(x + 1), "Log factorial.", lambda x: x > -1)
scalar_function("dsum", lambda *terms: combine(ops.add, list(terms)), "Elementwise sum.", _anywhere)
for _op in (ops.sin, ops.cos, ops.tan, ops.sinh, ops.cosh, ops.tanh):
    scalar_function(_op.name, _op, "As in mathematics, in radians.")
for _op in (ops.asin, ops.acos, ops.atan, ops.asinh, ops.acosh, ops.atanh):
    scalar_function(f"arc{_op.name[1:]} {_op.name}", _op, f"Inverse of {_op.name[1:]}.")


def _pooled(op: Primitive, about: str) -> Callable[..., Tensor]:
    def pool(*arrays: Tensor) -> Tensor:
        return arrays[0].like(combine(op, [array.reduce(op) for array in arrays]))

    pool.__doc__ = f"The {about} of all the elements of all the arguments."
    return pool


array_function("sum")(_pooled(ops.add, "sum"))
array_function("prod")(_pooled(ops.mul, "product"))
array_function("max")(_pooled(ops.maximum, "largest"))
array_function("min")(_pooled(ops.minimum, "smallest"))


def need_same_length(*tensors: Tensor) -> list[Tensor]:
    if len({tensor.size for tensor in tensors}) > 1:
        raise ShapeError(f"arguments of one length, but has lengths {' and '.join(str(t.size) for t in tensors)}")
    return [tensor.reshape(tensor.size) for tensor in tensors]


@array_function("mean")
def mean(x: Tensor) -> Tensor:
    """The mean of the elements."""
    return x.like(x.sum() / x.size)


@array_function("sd")
def _sd(x: Tensor) -> Tensor:
    """The standard deviation, with divisor n - 1."""
    if x.size < 2:
        raise ShapeError("at least two elements")
    return x.like(ops.sqrt(x.map(lambda a, centre: ops.square(a - centre), mean(x).saved()).sum() / (x.size - 1)))


@array_function("inprod")
def _inprod(x: Tensor, y: Tensor) -> Tensor:
    """The sum of the products of the elements."""
    return x.like(elementwise(ops.mul, *need_same_length(x, y)).sum())


@array_function("dinterval")
def dinterval(t: Tensor, cuts: Tensor) -> Tensor:
    """How many cuts lie strictly below t."""
    cuts, t = cuts.flat(), t.like(t.scalar("t"))
    # Stop at the first cut that is not below t, should they be out of order.
    stops = cuts.map(
        lambda cut, at, place: ops.where(cut < at, cuts.size, place), t, cuts.constant(np.arange(cuts.size))
    )
    return t.like(ops.abrupt(stops.min()))


@array_function("interp.lin")
def _interpolate(at: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Linear interpolation in rising x, constant beyond the ends."""
    x, y = need_same_length(x, y)
    left = np.arange(x.size - 1)

    def rise(x0: Expr, x1: Expr, y0: Expr, y1: Expr, e: Expr) -> Expr:
        return (y1 - y0) * ops.minimum(ops.maximum((e - x0) / (x1 - x0), 0), 1)

    rises = x.select(left).map(rise, x.select(left + 1), y.select(left), y.select(left + 1), at.scalar("the point"))
    return at.like(ops.where(algebra.rises(x), y[0] + rises.sum(), ops.NAN))


@array_function("c", Result.ARRAY)
def _c(*parts: Tensor) -> Tensor:
    """One vector of all the elements."""
    return join(parts)


@array_function("rep", Result.ARRAY)
def _rep(x: Tensor, times: Tensor) -> Tensor:
    """The whole vector repeated or, given a count for each element, each element."""
    counts = times.values()[:, 0].astype(np.intp)
    if times.size not in (1, x.size):
        raise ShapeError(f"one count, or one for each of {x.size} elements, but has {times.size}")
    check_size(float(counts[0] * x.size if times.size == 1 else counts.sum()))
    return x.select(np.tile(np.arange(x.size), counts[0]) if times.size == 1 else np.repeat(np.arange(x.size), counts))


@array_function("sort", Result.ORDERING)
def _sort(x: Tensor) -> Tensor:
    """The elements in rising order."""
    return x.call(routines.SORT, x.size, x.size, scratch=2 * x.size)


@array_function("order", Result.ORDERING)
def _order(x: Tensor) -> Tensor:
    """The positions of the elements in rising order; ties go by position."""
    return x.call(routines.ORDER, x.size, x.size, scratch=x.size)


@array_function("rank", Result.ORDERING)
def _rank(x: Tensor, *element: Tensor) -> Tensor:
    """The ranks, with ties by position. As in WinBUGS, rank(x, i) counts the elements up to x[i]."""
    if len(element) > 1:
        raise ShapeError("one or two arguments")
    if element:
        return x.like(ops.abrupt(x.map(ops.at_most, x.at(element[0].scalar("i") - 1)).sum()))
    return x.call(routines.ORDER, 2 * x.size, x.size).select(x.size + np.arange(x.size))


@array_function("ranked", Result.ORDERING)
def _ranked(x: Tensor, k: Tensor) -> Tensor:
    """The k-th smallest element (WinBUGS)."""
    return x.like(_sort(x).at(k.scalar("k") - 1))


def _as_matrix(a: Tensor, *if_vector: int) -> Tensor:
    if len(a.shape) > 2:
        raise ShapeError(f"a vector or a matrix, but has {describe_shape(a.shape)}")
    return a if len(a.shape) == 2 else a.reshape(*if_vector)


@array_function("t", Result.ARRAY)
def _t(a: Tensor) -> Tensor:
    """The transpose; a vector becomes a row."""
    return transposed(_as_matrix(a, a.size, 1))


@array_function("%*%", Result.ARRAY)
def _times(a: Tensor, b: Tensor) -> Tensor:
    """The matrix product; a vector is a row on the left and a column on the right."""
    left, right = _as_matrix(a, 1, a.size), _as_matrix(b, b.size, 1)
    if left.shape[1] != right.shape[0] and len(a.shape) == 1 and right.shape[0] == 1:
        left = a.reshape(a.size, 1)
    if left.shape[1] != right.shape[0] and len(b.shape) == 1 and left.shape[1] == 1:
        right = b.reshape(1, b.size)
    if left.shape[1] != right.shape[0]:
        found = f"{describe_shape(a.shape)} and {describe_shape(b.shape)}"
        raise ShapeError(f"as many columns on the left as rows on the right, but has {found}")
    product = matrix_product(left, right)
    return product.reshape(*dropped(product.shape))


@array_function("inverse", Result.ARRAY)
def _inverse(a: Tensor) -> Tensor:
    """The inverse of a symmetric positive definite matrix."""
    return algebra.inverse(a)


@array_function("logdet")
def _logdet(a: Tensor) -> Tensor:
    """The log determinant of a symmetric positive definite matrix."""
    return a.like(algebra.log_determinant(a))


@array_function("mexp", Result.ARRAY)
def _mexp(a: Tensor) -> Tensor:
    """The matrix exponential."""
    return algebra.exponential(a)
