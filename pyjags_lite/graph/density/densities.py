"""What each group of stochastic nodes adds to the joint density."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pyjags_lite.errors import ModelError
from pyjags_lite.graph.building.unroll import Graph
from pyjags_lite.graph.density.constraints import Recast
from pyjags_lite.graph.density.transforms import all_bounds, binding, just_inside, scalar_transform, transform_bounds
from pyjags_lite.graph.inline import Inliner
from pyjags_lite.graph.nodes import Constraint, Interval, Nodes, support, whole_limits
from pyjags_lite.library import tails
from pyjags_lite.library.law import ArrayLaw, Law
from pyjags_lite.library.tensor import Tensor
from pyjags_lite.native.definitions import Definition
from pyjags_lite.native.memory import ZERO_SLOT
from pyjags_lite.symbolic import INF, Expr, Facts, Operand, as_expr, data, load, ops, take
from pyjags_lite.symbolic.batches import label_rows, split_rows
from pyjags_lite.symbolic.expr import LOAD

REAL = Facts(finite=True, continuous=True)
# Below this, a truncated density is the difference of two huge numbers, and its rounding error would trap a chain.
_LEAST_LOG_MASS = -1e12


@dataclass(eq=False, kw_only=True)
class Factor(Definition):
    """A term of the log density for each row. Its own slots hold it only when someone asks."""

    subjects: np.ndarray  # the first slot of the node whose term it is
    origin: Nodes | Constraint
    observed: bool = False
    censored: bool = False  # the probability of an interval, in place of a density

    def take(self, rows: np.ndarray) -> Self:
        return replace(super().take(rows), subjects=self.subjects[rows])


@dataclass(eq=False)
class ParameterBlock:
    """Coordinates that samplers move. A continuous one ranges over the whole real line."""

    slots: np.ndarray
    elements: np.ndarray  # the slot of the element that each stands for; the same slot if there is no transform
    nodes: Nodes
    offered: np.ndarray  # slots like ``nodes.slots``, where a start looks for initial values
    limits: np.ndarray | None = None  # (2, coordinate): the fixed bounds of discrete ones

    @property
    def facts(self) -> Facts:
        return REAL if self.limits is None else Facts(float(self.limits[0].min()), float(self.limits[1].max()), True)

    def take(self, rows: np.ndarray) -> ParameterBlock:
        limits = None if self.limits is None else self.limits[:, rows]
        return replace(self, slots=self.slots[rows], elements=self.elements[rows], limits=limits)


def _is_number(x: Expr) -> Expr:
    return abs(x) < INF


def _is_point(bounds: Interval, count: int) -> np.ndarray:
    """The rows whose two bounds are the same."""
    lower, upper = bounds
    if lower is None or upper is None:
        return np.zeros(count, bool)
    if lower.op is upper.op is LOAD or (lower.known and upper.known):
        return lower.column(count) == upper.column(count)
    return np.full(count, lower is upper)


class DensityBuilder:
    def __init__(self, graph: Graph, inliner: Inliner, recast: Recast) -> None:
        self._graph, self._space, self.inliner, self._recast = graph, graph.space, inliner, recast
        self.free: list[ParameterBlock] = []
        self.factors: list[Factor] = []
        self.starts: list[Definition] = []
        self.drawn: list[Nodes] = []
        self._jitter = load([graph.jitter], REAL)
        self.inset, self.unit_start = graph.space.slots.reserve(1), graph.space.slots.reserve(1, 0)

    def given(self, nodes: Nodes, observed: bool) -> None:
        """Nodes whose values come from the data, or from an observed sum."""
        law, x = self._law(nodes), self._space.read(nodes.slots.ravel())
        if isinstance(law, ArrayLaw):
            log_density = law.log_density(self._tensor(nodes, x, law)) + ops.wall(law.valid)
        else:
            log_density = nodes.distribution.log_density(x, law) + self._truncation(nodes, law, x)
            moving = Interval(*[None if end is None or (end.known and observed) else end for end in nodes.censoring])
            log_density += ops.wall(moving.holds(x))
        self._factor(nodes, log_density, observed=observed)

    def latent(self, nodes: Nodes) -> None:
        law = self._law(nodes)
        if isinstance(law, ArrayLaw):
            return self._latent_counts(nodes, law) if nodes.distribution.discrete else self._latent_array(nodes, law)
        if nodes.distribution.discrete:
            return self._latent_integer(nodes, law)
        if law.coin:
            return self._latent_coin(nodes, law.valid, *law.coin)
        (lower, upper), pinned = binding(all_bounds(nodes), nodes.count), _is_point(nodes.truncation, nodes.count)
        for rows in split_rows(*label_rows([lower, upper, pinned], nodes.count)):
            if pinned[rows[0]]:
                self._pin(nodes.take(rows))
            else:
                self._latent_real(nodes.take(rows))
        return None

    def forward(self, nodes: Nodes) -> None:
        law, entry = self._law(nodes), nodes.distribution
        self.drawn.append(nodes)
        if isinstance(law, ArrayLaw):
            if law.draw is None:
                problem = f"{entry.name} is improper, so {nodes.name(0)} cannot be drawn from it"
                raise ModelError(problem, self._graph.span_of(int(nodes.slots[0, 0])))
            draw = law.draw().map(lambda x, valid: ops.where(valid, x, ops.NAN), as_expr(law.valid)).expr
        else:
            bounds = nodes.truncation.within(nodes.censoring)
            draw = ops.where(law.valid, tails.draw_between(entry, law, *bounds), ops.NAN)
            if nodes.censoring.ends:
                mass = tails.log_mass(entry, law, *bounds) - tails.log_mass(entry, law, *nodes.truncation)
                self._factor(nodes, mass + ops.wall(law.valid), censored=True)
        facts = Facts(continuous=draw.facts.continuous if isinstance(law, Law) and law.coin else not entry.discrete)
        self._space.steps.append(Definition(nodes.slots.ravel(), draw, nodes.span, facts=facts))

    def condition(self, constraint: Constraint, holds: Expr) -> None:
        slots = self._space.slots.new(len(constraint.slots))
        self.factors.append(
            Factor(slots, ops.wall(holds), constraint.span, subjects=constraint.slots, origin=constraint, observed=True)
        )

    def _law(self, nodes: Nodes) -> Law | ArrayLaw:
        law = nodes.law()
        if isinstance(law, Law) and nodes.truncation.ends and law.log_cdf is None:
            raise ModelError(
                f"{nodes.distribution.name} cannot be truncated", nodes.span, "It has no distribution function here."
            )
        valid = as_expr(law.valid)
        if len(nodes.truncation.ends) == 2:
            valid &= ops.at_most(*nodes.truncation.ends)
        if valid.known and valid.facts.low == 0:
            row = int(valid.array.argmin())
            span = self._graph.span_of(int(nodes.slots[0, row]))
            raise ModelError(nodes.describe_invalid(row, self._space.slots.image), span, nodes.advice())
        return law

    def _tensor(self, nodes: Nodes, expr: Expr, law: ArrayLaw) -> Tensor:
        return Tensor(self._space, expr, law.shape, nodes.count)

    def _factor(self, nodes: Nodes, expr: Expr, observed: bool = False, censored: bool = False) -> None:
        slots = self._space.slots.new(nodes.count)
        self.factors.append(
            Factor(slots, expr, nodes.span, subjects=nodes.slots[0], origin=nodes, observed=observed, censored=censored)
        )

    def _truncation(self, nodes: Nodes, law: Law, x: Expr | None) -> Expr:
        """The normaliser, and the wall unless a transform keeps x inside."""
        inside = 0 if x is None else ops.wall(nodes.truncation.holds(x))
        log_mass = tails.log_mass(nodes.distribution, law, *nodes.truncation)
        return inside - log_mass + (0 if log_mass.known else ops.wall(ops.steady(log_mass) > _LEAST_LOG_MASS))

    def _add_free(self, free: ParameterBlock, offered: Expr, otherwise: Expr) -> None:
        if len(free.slots):
            self.free.append(free)
            self.inliner.declare(free.slots, free.facts)
            if free.limits is None:
                otherwise = ops.where(_is_number(otherwise), otherwise, 0) + self._jitter * ops.random(
                    "standard_normal"
                )
            self.starts.append(
                Definition(free.slots, ops.where(_is_number(offered), offered, otherwise), free.nodes.span)
            )

    def _offer_slots(self, nodes: Nodes) -> np.ndarray:
        return self._space.slots.new(nodes.slots.size).reshape(nodes.slots.shape)

    def _latent_real(self, nodes: Nodes) -> None:
        law, elements, offered = nodes.law(), nodes.slots[0], self._offer_slots(nodes)
        transform = scalar_transform(*(bounds := transform_bounds(nodes)))
        slots = self._space.slots.new(nodes.count) if transform else elements
        x = u = load(slots, REAL)
        start, typical, extra = load(offered[0]), as_expr(law.typical), as_expr(0)
        if transform:
            x, extra = transform.value(u), transform.log_jacobian(u)
            on_bound = just_inside(bounds, start, load([self.inset])) - transform.origin
            start, typical = (
                ops.where(_is_number(on_bound), on_bound, transform.coordinate(start)),
                ops.where(load([self.unit_start]), 0, transform.coordinate(typical)),
            )
            self._space.steps.append(Definition(elements, x, nodes.span))
        unbinding = Interval(
            *[end if used is None else None for end, used in zip(all_bounds(nodes), bounds, strict=True)]
        )
        extra += ops.wall(ops.both(law.valid, unbinding.holds(x))) + self._truncation(nodes, law, None)
        self._factor(nodes, law.log_density(x) + extra)
        self._add_free(ParameterBlock(slots, elements, nodes, offered), start, typical)

    def _pin(self, nodes: Nodes) -> None:
        """T(a, a) leaves a point mass, whatever the parameters are."""
        law, point = nodes.law(), nodes.truncation.ends[0]
        self._space.steps.append(Definition(nodes.slots[0], point, nodes.span))
        self._factor(nodes, ops.wall(ops.both(law.valid, support(law).within(nodes.censoring).holds(point))))

    def _latent_coin(self, nodes: Nodes, valid: Operand, p: Expr, first: Expr, second: Expr) -> None:
        """Samplers move the toss, since the two values can be fractional, equal or themselves unknown."""
        limits = whole_limits([Interval(as_expr(0), as_expr(1))], nodes.count)
        free = ParameterBlock(
            self._space.slots.new(nodes.count), nodes.slots[0], nodes, self._offer_slots(nodes), limits
        )
        toss, offered = load(free.slots, free.facts), load(free.offered[0])
        x = ops.where(toss, first, second)
        self._space.steps.append(Definition(free.elements, x, nodes.span))
        inside = ops.wall(ops.both(valid, nodes.censoring.holds(x)))
        self._factor(nodes, toss * ops.log(p) + (1 - toss) * ops.log1p(-p) + inside)
        start = ops.where(_is_number(offered), ops.equal(offered, first), ops.NAN)
        self._add_integers(free, start, ops.random("standard_uniform") < p)

    def _latent_integer(self, nodes: Nodes, law: Law) -> None:
        limits = nodes.limits()
        free = ParameterBlock(nodes.slots[0], nodes.slots[0], nodes, self._offer_slots(nodes), limits)
        x = load(free.slots, free.facts)
        log_density = nodes.distribution.log_density(x, law) + self._truncation(nodes, law, x)
        self._factor(nodes, log_density + ops.wall(nodes.censoring.holds(x)))
        start = law.draw() if law.has_draw and np.isfinite(limits).all() else ops.floor(law.typical)
        self._add_integers(free, load(free.offered[0]), start)

    def _add_integers(self, free: ParameterBlock, offered: Expr, start: Expr) -> None:
        assert free.limits is not None
        lower, upper = map(data, free.limits)
        allowed = (lower <= offered) & (offered <= upper) & ops.equal(ops.floor(offered), offered)
        start = ops.minimum(ops.maximum(ops.where(_is_number(start), start, 0), lower), upper)
        self._add_free(free, ops.where(allowed, offered, ops.NAN), start)

    def _latent_counts(self, nodes: Nodes, law: ArrayLaw) -> None:
        assert law.total is not None
        space, slots, offered = self._space, nodes.slots.ravel(), self._offer_slots(nodes)
        latent = np.isnan(space.slots.image[nodes.slots])
        last = self._recast.balancing[nodes.slots]
        others = self._tensor(nodes, load(np.where(last, ZERO_SLOT, nodes.slots).ravel()), law)
        space.steps.append(Definition(nodes.slots.T[last.T], law.total - others.sum(), nodes.span))
        self._factor(nodes, law.log_density(self._tensor(nodes, load(slots), law)) + ops.wall(law.valid))
        rows = (latent & ~self._recast.determined[nodes.slots]).ravel().nonzero()[0]
        if len(rows):
            most = whole_limits([Interval(as_expr(0), as_expr(law.upper)), Interval(None, law.total)], nodes.count)
            free = ParameterBlock(slots[rows], slots[rows], nodes, offered, np.tile(most, len(nodes.slots))[:, rows])
            self._add_integers(free, load(offered.ravel()[rows]), take(law.typical().expr, rows))

    def _latent_array(self, nodes: Nodes, law: ArrayLaw) -> None:
        space, elements, offered = self._space, nodes.slots.ravel(), self._offer_slots(nodes)
        open_ = np.isnan(space.slots.image[nodes.slots]) & ~self._recast.determined[nodes.slots]
        start, typical, log_jacobian = self._tensor(nodes, load(offered.ravel()), law), law.typical(), as_expr(0)
        rows = open_.ravel().nonzero()[0]
        slots = elements[rows]
        if law.transform:
            if not open_.all():
                row = int((~open_).any(axis=0).argmax())
                raise ModelError(
                    f"{nodes.name(row)} is partly observed, which {nodes.distribution.name} does not allow",
                    self._graph.span_of(int(nodes.slots[0, row])),
                    "Give all of it or none.",
                )
            transform = law.transform()
            rows = transform.free.ravel().nonzero()[0]
            table = np.full(len(elements), ZERO_SLOT)
            table[rows] = slots = space.slots.new(len(rows))
            x, log_jacobian = transform.value(self._tensor(nodes, load(table), law))
            space.steps.append(Definition(elements, x.expr, nodes.span))
            start, typical = transform.coordinates(start), transform.coordinates(typical)
        self._factor(
            nodes, law.log_density(self._tensor(nodes, load(elements), law)) + log_jacobian + ops.wall(law.valid)
        )
        if len(rows):
            self._add_free(
                ParameterBlock(slots, elements[rows], nodes, offered), take(start.expr, rows), take(typical.expr, rows)
            )
