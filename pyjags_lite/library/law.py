"""How a distribution is stated. Densities, gradients, truncation and the d, p and q functions follow."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pyjags_lite.library.tensor import Shape, ShapeError, Tensor
from pyjags_lite.symbolic import INF, Expr, Operand, as_expr, ops

Formula = Callable[[Expr], Expr]
# From a scalar law's parameters to the centre and precision of its unconstrained coordinate. Rough ones will do.
Bell = Callable[..., tuple[Expr, Expr]]


def _no_draw() -> Expr:
    raise ShapeError("a way to draw from it, which its definition does not state")


@dataclass
class Law:
    """A scalar distribution at given parameters."""

    valid: Operand  # whether the parameters are legal; where they are not, the density is zero
    log_density: Formula  # inside the support
    draw: Callable[[], Expr] = _no_draw  # without one, MCMC moves even the nodes that no data inform
    typical: Operand = ops.NAN  # a central value, to start from
    lower: Operand = -INF  # the ends of the support
    upper: Operand = INF
    log_cdf: Formula | None = None  # log P(X <= x), for x inside the support
    log_sf: Formula | None = None  # log P(X > x)
    inverse_log_cdf: Formula | None = None  # the least x whose log_cdf is at least the argument
    inverse_log_sf: Formula | None = None  # the least x whose log_sf is at most the argument
    coin: tuple[Expr, Expr, Expr] | None = None  # of a law on two points: the first's probability, then both

    @property
    def has_draw(self) -> bool:
        return self.draw is not _no_draw

    @property
    def has_tails(self) -> bool:
        return all([self.log_cdf, self.log_sf, self.inverse_log_cdf, self.inverse_log_sf])


@dataclass
class Transform:
    """Unconstrained coordinates for a constrained array. They have its shape, and are 0 where not ``free``."""

    free: np.ndarray  # (element, instance)
    value: Callable[[Tensor], tuple[Tensor, Expr]]  # the array, and the log Jacobian
    coordinates: Callable[[Tensor], Tensor]


@dataclass
class ArrayLaw:
    """A distribution of vectors or matrices at given parameters."""

    shape: Shape
    valid: Operand
    log_density: Callable[[Tensor], Expr]  # -Inf or NaN outside the support
    draw: Callable[[], Tensor] | None  # None if improper
    typical: Callable[[], Tensor]
    transform: Callable[[], Transform] | None = None  # None if the elements are unconstrained, or counts
    total: Expr | None = None  # what the counts add up to
    upper: float = INF  # of each count
    weights: Tensor | None = None  # which counts tend to be large; a count of weight 0 cannot move


@dataclass(frozen=True)
class Distribution:
    name: str
    law: Callable[..., Any]
    discrete: bool
    counts: tuple[str, ...]  # the parameters that must be whole numbers
    aliases: tuple[str, ...]
    arrays: tuple[str, ...] = ()  # the parameters that are tensors; the others are scalar expressions
    multivariate: bool = False  # the law is an ArrayLaw
    proper: bool = True  # its density has a finite integral
    normalised: bool = True  # that integral is 1 in the samplers' coordinates
    simplex: bool = False  # its values are proportions that add up to 1
    located: bool = False  # its first parameter is a location, of the value or of its log
    shifts: bool = False  # a change of that location only shifts the density
    bell: Bell | None = None  # with which effects of unknown spread are rescaled

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return tuple(inspect.signature(self.law).parameters)

    @property
    def about(self) -> str:
        return " ".join((self.law.__doc__ or "").split("\n\n")[0].split())

    def at(self, parameters: Sequence[Tensor]) -> Any:
        """The law at these parameters."""
        named = zip(self.parameters, parameters, strict=True)
        return self.law(*[tensor if name in self.arrays else tensor.scalar(name) for name, tensor in named])

    def log_density(self, x: Expr, law: Law) -> Expr:
        """The log density of any ``x``: -Inf or NaN outside the support and at invalid parameters."""
        lower, upper = as_expr(law.lower), as_expr(law.upper)
        holds = as_expr(law.valid)
        holds = holds if lower.value == -INF else holds & (lower <= x)
        holds = holds if upper.value == INF else holds & (x <= upper)
        if self.discrete and (x.known or x.facts.continuous):
            holds &= ops.equal(ops.floor(x), x)
        return law.log_density(x) + ops.wall(holds)


DISTRIBUTIONS: dict[str, Distribution] = {}


def distribution[LawMaker: Callable[..., Law | ArrayLaw]](
    name: str | None = None,
    *,
    discrete: bool = False,
    counts: tuple[str, ...] = (),
    aliases: tuple[str, ...] = (),
    arrays: tuple[str, ...] = (),
    multivariate: bool = False,
    **traits: Any,
) -> Callable[[LawMaker], LawMaker]:
    """Register a function from parameters to a ``Law`` as a distribution of the model language."""

    def register(law: LawMaker) -> LawMaker:
        entry = Distribution(name or law.__name__, law, discrete, counts, aliases, arrays, multivariate, **traits)
        DISTRIBUTIONS.update(dict.fromkeys([entry.name, *aliases], entry))
        return law

    return register
