"""Finding functions by name, among them the density, CDF and quantile functions of every distribution."""

from collections.abc import Callable, Iterator
from functools import partial

from pyjags_lite.library import tails
from pyjags_lite.library.functions import FUNCTIONS, Function, Result, dinterval, dround
from pyjags_lite.library.law import DISTRIBUTIONS, Distribution, Law
from pyjags_lite.library.tensor import ShapeError, Tensor, describe_shape, elementwise
from pyjags_lite.symbolic import Expr, Operand, as_expr, ops

# Functions that may follow ~. With data they constrain their arguments; without, they are deterministic.
OBSERVABLE = ("dinterval", "dround", "dsum", "sum")

# What WinBUGS and R have and we lack, with the nearest equivalent.
EQUIVALENTS = {
    "dloglik": "Use the zeros trick, or register the distribution with pyjags_lite.extend.",
    "dgampois": "Use dnegbin(p, r).",
    "dgev": "Write its log density with the zeros trick, or register it with pyjags_lite.extend.",
    "dgpar": "Write its log density with the zeros trick, or register it with pyjags_lite.extend.",
    "dweib3": "Shift the data, and use dweib(shape, lambda).",
    "car.l1": "car.normal is the nearest.",
    "car.proper": "Use dmnorm with the precision matrix written out.",
    "mv.car": "Use one car.normal for each outcome.",
    "spatial.exp": "Use dmnorm.vcov with the covariance matrix written out.",
    "spatial.pred": "Put the new sites in the dmnorm.vcov node, as missing values.",
    "spatial.unipred": "Put the new sites in the dmnorm.vcov node, as missing values.",
    "cut": "Feedback cannot be cut. Fit the first model alone, and pass its results to the second as data.",
    "gammap": "Use pgamma(x, shape, 1).",
    "cumulative": "Use the distribution's p function, such as pnorm(x, mu, tau).",
    "density": "Use the distribution's d function, such as dnorm(x, mu, tau).",
    "floor": "Use trunc(x) for x >= 0, or round(x - 0.5).",
    "ceiling": "Use -round(-x - 0.5).",
    "log10": "Use log(x) / log(10).",
    "log1p": "Use log(1 + x).",
    "expit": "Use ilogit(x).",
    "logistic": "Use ilogit(x).",
    "%%": "Use a - b * trunc(a / b).",
    "%/%": "Use trunc(a / b).",
}

_FORMS: dict[str, Callable[[Distribution, Law, Expr], Expr]] = {
    "logdensity.": lambda entry, law, x: ops.where(_inside(law, x), entry.log_density(x, law), -ops.INF),
    "d": lambda entry, law, x: ops.exp(_FORMS["logdensity."](entry, law, x)),
    "p": tails.cdf,
    "q": tails.quantile,
}


def _inside(law: Law, x: Expr) -> Operand:
    """Whether x is in the support, where that is worth a test: the log density may be NaN outside it."""
    bounded = as_expr(law.lower).value != -ops.INF or as_expr(law.upper).value != ops.INF
    return ~((x < law.lower) | (x > law.upper)) if bounded else 1.0


def _legal(entry: Distribution, form: str, x: Expr, law: Law) -> Expr:
    whole = ops.equal(ops.floor(x), x) if entry.discrete and form != "q" and x.known else 1
    return as_expr(law.valid) & whole


def _scalar_form(entry: Distribution, form: str, x: Tensor, *parameters: Tensor) -> Tensor:
    def value(at: Expr, law: Law) -> Expr:
        return ops.where(_legal(entry, form, at, law), _FORMS[form](entry, law, at), ops.NAN)

    if entry.arrays:
        return x.like(value(x.scalar("the value"), entry.at(parameters)))
    return elementwise(lambda at, *rest: value(at, entry.law(*rest)), x, *parameters)


def _array_log_density(entry: Distribution, x: Tensor, *parameters: Tensor) -> Tensor:
    law = entry.at(parameters)
    if x.size != x.like(0, law.shape).size:
        raise ShapeError(f"{describe_shape(law.shape)} for the value, but has {describe_shape(x.shape)}")
    return x.like(ops.where(law.valid, law.log_density(x.reshape(*law.shape)), ops.NAN))


def _derived(name: str) -> Function | None:
    form = next((form for form in _FORMS if name.startswith(form)), "")
    entry = DISTRIBUTIONS.get("d" + name.removeprefix(form)) if form else None
    if entry is None or (entry.arrays and form != "logdensity."):
        return None
    apply = partial(_array_log_density, entry) if entry.multivariate else partial(_scalar_form, entry, form)
    domain = None if entry.arrays else lambda x, *rest: _legal(entry, form, x, entry.law(*rest))
    result = Result.SCALAR if entry.arrays else Result.ELEMENTWISE
    return Function(name, apply, ("x", *entry.parameters), "", domain, result)


def find_function(name: str) -> Function | None:
    return FUNCTIONS.get(name) or _CONSTRAINT_DENSITIES.get(name) or _derived(name)


def function_names() -> Iterator[str]:
    yield from FUNCTIONS
    for name, entry in DISTRIBUTIONS.items():
        if name.startswith("d"):
            yield from (form + name[1:] for form in _FORMS if form == "logdensity." or not entry.arrays)


def _matches(x: Expr, value: Expr) -> Expr:
    return ops.wall(abs(x - value) < 1e-8)


_CONSTRAINT_DENSITIES = {
    "logdensity.interval": Function(
        "logdensity.interval", lambda x, t, cuts: x.map(_matches, dinterval(t, cuts)), ("x", "t", "cuts"), ""
    ),
    "logdensity.round": Function(
        "logdensity.round", lambda x, t, digits: x.map(_matches, t.map(dround, digits)), ("x", "t", "digits"), ""
    ),
}
