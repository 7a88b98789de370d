"""Add a distribution or a function to the model language, stated as the library states its own.

The bodies receive expressions, not numbers: write them with the operators and with the functions exported here. They
are compiled and differentiated with the rest of the model, so an addition is as fast as what is built in.
"""

import re
from collections.abc import Callable

from pyjags_lite.errors import JagsError
from pyjags_lite.library import catalogue, functions, law
from pyjags_lite.library.law import Law
from pyjags_lite.library.special import log1mexp
from pyjags_lite.library.tensor import Tensor
from pyjags_lite.symbolic import Expr, Operand, as_expr
from pyjags_lite.symbolic.ops import (
    equal,
    exp,
    expm1,
    floor,
    ilogit,
    lgamma,
    log,
    log1p,
    log_ndtr,
    logaddexp,
    maximum,
    minimum,
    ndtr,
    ndtri,
    random,
    softplus,
    sqrt,
    square,
    where,
)

__all__ = [
    "Expr",
    "Law",
    "Tensor",
    "distribution",
    "equal",
    "exp",
    "expm1",
    "floor",
    "function",
    "ilogit",
    "lgamma",
    "log",
    "log1mexp",
    "log1p",
    "log_ndtr",
    "logaddexp",
    "maximum",
    "minimum",
    "ndtr",
    "ndtri",
    "random",
    "softplus",
    "sqrt",
    "square",
    "where",
]

_BUILT_IN = frozenset([*law.DISTRIBUTIONS, *catalogue.function_names(), "length", "dim"])


def _checked(name: str) -> str:
    """A user's own definition may be replaced, as happens when a notebook's cell is run again."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9._]*", name):
        raise JagsError(f"{name!r} is not a name in the model language", cure='Pass one, as in name="dgumbel".')
    if name in _BUILT_IN:
        raise JagsError(f"{name} is built in, and cannot be replaced", cure="Choose another name.")
    return name


def distribution[LawMaker: Callable[..., Law]](
    name: str | None = None,
    *,
    discrete: bool = False,
    counts: tuple[str, ...] = (),
    arrays: tuple[str, ...] = (),
    precision: Callable[..., Operand] | None = None,
) -> Callable[[LawMaker], LawMaker]:
    """Register a function from parameters to a ``Law``, under its own name unless ``name`` is given.

    ``discrete`` says that the values are whole numbers, ``counts`` names the parameters that must be, and ``arrays``
    names those that arrive as a ``Tensor`` in place of a scalar. If the first parameter is a location, ``precision``
    gives roughly 1 / variance from all the parameters, so that random effects of this law can be rescaled.
    """

    def register(body: LawMaker) -> LawMaker:
        own = _checked(name or body.__name__)
        if not own.startswith("d"):
            raise JagsError(f"a distribution's name must start with d, unlike {own}", cure=f"Call it d{own}.")
        if strangers := sorted({*counts, *arrays} - set(functions.parameters_of(body) or ())):
            raise JagsError(f"{own} has no parameter named {strangers[0]}")
        if precision and (discrete or arrays or len(functions.parameters_of(body) or ()) < 2):
            problem = f"{own} cannot have a precision, which needs a continuous law with a scalar location and spread"
            raise JagsError(problem, cure="Leave it out.")
        bell = precision and (lambda *parameters: (parameters[0], as_expr(precision(*parameters))))
        return law.distribution(own, discrete=discrete, counts=counts, arrays=arrays, located=bool(bell), bell=bell)(
            body
        )

    return register


def function[Body: Callable[..., Operand]](name: str | None = None) -> Callable[[Body], Body]:
    """Register a function of scalars. In a model it also works elementwise on arrays."""

    def register(body: Body) -> Body:
        functions.scalar_function(_checked(name or body.__name__), body, body.__doc__ or "")
        return body

    return register
