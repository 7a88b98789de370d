"""Sums out discrete nodes that form more than chains, where few enough configurations are possible, and redraws them.

That covers a node over many others, as in community occupancy; long memory, as in Jolly-Seber models; and small
Bayesian networks. It also takes counts that the data suggest are small, up to a ceiling. A count found above its
ceiling is held where it is, so nothing is truncated, and an update of its own carries it across.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pyjags_lite.graph.densities import Factor, Free
from pyjags_lite.graph.joint import Joint
from pyjags_lite.library.workspace import Workspace
from pyjags_lite.native.definitions import Definition, RoutineCall, restrict
from pyjags_lite.native.dependencies import schedule
from pyjags_lite.native.program import Program
from pyjags_lite.native.runtime import Packed
from pyjags_lite.samplers.circuit import circuits
from pyjags_lite.samplers.circuit.ceilings import with_ceilings
from pyjags_lite.samplers.circuit.lists import spans
from pyjags_lite.samplers.circuit.networks import Entangled, Network
from pyjags_lite.samplers.circuit.trees import Tree
from pyjags_lite.samplers.circuit.trellis import Terms, Trellis
from pyjags_lite.samplers.summed import Summed, unreachable
from pyjags_lite.samplers.sums.summing import has_few_values
from pyjags_lite.samplers.update import Declined, Update
from pyjags_lite.symbolic import Expr, data, load, ops, substitute, take, take_all, walk
from pyjags_lite.symbolic.batches import label_leaves, label_rows, representatives, split_rows
from pyjags_lite.symbolic.terms import ONE, split_terms, unknown_nodes

# Both as multiples of the work of a Gibbs sweep of the same nodes.
_MOST_WORK = 3  # of a gradient
_MOST_LISTING = 200
_MOST_TRIES, _MOST_ROWS = 8, 16  # that are counted for a node in such a sweep
_LEAST_LISTING, _MOST_LISTED = 2e6, 2e8  # elements computed, however small or large the model


def propose(joint: Joint, discrete: Sequence[Free], summed: Summed) -> Summed | Declined:
    """A replacement for ``summed`` that sums out more of the groups."""
    if len(summed.free) == len(discrete):
        return Declined("none is left")
    plain = [step for step in joint.stored if isinstance(step, Definition)]
    routines = [step for step in joint.stored if isinstance(step, RoutineCall)]
    exprs = [(step.expr, step.rows) for step in [*plain, *joint.factors]]
    hidden = joint.dependencies.ancestors(unreachable(routines, exprs, joint.graph.space.slots.size).nonzero()[0])
    within_reach = [free for free in discrete if not hidden[free.slots].any()]
    few = [free for free in within_reach if has_few_values(free)]
    counts = with_ceilings(joint, [free for free in within_reach if free not in few])
    for ceilings in [counts, {}] if counts else [counts]:
        if {*few, *ceilings} > set(summed.free):
            try:
                return _Summer(joint, few, ceilings).summed
            except Entangled:
                continue
    return Declined("summing them would cost more than it gains")


def _kernel_work(expr: Expr) -> float:
    """Roughly the nanoseconds that a row takes."""
    return 1 + sum(max(node.op.cost, 1) for node in walk([expr])) / 12


def _sweep_work(network: Network) -> float:
    """That of a Gibbs sweep. A node in very many rows is pinned by them and gains little, so only some count."""
    rows, work = np.zeros((2, len(network.slots)))
    for relation in network.relations:
        uses = np.bincount(relation.nodes[relation.nodes >= 0], minlength=len(rows))
        rows, work = rows + uses, work + uses * _kernel_work(relation.source.expr)
    lower, upper = network.limits
    tries = np.where(network.is_derived, 2, np.minimum(upper - lower + 1, _MOST_TRIES))
    return float(tries @ (10 + work * _MOST_ROWS / np.maximum(rows, _MOST_ROWS)))


def _are_switches(network: Network) -> bool:
    """Whether several nodes all meet in one observation, as in variable selection, so that no sum factorises."""
    return len(network.slots) > 2 and any(
        np.unique(nodes[nodes[:, 0] >= 0, 0]).size == len(network.slots)
        for source, _, nodes, _ in network.relations
        if isinstance(source, Factor) and source.observed
    )


class _Summer:
    def __init__(self, joint: Joint, few: list[Free], ceilings: dict[Free, np.ndarray]) -> None:
        self._joint, self._space = joint, Workspace(joint.graph.space.slots)
        capped = [replace(free, limits=np.array([free.limits[0], top])) for free, top in ceilings.items()]  # type: ignore[index]
        self._held = np.full(self._space.slots.size, -1)  # for a count's slot, that of what its ceiling stands for
        gates = [self._gate(free, top) for free, top in ceilings.items()]
        self._network = network = Network(joint, [*few, *capped], gates)
        if _are_switches(network):
            raise Entangled
        self._tree = tree = Tree(network)
        sweep = _sweep_work(network)
        budget = min(_LEAST_LISTING + _MOST_LISTING * sweep, _MOST_LISTED)
        self._layers = Trellis(network, tree, self._held[network.slots] >= 0, budget).layers
        self._atoms: list[tuple[Expr, int]] = [(ONE, 1)]
        wiring = self._leaves()
        gate_of = self._wire(wiring)
        roots, uses = np.unique(gate_of[0][tree.place[tree.parent < 0]], return_counts=True)
        circuit = wiring.circuit(roots)
        work = circuits.work(circuit) + sum(2 * _kernel_work(atom) * rows for atom, rows in self._atoms)
        if work > _MOST_WORK * sweep:
            raise Entangled
        results = self._call(packed := Packed(circuit))
        reason = "they form a network in which few enough configurations are possible to sum over them all"
        if ceilings:
            reason += "; a count above its ceiling is held there"
        groups, draws = [*few, *ceilings], Packed(self._draws(packed, results[0], gate_of))
        self.summed = Summed(
            [*network.rest, (data(uses) * load(results[-len(roots) :]), len(roots))],
            groups,
            self._space.steps,
            [Update("summed out jointly, then redrawn", reason, groups, circuits.redraw, draws)],
            ceilings,
            network.stale.nonzero()[0],
        )

    def _gate(self, free: Free, top: np.ndarray) -> Factor:
        """Forbid the lower values to a count that is above its ceiling. A redraw changes nothing that this reads."""
        count = load(free.slots, free.facts)
        self._held[free.slots] = held = self._space.store(ops.maximum(count, data(top)), len(top))
        allowed = (load(held) <= data(top)) | ~(count < data(top))
        return Factor(held, ops.wall(allowed), subjects=free.slots, origin=free.nodes)

    def _atoms_of(self, terms: Terms) -> Iterator[tuple[Expr, np.ndarray, np.ndarray]]:
        """Write terms as weighted atoms, so that kernels compute only what is not linear, and each such thing once."""
        relation, known = self._network.relations[terms.relation], ~np.isnan(terms.foreseen)
        yield ONE, terms.foreseen[known], terms.arcs[known]
        if known.all():
            return
        terms = terms.take(~known)
        for chosen in split_rows(*label_rows(np.isnan(terms.values), len(terms.arcs))):
            _, arcs, rows, values, _ = terms.take(chosen)
            expr, *reads = take_all([relation.source.expr, *relation.reads], rows)
            given = {
                read: load(self._held[read.array], read.facts) if np.isnan(value[0]) else data(value)
                for read, value in zip(reads, values, strict=True)
            }
            expr = self._joint.inliner.expression(substitute([expr], given)[0])
            parts = split_terms(expr, unknown_nodes(expr))
            if np.isnan(values).any() or not all(weight.facts.finite for weight in parts.values()):
                parts = {expr: ONE}
            for atom, weight in parts.items():
                if len(used := weight.column(len(arcs)).nonzero()[0]):
                    yield take(atom, used), weight.column(len(arcs))[used], arcs[used]

    def _leaves(self) -> circuits.Wiring:
        """A circuit with a leaf for the factors of each arc."""
        by_relation: dict[int, list[Terms]] = {}
        count, first = 0, 1
        for layer in self._layers:
            for terms in layer.terms:
                by_relation.setdefault(terms.relation, []).append(terms._replace(arcs=count + terms.arcs))
            count += len(layer.node_of)
        entries = [(np.arange(count), np.zeros(count, np.intp), np.zeros(count))]  # so that no leaf is empty
        for number, found in by_relation.items():
            terms = Terms(number, *[np.concatenate(column, axis=-1) for column in list(zip(*found, strict=True))[1:]])
            for atom, weights, arcs in self._atoms_of(terms):
                if atom is ONE:
                    entries.append((arcs, np.zeros_like(arcs), weights))
                    continue
                labels, distinct = label_leaves([atom], len(arcs))
                self._atoms.append((take(atom, representatives(labels, distinct)), distinct))
                entries.append((arcs, first + labels, weights))
                first += distinct
        arcs, inputs, weights = map(np.concatenate, zip(*entries, strict=True))
        keys, labels = np.unique(arcs * first + inputs, return_inverse=True)
        return circuits.Wiring(keys % first, np.bincount(labels, weights), np.bincount(keys // first))

    def _wire(self, wiring: circuits.Wiring) -> list[np.ndarray]:
        """The gate of each state, layer by layer: the likelihood of its node's subtree."""
        gate_of, end = [np.zeros(0, np.intp)], len(wiring.leaf_of)
        for layer in self._layers[::-1]:
            sizes = 1 + self._tree.child_count[layer.node_of]
            own = spans(sizes)[1] == 0
            items = np.empty(len(own), np.intp)
            items[own], items[~own] = wiring.leaf_of[end - len(sizes) : end], gate_of[-1][layer.following]
            gate_of.append(wiring.sums(wiring.products(items, sizes), np.bincount(layer.state_of)))
            end -= len(sizes)
        return gate_of[:0:-1]

    def _call(self, packed: Packed) -> np.ndarray:
        """Add the steps that compute the circuit, and return the slots of its results."""
        space, first = self._space, self._space.slots.size
        for atom, rows in self._atoms:
            space.define(space.slots.new(rows), atom)
        inputs = space.slots.size - first
        results = space.slots.new(circuits.FIELDS * packed.record.count + packed.record.root_count)
        space.steps.append(
            RoutineCall(circuits.ROUTINE, np.array([first]), results[:1], inputs, len(results), packed.address)
        )
        return results

    def _draws(self, circuit: Packed, results: int, gate_of: list[np.ndarray]) -> circuits.Draws:
        network, tree, layers, slots = self._network, self._tree, self._layers, self._space.slots
        order = np.argsort(tree.depth, kind="stable")
        nodes = np.column_stack([network.slots, np.append(np.argsort(order), -1)[tree.parent], tree.place])[order]
        arcs = np.concatenate([np.bincount(layer.state_of) for layer in layers])
        states = np.column_stack([np.concatenate(gate_of), arcs.cumsum() - arcs, arcs])
        firsts = np.cumsum([layer.states for layer in layers])
        following = [np.arange(firsts[0]), *[first + at.following for first, at in zip(firsts, layers, strict=True)]]
        children = np.concatenate([tree.child_count[layer.node_of] for layer in layers])
        stale = schedule(restrict(self._joint.stored, network.stale), slots.size)
        return circuits.Draws(
            circuit=circuit,
            results=results,
            count=len(order),
            nodes=nodes.astype(np.int32),
            highest=np.where(network.is_derived, -np.inf, network.limits[1])[order],
            states=states.astype(np.int32),
            values=np.concatenate([layer.members[:, 0] for layer in layers]).astype(float),
            onward=(firsts[0] + children.cumsum() - children).astype(np.int32),
            following=np.concatenate(following).astype(np.int32),
            taken=slots.reserve(len(order), 0),
            refresh=Program([step.instruction() for step in stale]),
        )
