"""Lists the possible configurations of a network, one depth of its tree at a time (Dechter and Mateescu 2007).

A state is a node with values for its context, and an arc is a state with a value for the node itself. An arc leads to
a state of each child. Arcs that are impossible whatever the other unknowns may be are dropped, with all that follows.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.densities import Factor
from pyjags_lite.samplers.marginal.circuit.lists import spans
from pyjags_lite.samplers.marginal.circuit.networks import Entangled, Network
from pyjags_lite.samplers.marginal.circuit.partial_evaluation import partly_evaluate
from pyjags_lite.samplers.marginal.circuit.trees import Tree
from pyjags_lite.symbolic import INF, walk
from pyjags_lite.symbolic.batches import label_rows, number_distinct, representatives, split_rows

LARGEST_BUDGET = 2e9  # elements computed, which keeps a listing within a gigabyte or two
_OVERHEAD = 400  # of a call to NumPy, in elements


class Listing(NamedTuple):
    """The arcs of all states, each state after those that lead to it."""

    state_of: np.ndarray  # rising
    node_of: np.ndarray
    members: np.ndarray  # (arc, member): their values
    following: np.ndarray  # the states of each arc's children


def every_configuration(network: Network, tree: Tree) -> Listing:
    """Drops nothing, and so can list all depths at once, which a chain of thousands of nodes needs."""
    lower, upper = np.append(network.limits, [[0], [0]], axis=1)[:, tree.members].astype(np.intp)
    sizes = upper - lower + 1
    strides = sizes.cumprod(axis=1) // sizes  # an arc's number has a digit for each member, the node's the last
    nodes = tree.listed.nonzero()[0][np.argsort(tree.depth[tree.listed], kind="stable")]
    states = sizes[nodes, 1:].prod(axis=1)
    first_state = np.zeros(len(sizes), np.intp)
    first_state[nodes] = states.cumsum() - states
    which, numbers = spans(states * sizes[nodes, 0])
    node_of = nodes[which]
    digits = numbers[:, None] // strides[node_of] % sizes[node_of]
    arcs, places = spans(tree.child_count[node_of])
    children = tree.children[tree.first_child[node_of][arcs] + places]
    contexts = digits[arcs[:, None], tree.columns(tree.parent[:, None], tree.members)[children]]
    following = first_state[children] + (contexts * strides[children])[:, 1:].sum(axis=1) // sizes[children, 0]
    return Listing(first_state[node_of] + numbers // sizes[node_of, 0], node_of, lower[node_of] + digits, following)


class Terms(NamedTuple):
    """Rows of a factor, each on an arc."""

    relation: int
    arcs: np.ndarray
    rows: np.ndarray
    values: np.ndarray  # (read, term)
    known_logs: np.ndarray  # the log density, or NaN if other unknowns matter

    def take(self, chosen: np.ndarray) -> Terms:
        return Terms(self.relation, *[column[..., chosen] for column in self[1:]])  # type: ignore[index]


@dataclass
class Layer:
    states: int
    state_of: np.ndarray  # each arc, in rising order
    node_of: np.ndarray
    members: np.ndarray  # (arc, member): their values
    faults: np.ndarray  # the fewest spared terms that any way to each arc makes impossible
    terms: list[Terms] = field(default_factory=list)
    following: np.ndarray = field(init=False)  # the states in the next layer of each arc's children

    def keep(self, kept: np.ndarray) -> None:
        self.state_of, self.node_of, self.members = self.state_of[kept], self.node_of[kept], self.members[kept]
        self.faults, renumbered = self.faults[kept], kept.cumsum() - 1
        self.terms = [t.take(kept[t.arcs] & (t.known_logs != 0)) for t in self.terms]
        self.terms = [t._replace(arcs=renumbered[t.arcs]) for t in self.terms]


class Trellis:
    """``held`` marks the nodes whose highest value stands for an unknown one. ``budget`` is in elements computed.

    A configuration that only one of the ``spared`` factors rules out is kept, so that each can be left out of the sum.
    """

    def __init__(
        self,
        network: Network,
        tree: Tree,
        budget: float,
        held: np.ndarray | None = None,
        spared: np.ndarray | None = None,
    ) -> None:
        self._network, self._tree, self._image, self._budget = network, tree, network.image, budget
        self._spared = spared
        self._held = np.zeros(len(network.slots), bool) if held is None else held
        self._walks = [walk([relation.source.expr]) for relation in network.relations]
        self._columns = [tree.columns(last, r.nodes) for last, r in zip(tree.last, network.relations, strict=True)]
        due: list[list[tuple[int, np.ndarray]]] = [[] for _ in range(tree.depth.max() + 1)]
        for number, last in enumerate(tree.last):  # definitions come before the factors that read them
            listed = tree.listed[last].nonzero()[0]
            for rows in split_rows(*number_distinct(depths := tree.depth[last[listed]])):
                due[depths[rows[0]]].append((number, listed[rows]))
        self._spend(_OVERHEAD * sum(100 + sum(len(self._walks[number]) for number, _ in found) for found in due))
        self._inherited = tree.columns(tree.parent[:, None], tree.members)
        nodes, faults = tree.roots, np.zeros(len(tree.roots), np.intp)
        contexts = np.zeros((len(nodes), tree.members.shape[1]), np.int32)
        self.layers: list[Layer] = []
        for relations in due:
            self.layers.append(layer := self._layer(nodes, contexts, faults, relations))
            nodes, contexts, faults = self._onward(layer)
        self._drop_dead_ends()

    def listing(self) -> Listing:
        ends = np.cumsum([layer.states for layer in self.layers])
        parts = [
            (end - layer.states + layer.state_of, layer.node_of, layer.members, end + layer.following)
            for end, layer in zip(ends, self.layers, strict=True)
        ]
        return Listing(*map(np.concatenate, zip(*parts, strict=True)))

    def _spend(self, elements: float) -> None:
        self._budget -= elements
        if self._budget < 0:
            raise Entangled

    def _layer(
        self, nodes: np.ndarray, contexts: np.ndarray, faults: np.ndarray, relations: list[tuple[int, np.ndarray]]
    ) -> Layer:
        lower, upper = self._network.limits[:, nodes]
        self._spend((upper - lower + 1).sum() * (20 + contexts.shape[1]))
        states, steps = spans((upper - lower + 1).astype(np.intp))
        layer = Layer(len(nodes), states, nodes[states], contexts[states], faults[states])
        layer.members[:, 0] = lower[states] + steps
        for number, rows in relations:
            terms = self._terms(layer, number, rows)
            if isinstance(source := self._network.relations[number].source, Factor):
                broken = terms.known_logs == -INF
                spared = self._spared is not None and self._spared[source.slots[terms.rows[broken]]]
                np.add.at(layer.faults, terms.arcs[broken], np.where(spared, 1, 2))
                layer.terms.append(terms)
            elif ((terms.known_logs == np.floor(terms.known_logs)) & (abs(terms.known_logs) < 2**31)).all():
                layer.members[terms.arcs, 0] = terms.known_logs
            else:
                raise Entangled("it enters a recursion or a long sum whose values are not whole numbers")
        layer.keep(layer.faults < 2)
        return layer

    def _terms(self, layer: Layer, number: int, rows: np.ndarray) -> Terms:
        relation, last = self._network.relations[number], self._tree.last[number][rows]
        first = np.searchsorted(layer.node_of, last)
        sizes = np.searchsorted(layer.node_of, last, "right") - first
        self._spend(sizes.sum() * (20 + len(self._walks[number])))
        which, steps = spans(sizes)
        arcs, nodes = first[which] + steps, relation.nodes[:, rows]
        values = layer.members[arcs, self._columns[number][:, rows][:, which]].astype(float)
        rows, given = rows[which], {}
        for read, own, value in zip(relation.reads, nodes, values, strict=True):
            if (own < 0).any():
                np.copyto(value, self._image[read.array[rows]], where=own[which] < 0)
            if self._held[own].any():
                bounds = np.where(self._held[own] & (own >= 0), self._network.limits[1, own], INF)
                value[value == bounds[which]] = np.nan
            given[read] = value
        known_logs = partly_evaluate(self._walks[number], rows, given, self._image) if len(rows) else np.zeros(0)
        return Terms(number, arcs, rows, values, known_logs)

    def _onward(self, layer: Layer) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Link a layer's arcs to the states of the next, and return the node, context and faults of those."""
        tree = self._tree
        self._spend(tree.child_count[layer.node_of].sum() * 3 * tree.members.shape[1])
        arcs, places = spans(tree.child_count[layer.node_of])
        nodes = tree.children[tree.first_child[layer.node_of][arcs] + places]
        contexts = layer.members[arcs[:, None], self._inherited[nodes]]
        contexts[:, 0] = 0
        if not len(nodes):
            layer.following = nodes
            return nodes, contexts, nodes
        labels, count = label_rows([nodes, *contexts.T[contexts.any(axis=0)]], len(nodes))
        chosen = representatives(labels, count)
        order = np.argsort(nodes[chosen], kind="stable")
        layer.following = np.argsort(order)[labels]
        faults = np.ones(count, np.intp)
        faults[layer.following[layer.faults[arcs] == 0]] = 0
        return nodes[chosen[order]], contexts[chosen[order]], faults

    def _drop_dead_ends(self) -> None:
        """Leave only the states that have arcs, and the arcs whose children all have such states."""
        alive = np.zeros(0, bool)
        for layer in self.layers[::-1]:
            arcs = spans(self._tree.child_count[layer.node_of])[0]
            kept = np.ones(len(layer.node_of), bool)
            kept[arcs[~alive[layer.following]]] = False
            layer.following = (alive.cumsum() - 1)[layer.following[kept[arcs]]]
            if not kept.all():
                layer.keep(kept)
            alive = np.bincount(layer.state_of, minlength=layer.states) > 0
            layer.states, layer.state_of = int(alive.sum()), (alive.cumsum() - 1)[layer.state_of]
        if not alive.all():
            raise Entangled("none of its configurations is possible")
