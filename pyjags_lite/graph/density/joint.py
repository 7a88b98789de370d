"""The joint density of a graph: free coordinates, factors of the log density, and draws for what no data inform."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyjags_lite.errors import ModelError
from pyjags_lite.graph.building.cycles import cycle_error
from pyjags_lite.graph.building.expressions import shape_errors
from pyjags_lite.graph.building.reach import check_candidates
from pyjags_lite.graph.building.unroll import Graph
from pyjags_lite.graph.density.constraints import Recast
from pyjags_lite.graph.density.densities import DensityBuilder, Factor, ParameterBlock
from pyjags_lite.graph.inline import Inliner
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.graph.variables import Role
from pyjags_lite.native.definitions import Definition, Step, slots_read
from pyjags_lite.native.dependencies import CycleError, Dependencies, schedule
from pyjags_lite.native.memory import sparse_zeros
from pyjags_lite.symbolic import Expr, load, ops, take, walk
from pyjags_lite.symbolic.batches import label_rows, split_rows
from pyjags_lite.symbolic.derivative import reads_state


def node_dependencies(graph: Graph, groups: list[Nodes], constraints: bool = True) -> Dependencies:
    """The model's directed graph, in which a stochastic node depends on its parameters and bounds."""
    witnesses, links = [], []
    for nodes in groups:
        graph.space.span = nodes.span
        parents = [tensor.reduce(ops.maximum) for tensor in nodes.parameters if not tensor.known]
        witnesses += [
            Definition(nodes.slots[0], parent) for parent in [*parents, *nodes.truncation.ends, *nodes.censoring.ends]
        ]
        links.append((np.tile(nodes.slots[0], len(nodes.slots) - 1), nodes.slots[1:].ravel()))
    witnesses += [Definition(constraint.slots, constraint.result) for constraint in graph.constraints if constraints]
    return Dependencies([*graph.space.steps, *witnesses], graph.space.slots.size, links)


@dataclass(eq=False)
class Joint:
    """``stored`` are the steps that the factors read. Samplers keep them up to date; all else is computed on demand."""

    graph: Graph
    inliner: Inliner
    free: list[ParameterBlock]
    factors: list[Factor]
    stored: list[Step]
    starts: list[Step]
    forward: list[Nodes]
    sums: list[np.ndarray]  # tables with a column of slots for each sum whose total is given
    inset: int  # the slot of minus the log of how far inside its bound a start on it is put; NaN drops such a start
    unit_start: int  # a slot. While it is 1, a positive node starts near 1, and not near its prior's typical value

    @cached_property
    def dependencies(self) -> Dependencies:
        return Dependencies([*self.stored, *self.factors], self.graph.space.slots.size)

    @cached_property
    def is_stored(self) -> np.ndarray:
        marked = np.zeros(self.graph.space.slots.size, bool)
        for step in self.stored:
            marked[step.written] = True
        return marked

    @cached_property
    def coordinates(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, np.int32), *[free.slots for free in self.free]])

    @cached_property
    def transformed(self) -> np.ndarray:
        """The coordinates that are not their elements' own values."""
        return self.coordinates[np.concatenate([np.zeros(0, bool), *[f.slots != f.elements for f in self.free]])]

    @cached_property
    def on_log_scale(self) -> np.ndarray:
        """Marks what the density exponentiates. A long jump there can land where rounding error is all that is left."""
        exprs = [step.expr for step in [*self.stored, *self.factors] if isinstance(step, Definition)]
        powers = [node.args[0] for node in walk(exprs) if node.op is ops.exp]
        marked = self.dependencies.ancestors(*[slots_read(node) for node in walk(powers) if reads_state(node)])
        for free in self.free:
            marked[free.slots] = (marked[free.slots] | (free.slots != free.elements)) & (free.limits is None)
        return marked

    @cached_property
    def locations(self) -> np.ndarray:
        """For each vertex, the number from 1 of the stored step or factor whose row it is, and that row."""
        table = sparse_zeros(2 * self.dependencies.size, np.int32).reshape(2, -1)
        for number, step in enumerate([*self.stored, *self.factors], 1):
            table[0, step.slots], table[1, step.slots] = number, np.arange(step.rows)
        return table

    @cached_property
    def _is_count(self) -> np.ndarray:
        marked = np.isin(self.graph.space.slots.image, [0, 1])
        for free in self.free:
            marked[free.slots] = free.limits is not None
        return marked

    def is_binary(self, leaf: Expr) -> bool:
        return leaf.facts.low >= 0 and leaf.facts.high <= 1 and bool(self._is_count[leaf.array].all())

    def is_current(self, slots: np.ndarray) -> bool:
        """Whether these slots always hold their values during a sweep."""
        return bool(
            (
                self.is_stored[slots]
                | np.isin(slots, self.coordinates)
                | ~np.isnan(self.graph.space.slots.image[slots])
            ).all()
        )

    @cached_property
    def deviance(self) -> np.ndarray:
        """The slot of -2 times the log density of the observed nodes. As in JAGS, a censored one adds nothing."""
        space, observed = self.graph.space, [factor for factor in self.factors if factor.observed]
        if not observed:
            raise ModelError("there is no deviance, since the model has no observed stochastic node")
        space.span = None
        terms = np.concatenate([space.store(factor.expr, factor.rows) for factor in observed])
        return space.store(-2 * space.reduce(ops.add, load(terms), len(terms), 1), 1)

    def steps_for(self, *slots: np.ndarray) -> list[Step]:
        """What must be computed or drawn, after a sweep, for these slots to hold their values."""
        return self.inliner.steps_for(slots, self.is_stored)


def build_joint(graph: Graph, conditioned: bool = True) -> Joint:
    """Unless ``conditioned``, every unobserved node is drawn forward, as in a data block."""
    try:
        return _build(graph, conditioned)
    except CycleError as cycle:
        raise cycle_error(cycle, graph.variables, graph.span_of) from None


def _build(graph: Graph, conditioned: bool) -> Joint:
    space = graph.space
    dependencies = node_dependencies(graph, graph.nodes)
    if graph.recursive:
        dependencies.depths()
    check_candidates(graph.evaluator.random_references, space, graph.nodes)
    recast = Recast(graph, dependencies)
    observed = graph.variables.roles() == Role.OBSERVED
    informed = _informed(graph, recast, dependencies, observed) if conditioned else observed
    builder = DensityBuilder(graph, Inliner(space), recast)
    for nodes in recast.nodes:
        space.span = nodes.span
        seen, inside = observed[nodes.slots].all(axis=0), informed[nodes.slots].any(axis=0)
        determined = recast.determined[nodes.slots[0]] & (not nodes.distribution.multivariate)
        for rows in split_rows(*label_rows([seen, inside, determined], nodes.count)):
            part, first = nodes.take(rows), rows[0]
            with shape_errors(nodes.distribution.name, nodes.span):
                if seen[first] or determined[first]:
                    builder.given(part, observed=bool(seen[first]))
                elif inside[first]:
                    builder.latent(part)
                else:
                    builder.forward(part)
    for constraint, holds in recast.conditions:
        builder.condition(constraint, holds)
    inliner = builder.inliner
    for check in graph.evaluator.must_be_whole:
        if inliner.expression(check.expr).facts.continuous:
            passes = (take(check.expr, np.array([row])) for row in range(check.scope.count))
            row = next((row for row, one in enumerate(passes) if inliner.expression(one).facts.continuous), 0)
            span, cure = check.scope.place(check.span, row), "Use a discrete distribution for it, or round() it."
            raise ModelError(f"{check.role} must be a whole number, but {span.text} is continuous", span, cure)
    factors, starts = inliner.inline(builder.factors), inliner.inline(builder.starts)
    stored = inliner.steps_for([slots for factor in factors for slots in factor.read()])
    needed = inliner.steps_for([slots for step in [*factors, *starts] for slots in step.read()])
    starting = schedule([*starts, *needed], space.slots.size)
    return Joint(
        graph,
        inliner,
        builder.free,
        factors,
        stored,
        starting,
        builder.drawn,
        recast.sums_without(builder.drawn),
        builder.inset,
        builder.unit_start,
    )


def _informed(graph: Graph, recast: Recast, dependencies: Dependencies, observed: np.ndarray) -> np.ndarray:
    """Marks the nodes that MCMC must move: those with an observed descendant.

    A censored node informs its parents, but unless something else depends on it, it can itself be integrated out.
    """
    conditions = [Definition(constraint.slots, holds) for constraint, holds in recast.conditions]
    if conditions:
        dependencies = node_dependencies(graph, recast.nodes, constraints=False)
    seeds = [observed.nonzero()[0], *[slots for condition in conditions for slots in condition.read()]]
    for nodes in recast.nodes:
        entry, own = nodes.distribution, nodes.slots.ravel()
        if observed[own].all() and not nodes.censoring.ends:
            continue
        if not nodes.can_be_drawn():
            seeds.append(own)
        elif nodes.censoring.ends:
            seeds.append(dependencies.parents.of(own))
        if not (entry.multivariate and entry.discrete):
            seeds.append(own[recast.determined[own]])
    seeds += [slots for c in graph.constraints if c.is_sum for slots in Definition(c.slots, c.result).read()]
    return dependencies.ancestors(*seeds)
