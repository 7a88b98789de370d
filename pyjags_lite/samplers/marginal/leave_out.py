"""Each observation's likelihood given the others, with a network of discrete nodes summed out.

It is the sum over the network with the observation's factor, over that sum without it. One pass up the elimination
tree and one down give every such ratio (the inside-outside algorithm).

A factor of zero cannot be divided out again. So it counts as an infinitesimal, a *fault*, and every weight is a number
of faults with a log. In a sum, only the terms with the fewest faults matter.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.densities import Factor, ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.definitions import Definition
from pyjags_lite.native.dependencies import Dependencies
from pyjags_lite.native.memory import State
from pyjags_lite.native.numba_cache import native, native_inline
from pyjags_lite.native.program import Program
from pyjags_lite.native.records import Doubles, Packed, Rows, SlotList, unpack
from pyjags_lite.native.runtime import Pointer, at, doubles, run
from pyjags_lite.samplers.marginal.circuit.networks import WIDEST_SCOPE, Entangled, Network
from pyjags_lite.samplers.marginal.circuit.trees import Tree
from pyjags_lite.samplers.marginal.circuit.trellis import LARGEST_BUDGET, Listing, Trellis, every_configuration
from pyjags_lite.symbolic.batches import label_rows, number_distinct, representatives


class _Arc(NamedTuple):
    state: int
    trial: int  # one in which the nodes have this arc's values
    first_term: int  # those of its node, with the observations first
    end_of_observations: int
    end_of_terms: int
    first_child: int  # in ``following``
    end_of_children: int


class _Plan(NamedTuple):
    program: Program  # see _program
    stages: int
    trials: int
    node_count: int
    nodes: SlotList
    values: Doubles  # (trial, node)
    term_count: int
    terms: SlotList
    cells: Doubles  # (trial, term): the logs at the current draw
    roots: int  # the first states
    arc_count: int
    arcs: Rows[_Arc]
    following: SlotList


_SUM = np.dtype([("faults", float), ("log", float), ("multiplier", float)], align=True)


def _listed(
    joint: Joint, groups: Sequence[ParameterBlock], spared: np.ndarray, any_size: bool
) -> tuple[Network, Tree, Listing]:
    """Unless ``any_size``, only a network whose nodes each have few configurations with their contexts."""
    try:
        tree = Tree(network := Network(joint, groups, opaque=True))
        sizes = np.append(network.limits[1] - network.limits[0] + 1, 1)
        if sizes[tree.members].prod(axis=1).max() > 2**WIDEST_SCOPE or (network.are_switches() and not any_size):
            raise Entangled
        return network, tree, every_configuration(network, tree)
    except Entangled:
        if not any_size:
            raise
    tree = Tree(network := Network(joint, groups))
    return network, tree, Trellis(network, tree, LARGEST_BUDGET, spared=spared).listing()


def _trials(network: Network, tree: Tree, listing: Listing) -> tuple[np.ndarray, np.ndarray]:
    """A few rows of values for all the nodes, and for each arc a row that has its values.

    The members of an arc have different colours, so a value for each colour serves the arcs of many nodes at once.
    """
    colours, nodes = [-1] * (len(network.slots) + 1), tree.listed.nonzero()[0]
    for node, *context in tree.members[nodes[np.argsort(tree.depth[nodes], kind="stable")]].tolist():
        colours[node] = min({*range(len(context))} - {colours[other] for other in context})
    arcs, columns = (tree.members[listing.node_of] >= 0).nonzero()
    members, values = tree.members[listing.node_of[arcs], columns], listing.members[arcs, columns]
    needs = np.full((len(listing.node_of), max(colours) + 1), math.inf)  # Inf where any value will do
    needs[arcs, np.array(colours)[members]] = values - network.limits[0, members]
    labels, count = label_rows(needs.T, len(needs))
    needs = needs[representatives(labels, count)]
    trials, trial_of, used = np.full(needs.shape, math.inf), np.zeros(count, np.intp), 0
    for label in np.argsort(np.isinf(needs).sum(axis=1), kind="stable"):
        need, known = needs[label], trials[: used + 1]
        trial = trial_of[label] = ((known == need) | np.isinf(known) | np.isinf(need)).all(axis=1).argmax()
        trials[trial], used = np.minimum(trials[trial], need), max(used, trial + 1)
    trial_of = np.argsort(np.argsort(-np.bincount(trial_of[labels]), kind="stable"))[trial_of]  # the most used first
    table = np.zeros((used, len(network.slots)))
    table[:, members] = values  # any possible value, where no arc asks for one
    table[trial_of[labels[arcs]], members] = values
    return table, trial_of[labels]


def _program(joint: Joint, network: Network, terms: list[Definition], last_trial: np.ndarray) -> Program:
    """Stages for what the nodes do not affect, for the steps that they do, and then for the terms.

    Most counts need far fewer trials than the largest, so terms go in stages by the binary digits of their last trial.
    """
    size = joint.graph.space.slots.size
    steps = joint.inliner.steps_for([slots for term in terms for slots in term.read()], _marks(network.slots, size))
    moving = Dependencies(steps, size).descendants(network.slots)
    stages = np.split(2 + np.frexp(last_trial)[1], np.cumsum([term.rows for term in terms[:-1]], dtype=np.intp))
    instructions = [step.instruction(moving[step.slots].astype(np.intp)) for step in steps]
    instructions += [term.instruction(stage) for term, stage in zip(terms, stages, strict=True)]
    return Program(instructions, 3 + int(last_trial.max()).bit_length())


def _marks(slots: np.ndarray, size: int) -> np.ndarray:
    marks = np.zeros(size, bool)
    marks[slots] = True
    return marks


class LeaveOut:
    """Maps draws (draw, coordinate) to the log likelihoods of ``factors``: the ``observations`` that meet a node."""

    def __init__(
        self,
        joint: Joint,
        observations: np.ndarray,
        any_size: bool,
        few: list[ParameterBlock],
        counts: list[ParameterBlock],
    ) -> None:
        slots = joint.graph.space.slots
        spared = _marks(observations, slots.size)
        network, tree, listing = _listed(joint, [*few, *counts], spared, any_size)
        terms, found, count = list[Definition](), [], 0
        for (source, *_), last, kinds in zip(network.relations, tree.last, tree.row_kinds, strict=True):
            if isinstance(source, Factor):
                rows, (kinds, distinct) = tree.listed[last].nonzero()[0], number_distinct(kinds)
                terms.append(source.take(rows))
                twin = np.zeros(distinct, np.intp)
                twin[kinds[rows]], count = count + np.arange(len(rows)), count + len(rows)
                found.append((source.slots, twin[kinds], last[rows]))
        factors, twins, owners = map(np.concatenate, zip(*found, strict=True))
        self.factors, twins = factors[spared[factors]], twins[spared[factors]]
        is_observation = np.isin(np.arange(count), twins)
        order = np.lexsort([~is_observation, owners])
        self._columns, self._inputs, self._states = (
            np.argsort(order)[twins],
            joint.coordinates,
            listing.state_of[-1] + 1,
        )
        terms = [Definition(slots.new(term.rows), term.expr) for term in terms]  # dense, unlike the factors' own
        values, trial_of = _trials(network, tree, listing)
        needed = np.zeros(len(network.slots), np.intp)  # the last trial that each node's terms are needed in
        np.maximum.at(needed, listing.node_of, trial_of)
        program = _program(joint, network, terms, needed[owners])
        first, children = np.searchsorted(owners[order], listing.node_of), tree.child_count[listing.node_of]
        arcs = Rows(
            _Arc,
            state=listing.state_of,
            trial=trial_of,
            first_term=first,
            end_of_observations=first
            + np.bincount(owners[is_observation], minlength=len(tree.listed))[listing.node_of],
            end_of_terms=np.searchsorted(owners[order], listing.node_of, "right"),
            first_child=children.cumsum() - children,
            end_of_children=children.cumsum(),
        )
        plan = _Plan(
            stages=program.stages,
            program=program,
            trials=len(values),
            node_count=int(tree.listed.sum()),
            nodes=network.slots[tree.listed],
            values=values[:, tree.listed],
            term_count=count,
            terms=np.concatenate([term.slots for term in terms])[order],
            cells=np.empty((len(values), count)),
            roots=len(tree.roots),
            arc_count=len(arcs),
            arcs=arcs,
            following=listing.following,
        )
        self._plan, self._state = Packed(plan), State(slots)

    def __call__(self, draws: np.ndarray) -> np.ndarray:
        plan, results = self._plan.record, np.empty((len(draws), len(self.factors)))
        sums = [np.empty(size, _SUM) for size in (plan.arc_count, self._states, self._states, plan.term_count)]
        _score(
            self._state.address,
            self._plan.address,
            self._inputs,
            np.ascontiguousarray(draws),
            self._columns,
            results,
            *sums,
        )
        return results


@native_inline
def _add(total: np.record, faults: float, log: float) -> None:
    if faults < total.faults:
        total.faults, total.log, total.multiplier = faults, log, 1.0
    elif faults == total.faults and log > total.log:
        total.log, total.multiplier = log, 1 + total.multiplier * math.exp(total.log - log)
    elif faults == total.faults:
        total.multiplier += math.exp(log - total.log)


@native_inline
def _log(total: np.record) -> float:
    if total.multiplier != 1:
        total.log, total.multiplier = total.log + math.log(total.multiplier), 1.0
    return total.log


@native_inline
def _clear(sums: np.ndarray) -> None:
    for number in range(len(sums)):
        sums[number].faults = math.inf


@native_inline
def _tabulate(state: Pointer, plan: _Plan) -> None:
    run(state, plan.program, 0)
    digits = 0
    for trial in range(plan.trials):
        digits += trial >> digits
        values, cells = at(plan.values, trial * plan.node_count), at(plan.cells, trial * plan.term_count)
        for node in range(plan.node_count):
            state[plan.nodes[node]] = values[node]
        run(state, plan.program, 1)
        for stage in range(2 + digits, plan.stages):
            run(state, plan.program, stage)
        for term in range(plan.term_count):
            cells[term] = state[plan.terms[term]]


@native
def _score(
    state_address: int,
    address: int,
    inputs: np.ndarray,
    draws: np.ndarray,
    columns: np.ndarray,
    results: np.ndarray,
    weights: np.ndarray,  # of each arc, with all that follows it
    inside: np.ndarray,  # the sum of those for each state
    outside: np.ndarray,  # the posterior probability of each state
    ratios: np.ndarray,  # the sum without each term, over that with it
) -> None:
    state, plan = doubles(state_address), unpack(address, _Plan)
    for draw in range(len(draws)):
        for column in range(len(inputs)):
            state[inputs[column]] = draws[draw, column]
        _tabulate(state, plan)
        _clear(inside), _clear(outside), _clear(ratios)
        for number in range(plan.arc_count - 1, -1, -1):
            arc, faults, log = plan.arcs[number], 0.0, 0.0
            cells = at(plan.cells, arc.trial * plan.term_count)
            for term in range(arc.first_term, arc.end_of_terms):
                possible = abs(cells[term]) < math.inf
                faults, log = faults + (not possible), log + (cells[term] if possible else 0.0)
            for child in range(arc.first_child, arc.end_of_children):
                below = inside[plan.following[child]]
                faults, log = faults + below.faults, log + _log(below)
            weights[number].faults, weights[number].log = faults, log
            _add(inside[arc.state], faults, log)
        for root in range(plan.roots):
            _add(outside[root], 0.0, 0.0)
        for number in range(plan.arc_count):
            arc = plan.arcs[number]
            above, below, cells = outside[arc.state], inside[arc.state], at(plan.cells, arc.trial * plan.term_count)
            faults = above.faults + weights[number].faults - below.faults
            if faults > 1:
                continue  # leaving out one observation cannot make it possible
            log = _log(above) + weights[number].log - _log(below)
            for child in range(arc.first_child, arc.end_of_children):
                _add(outside[plan.following[child]], faults, log)
            for term in range(arc.first_term, arc.end_of_observations):
                if not abs(cells[term]) < math.inf:
                    _add(ratios[term], faults - 1, log)
                elif not faults:
                    _add(ratios[term], faults, log - cells[term])
        for column in range(len(columns)):
            results[draw, column] = -_log(ratios[columns[column]])
