"""Sums out discrete nodes that form more than chains, where few enough configurations are possible, and redraws them.

That covers a node over many others, as in community occupancy; long memory, as in Jolly-Seber models; and small
Bayesian networks. It also takes counts that the data suggest are small, up to a truncation bound. A count found above
its bound is held where it is, so the posterior is not truncated, and an update of its own carries it across.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from pyjags_lite.graph.density.densities import Factor, ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.library.workspace import Workspace
from pyjags_lite.native.definitions import Definition, RoutineCall, restrict
from pyjags_lite.native.dependencies import schedule
from pyjags_lite.native.program import Program
from pyjags_lite.native.records import Packed, Rows, Table
from pyjags_lite.samplers.marginal.circuit import circuits
from pyjags_lite.samplers.marginal.circuit.lists import spans
from pyjags_lite.samplers.marginal.circuit.networks import Entangled, Network
from pyjags_lite.samplers.marginal.circuit.trees import Tree
from pyjags_lite.samplers.marginal.circuit.trellis import LARGEST_BUDGET, Listing, Terms, Trellis
from pyjags_lite.samplers.marginal.truncation import truncated
from pyjags_lite.samplers.summed import Summed, unreachable
from pyjags_lite.samplers.update import Update
from pyjags_lite.symbolic import Expr, data, load, ops, substitute, take, take_all, walk
from pyjags_lite.symbolic.batches import label_leaves, label_rows, representatives, split_rows
from pyjags_lite.symbolic.terms import ONE, split_terms, unknown_nodes

_MOST_WORK = 3  # of a gradient, in Gibbs sweeps of the same nodes; past that, better mixing does not repay it


def out_of_reach(joint: Joint) -> np.ndarray:
    """Marks what enters a routine or is a candidate of a random subscript, so that no value can be written in."""
    plain = [step for step in joint.stored if isinstance(step, Definition)]
    routines = [step for step in joint.stored if isinstance(step, RoutineCall)]
    exprs = [(step.expr, step.rows) for step in [*plain, *joint.factors]]
    return joint.dependencies.ancestors(unreachable(routines, exprs, joint.graph.space.slots.size).nonzero()[0])


def sum_network(
    joint: Joint, few: Sequence[ParameterBlock], bounds: dict[ParameterBlock, np.ndarray], at_any_cost: bool = False
) -> Summed:
    """Sum out all these groups, or raise ``Entangled``."""
    return _Summer(joint, few, bounds, at_any_cost).summed


def _kernel_work(expr: Expr) -> float:
    """Roughly the nanoseconds that a row takes."""
    return 1 + sum(max(node.op.cost, 1) for node in walk([expr])) / 12


def _sweep_work(network: Network) -> float:
    """That of a Gibbs sweep. A node in very many rows is pinned by them and gains little, so only 16 count."""
    rows, work = np.zeros((2, len(network.slots)))
    for relation in network.relations:
        uses = np.bincount(relation.nodes[relation.nodes >= 0], minlength=len(rows))
        rows, work = rows + uses, work + uses * _kernel_work(relation.source.expr)
    lower, upper = network.limits
    tries = np.where(network.is_derived, 2, np.minimum(upper - lower + 1, 8))  # a slice update tries no more
    return float(tries @ (10 + work * 16 / np.maximum(rows, 16)))


class _Summer:
    def __init__(
        self, joint: Joint, few: Sequence[ParameterBlock], bounds: dict[ParameterBlock, np.ndarray], at_any_cost: bool
    ) -> None:
        self._joint, self._space = joint, Workspace(joint.graph.space.slots)
        self._held = np.full(self._space.slots.size, -1)  # for a count's slot, that of what its bound stands for
        gates = [self._gate(free, top) for free, top in bounds.items()]
        self._network = network = Network(joint, [*few, *truncated(bounds)], gates)
        if network.are_switches() and not at_any_cost:
            raise Entangled("the nodes all meet in one observation, so their sum does not factorise")
        self._tree = tree = Tree(network)
        sweep = _sweep_work(network)
        budget = min(2e6 + 200 * sweep, LARGEST_BUDGET / 10)  # listing may cost as much as a short warm-up
        trellis = Trellis(network, tree, LARGEST_BUDGET if at_any_cost else budget, held=self._held[network.slots] >= 0)
        self._layers = trellis.layers
        self._atoms: list[tuple[Expr, int]] = [(ONE, 1)]
        wiring = self._leaves()
        gate_of = self._wire(wiring)
        roots, uses = np.unique(gate_of[0][tree.place[tree.parent < 0]], return_counts=True)
        circuit = wiring.circuit(roots)
        work = circuits.work(circuit) + sum(2 * _kernel_work(atom) * rows for atom, rows in self._atoms)
        if work > _MOST_WORK * sweep and not at_any_cost:
            raise Entangled("summing it out would cost more than the better mixing gains")
        results = self._call(packed := Packed(circuit))
        reason = "they form a network in which few enough configurations are possible to sum over them all"
        if bounds:
            reason += "; a count above its truncation bound is held there"
        groups, draws = [*few, *bounds], Packed(self._draws(packed, results, gate_of, trellis.listing()))
        self.summed = Summed(
            [*network.rest, (data(uses) * load(results[-len(roots) :]), len(roots))],
            groups,
            self._space.steps,
            [Update("summed out jointly, then redrawn", reason, groups, circuits.redraw, draws)],
            bounds,
            network.stale.nonzero()[0],
        )

    def _gate(self, free: ParameterBlock, top: np.ndarray) -> Factor:
        """Forbid the lower values to a count that is above its bound. A redraw changes nothing that this reads."""
        count = load(free.slots, free.facts)
        self._held[free.slots] = held = self._space.store(ops.maximum(count, data(top)), len(top))
        allowed = (load(held) <= data(top)) | ~(count < data(top))
        return Factor(held, ops.wall(allowed), subjects=free.slots, origin=free.nodes)

    def _atoms_of(self, terms: Terms) -> Iterator[tuple[Expr, np.ndarray, np.ndarray]]:
        """Write terms as weighted atoms, so that kernels compute only what is not linear, and each such thing once."""
        relation, known = self._network.relations[terms.relation], ~np.isnan(terms.known_logs)
        yield ONE, terms.known_logs[known], terms.arcs[known]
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
        results = space.slots.new(circuits.result_count(packed.record))
        space.steps.append(
            RoutineCall(circuits.ROUTINE, np.array([first]), results[:1], inputs, len(results), packed.address)
        )
        return results

    def _draws(
        self, circuit: Packed[circuits.Circuit], results: np.ndarray, gate_of: list[np.ndarray], listing: Listing
    ) -> circuits.Draws:
        network, tree, slots = self._network, self._tree, self._space.slots
        order = np.argsort(tree.depth, kind="stable")
        parents = np.append(np.argsort(order), -1)[tree.parent]
        arcs, children = np.bincount(listing.state_of), tree.child_count[listing.node_of]
        stale = schedule(restrict(self._joint.stored, network.stale), slots.size)
        return circuits.Draws(
            circuit=circuit,
            results=Table(int(results[0]), len(results)),
            node_count=len(order),
            nodes=Rows(circuits.Node, slot=network.slots[order], parent=parents[order], place=tree.place[order]),
            highest=np.where(network.is_derived, -np.inf, network.limits[1])[order],
            states=Rows(circuits.State, gate=np.concatenate(gate_of), first_arc=arcs.cumsum() - arcs, arcs=arcs),
            values=listing.members[:, 0],
            onward=len(tree.roots) + children.cumsum() - children,
            following=np.append(np.arange(len(tree.roots)), listing.following),
            taken=Table.new(slots, len(order)),
            refresh=Program([step.instruction() for step in stale]),
        )
