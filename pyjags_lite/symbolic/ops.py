"""The table of primitive operations: one row gives the NumPy function, the machine code and the derivative."""

import ctypes
import itertools
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
lazy import scipy.special
lazy from scipy.special import cython_special

from pyjags_lite.symbolic import bounds
from pyjags_lite.symbolic.expr import INF, Expr, Operand, Primitive, primitive

NAN = math.nan
HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


def _intrinsic(name: str, arity: int = 1) -> str:
    return f"call nsz {{T}} @llvm.{name}.{{suffix}}({', '.join(f'{{T}} {{{i}}}' for i in range(arity))})"


def _scipy(name: str) -> Callable[..., Any]:
    return lambda *arguments: getattr(scipy.special, name)(*arguments)


def _scipy_address(name: str) -> int:
    """The version of a ``cython_special`` function that takes and returns doubles."""

    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    for key, capsule in cython_special.__pyx_capi__.items():
        if key == name or (key.startswith("__pyx_fuse_") and key.removeprefix("__pyx_fuse_").lstrip("01234_") == name):
            signature = name_of(capsule).decode()
            if not signature.replace("double", "").replace("int __pyx_skip_dispatch", "").strip("(), "):
                return int(pointer_of(capsule, signature.encode()))
    raise LookupError(f"SciPy has no compiled {name} of doubles")


def special(name: str, cost: float = 300, **row: Any) -> Primitive:
    """A function of ``scipy.special`` as a primitive."""
    return primitive(name, _scipy(name), address=partial(_scipy_address, name), cost=cost, **row)


def _libm(name: str, numpy: Callable[..., Any], arity: int = 1, cost: float = 100, **row: Any) -> Primitive:
    arguments = ", ".join(f"double {{{i}}}" for i in range(arity))
    return primitive(name, numpy, llvm=f"call double @{name}({arguments})", cost=cost, **row)


def _test(name: str, numpy: Callable[..., Any], llvm: str, known: Callable[..., Any] = bounds.truth) -> Primitive:
    return primitive(name, numpy, llvm=llvm, jumps=True, bounds=known)


def _rounding(name: str, numpy: Callable[..., Any]) -> Primitive:
    return primitive(name, numpy, llvm=_intrinsic(name), jumps=True, bounds=bounds.increasing(numpy))


def _logistic(a: np.ndarray) -> np.ndarray:
    """SciPy has this, but importing it would take a tenth of a short run."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-a))


def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    product = a * b + 0.0  # never -0
    return np.where((a == 0) | (b == 0), 0.0, product) if np.isnan(product).any() else product


def _decay(a: Expr) -> Expr:
    """exp(-|a|), hidden from the rules that would turn an expansion back into what it expands."""
    return steady(exp(-abs(a)))


# fmt: off
add = primitive("add", np.add, llvm="fadd contract {T} {0}, {1}", partials=lambda y, a, b: (1, 1), bounds=bounds.add)
sub = primitive("sub", np.subtract, llvm="fsub contract {T} {0}, {1}", partials=lambda y, a, b: (1, -1),
                bounds=bounds.sub)
neg = primitive("neg", np.negative, llvm="fneg {T} {0}", partials=lambda y, a: (-1,),
                bounds=lambda a: (-a.high, -a.low, a.finite))
# As in JAGS, a zero factor gives zero even against Inf or NaN. The emitter adds that guard where it can matter.
mul = primitive("mul", _product, llvm="fmul contract {T} {0}, {1}", partials=lambda y, a, b: (b, a), bounds=bounds.mul)
square = primitive("square", np.square, llvm="fmul contract {T} {0}, {0}", partials=lambda y, a: (2 * a,),
                   bounds=bounds.square)
div = primitive("div", np.divide, llvm="fdiv {T} {0}, {1}", partials=lambda y, a, b: (1 / b, -y * (1 / b)),
                bounds=bounds.div, cost=8)
sqrt = primitive("sqrt", np.sqrt, llvm=_intrinsic("sqrt"), partials=lambda y, a: (0.5 * (1 / y),),
                 bounds=bounds.sqrt, cost=12)
absolute = primitive("abs", np.abs, llvm=_intrinsic("fabs"), partials=lambda y, a: (where(a < 0, -1, 1),),
                     bounds=bounds.absolute)
maximum = primitive("max", np.maximum, llvm=_intrinsic("maximum", 2), partials=lambda y, a, b: (b <= a, a < b),
                    bounds=bounds.maximum)
minimum = primitive("min", np.minimum, llvm=_intrinsic("minimum", 2), partials=lambda y, a, b: (a <= b, b < a),
                    bounds=bounds.minimum)
floor, trunc, rint = _rounding("floor", np.floor), _rounding("trunc", np.trunc), _rounding("rint", np.rint)

less = _test("less", np.less, "fcmp olt {T} {0}, {1}", bounds.comparison(operator.lt))
at_most = _test("at_most", np.less_equal, "fcmp ole {T} {0}, {1}", bounds.comparison(operator.le))
equal = _test("equal", np.equal, "fcmp oeq {T} {0}, {1}",
              lambda a, b: (0.0, float(a.low <= b.high and b.low <= a.high), True))
both = _test("both", np.logical_and, "and {B} {t[0]}, {t[1]}")
either = _test("either", np.logical_or, "or {B} {t[0]}, {t[1]}")
where: Primitive = primitive("where", np.where, llvm="select {B} {t[0]}, {T} {1}, {T} {2}", bounds=bounds.either_branch)
# 0 where a condition holds and -Inf elsewhere: the wall that validity and support put in a log density.
wall = primitive("wall", lambda holds: np.where(holds, 0.0, -INF), expansion=lambda holds: where(holds, 0, -INF),
                 partials=lambda y, holds: (0,), bounds=lambda holds: (-INF, 0.0, False))
# Its argument, treated as a constant by derivatives: for a shift that cancels, as in log-sum-exp.
steady = primitive("steady", np.positive, expansion=lambda a: a, partials=lambda y, a: (0,), bounds=lambda a: a[:3])
# Its argument, a comparison that the model makes: a jump in the density, unlike those inside a law's formula.
abrupt = primitive("abrupt", np.positive, expansion=lambda a: a, jumps=True, bounds=lambda a: a[:3])
# Its argument, with nothing assumed of it: for tests that must notice overflow.
opaque = primitive("opaque", np.positive, expansion=lambda a: a)
# Its argument as it is before an update, and so a constant within it.
beforehand = primitive("beforehand", np.positive, expansion=lambda a: a, bounds=lambda a: a[:3])
# Its argument, a sum, which becomes a constant if all that is unknown in it cancels: p + (1 - p).
cancelling = primitive("cancelling", np.positive, expansion=lambda a: a, partials=lambda y, a: (1,),
                       bounds=lambda a: a[:3])

exp = _libm("exp", np.exp, cost=20, partials=lambda y, a: (y,), bounds=bounds.exp)
log = _libm("log", np.log, cost=25, partials=lambda y, a: (1 / a,), bounds=bounds.increasing(math.log, bounds.TINY))
log1p = _libm("log1p", np.log1p, cost=30, partials=lambda y, a: (1 / (1 + a),),
              bounds=bounds.increasing(math.log1p, -bounds.ALMOST_ONE))
expm1 = _libm("expm1", np.expm1, cost=30, partials=lambda y, a: (exp(a),), bounds=bounds.within(-1, INF))
power = _libm("pow", np.power, 2, partials=lambda y, a, b: (b * a ** (b - 1), y * log(a)),
              bounds=lambda a, b: (0.0 if a.low >= 0 else -INF, INF, a.low > 0 and a.finite and b.finite))
softplus = primitive("softplus", partial(np.logaddexp, 0.0), cost=50, partials=lambda y, a: (ilogit(a),),
                     expansion=lambda a: where(a < 0, 0, a) + log1p(_decay(a)),
                     bounds=lambda a: (bounds.TINY if a.finite else 0.0, INF, a.finite))
ilogit: Primitive = primitive("ilogit", _logistic, cost=30, partials=lambda y, a: (y * ilogit(-a),),
                   expansion=lambda a: where(a < 0, _decay(a), 1) * (1 / (1 + _decay(a))),
                   bounds=bounds.probability)
icloglog = primitive("icloglog", lambda a: -np.expm1(-np.exp(a)), cost=50, expansion=lambda a: -expm1(-exp(a)),
                     partials=lambda y, a: (exp(a - exp(a)),), bounds=bounds.probability)
ndtr = special("ndtr", 100, partials=lambda y, a: (exp(-0.5 * square(a) - HALF_LOG_TWO_PI),), bounds=bounds.probability)
log_ndtr = special("log_ndtr", 150, partials=lambda y, a: (exp(-0.5 * square(a) - HALF_LOG_TWO_PI - y),),
                   bounds=bounds.within(-INF, 0))
ndtri = special("ndtri", 100, partials=lambda y, a: (exp(0.5 * square(y) + HALF_LOG_TWO_PI),))
lgamma = special("gammaln", 80, partials=lambda y, a: (digamma(a),),
                 bounds=lambda a: (-INF, INF, a.finite and a.low > 0))
digamma: Primitive = special("psi", 80, bounds=lambda a: (-INF, INF, a.finite and a.low > 0))

sin = _libm("sin", np.sin, partials=lambda y, a: (cos(a),), bounds=bounds.within(-1, 1))
cos: Primitive = _libm("cos", np.cos, partials=lambda y, a: (-sin(a),), bounds=bounds.within(-1, 1))
tan = _libm("tan", np.tan, partials=lambda y, a: (1 + square(y),))
sinh = _libm("sinh", np.sinh, partials=lambda y, a: (cosh(a),), bounds=bounds.within(-INF, INF))
cosh: Primitive = _libm("cosh", np.cosh, partials=lambda y, a: (sinh(a),), bounds=bounds.within(1, INF))
tanh = primitive("tanh", np.tanh, cost=40, partials=lambda y, a: (1 - square(y),), bounds=bounds.within(-1, 1),
                 expansion=lambda a: where(a < 0, 1, -1) * expm1(-2 * abs(a)) / (2 + expm1(-2 * abs(a))))
asin = _libm("asin", np.arcsin, partials=lambda y, a: (1 / sqrt(1 - square(a)),))
acos = _libm("acos", np.arccos, partials=lambda y, a: (-1 / sqrt(1 - square(a)),))
atan = _libm("atan", np.arctan, partials=lambda y, a: (1 / (1 + square(a)),), bounds=bounds.within(-2, 2))
asinh = _libm("asinh", np.arcsinh, partials=lambda y, a: (1 / sqrt(square(a) + 1),), bounds=bounds.within(-INF, INF))
acosh = _libm("acosh", np.arccosh, partials=lambda y, a: (1 / sqrt(square(a) - 1),))
atanh = _libm("atanh", np.arctanh, partials=lambda y, a: (1 / (1 - square(a)),))

# pick(first, offset, tag=Candidates) reads the state at first + offset: a stochastic subscript.
pick = primitive("pick", None, cost=5)
# fmt: on

# NumPy's C routines that draw variates. Each gives NaN unless all its arguments are finite and at least 0.
RANDOM = {
    name: primitive(f"random_{name}", None, cost=100)
    for name in ("standard_uniform", "standard_normal", "standard_exponential", "standard_gamma", "poisson", "binomial")
}
_draw_numbers = itertools.count(1)


def random(name: str, *parameters: Operand) -> Expr:
    """A fresh draw for every row from ``numpy.random.Generator``'s method of this name; binomial takes (p, n)."""
    return RANDOM[name](*parameters, tag=next(_draw_numbers))


def is_random(node: Expr) -> bool:
    return isinstance(node.tag, int)


def logaddexp(a: Expr, b: Expr) -> Expr:
    top = steady(maximum(a, b))
    return where(top > -INF, top + log(exp(a - top) + exp(b - top)), -INF)
