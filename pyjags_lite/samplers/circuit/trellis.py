"""Lists the possible configurations of a network, one depth of its tree at a time (Dechter and Mateescu 2007).

A state is a node with values for its context, and an arc is a state with a value for the node itself. An arc leads to
a state of each child. Arcs that are impossible whatever the other unknowns may be are dropped, with all that follows.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.densities import Factor
from pyjags_lite.samplers.circuit.foresight import foresee
from pyjags_lite.samplers.circuit.lists import spans
from pyjags_lite.samplers.circuit.networks import Entangled, Network
from pyjags_lite.samplers.circuit.trees import Tree
from pyjags_lite.symbolic import INF, walk
from pyjags_lite.symbolic.batches import label_rows, number_distinct, representatives, split_rows

_MOST_STATES = 800  # of one node
_OVERHEAD = 400  # of a call to NumPy, in elements


class Terms(NamedTuple):
    """Rows of a factor, each on an arc."""

    relation: int
    arcs: np.ndarray
    rows: np.ndarray
    values: np.ndarray  # (read, term)
    foreseen: np.ndarray  # the log density, or NaN if other unknowns matter

    def take(self, chosen: np.ndarray) -> Terms:
        return Terms(self.relation, *[column[..., chosen] for column in self[1:]])  # type: ignore[index]


@dataclass
class Layer:
    states: int
    state_of: np.ndarray  # each arc, in rising order
    node_of: np.ndarray
    members: np.ndarray  # (arc, member): their values
    terms: list[Terms] = field(default_factory=list)
    following: np.ndarray = field(init=False)  # the states in the next layer of each arc's children

    def keep(self, kept: np.ndarray) -> None:
        self.state_of, self.node_of, self.members = self.state_of[kept], self.node_of[kept], self.members[kept]
        renumbered = kept.cumsum() - 1
        self.terms = [t.take(kept[t.arcs] & (t.foreseen != 0)) for t in self.terms]
        self.terms = [t._replace(arcs=renumbered[t.arcs]) for t in self.terms]


class Trellis:
    """``held`` marks the nodes whose highest value stands for an unknown one. ``budget`` is in elements computed."""

    def __init__(self, network: Network, tree: Tree, held: np.ndarray, budget: float) -> None:
        self._network, self._tree, self._image, self._held, self._budget = network, tree, network.image, held, budget
        self._walks = [walk([relation.source.expr]) for relation in network.relations]
        self._columns = [tree.columns(last, r.nodes) for last, r in zip(tree.last, network.relations, strict=True)]
        due: list[list[tuple[int, np.ndarray]]] = [[] for _ in range(tree.depth.max() + 1)]
        for number, last in enumerate(tree.last):  # definitions come before the factors that read them
            listed = tree.listed[last].nonzero()[0]
            for rows in split_rows(*number_distinct(depths := tree.depth[last[listed]])):
                due[depths[rows[0]]].append((number, listed[rows]))
        self._spend(_OVERHEAD * sum(100 + sum(len(self._walks[number]) for number, _ in found) for found in due))
        self._inherited = tree.columns(tree.parent[:, None], tree.members)
        nodes = tree.roots
        contexts = np.zeros((len(nodes), tree.members.shape[1]), np.int32)
        self.layers: list[Layer] = []
        for relations in due:
            self.layers.append(layer := self._layer(nodes, contexts, relations))
            nodes, contexts = self._onward(layer)
        self._drop_dead_ends()

    def _spend(self, elements: float) -> None:
        self._budget -= elements
        if self._budget < 0:
            raise Entangled

    def _layer(self, nodes: np.ndarray, contexts: np.ndarray, relations: list[tuple[int, np.ndarray]]) -> Layer:
        lower, upper = self._network.limits[:, nodes]
        self._spend((upper - lower + 1).sum() * (20 + contexts.shape[1]))
        states, steps = spans((upper - lower + 1).astype(np.intp))
        layer = Layer(len(nodes), states, nodes[states], contexts[states])
        layer.members[:, 0] = lower[states] + steps
        possible = np.ones(len(states), bool)
        for number, rows in relations:
            terms = self._terms(layer, number, rows)
            if isinstance(self._network.relations[number].source, Factor):
                possible[terms.arcs[terms.foreseen == -INF]] = False
                layer.terms.append(terms)
            elif ((terms.foreseen == np.floor(terms.foreseen)) & (abs(terms.foreseen) < 2**31)).all():
                layer.members[terms.arcs, 0] = terms.foreseen
            else:
                raise Entangled
        layer.keep(possible)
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
                ceilings = np.where(self._held[own] & (own >= 0), self._network.limits[1, own], INF)
                value[value == ceilings[which]] = np.nan
            given[read] = value
        foreseen = foresee(self._walks[number], rows, given, self._image) if len(rows) else np.zeros(0)
        return Terms(number, arcs, rows, values, foreseen)

    def _onward(self, layer: Layer) -> tuple[np.ndarray, np.ndarray]:
        """Link a layer's arcs to the states of the next, and return the node and context of those."""
        tree = self._tree
        self._spend(tree.child_count[layer.node_of].sum() * 3 * tree.members.shape[1])
        arcs, places = spans(tree.child_count[layer.node_of])
        nodes = tree.children[tree.first_child[layer.node_of][arcs] + places]
        contexts = layer.members[arcs[:, None], self._inherited[nodes]]
        contexts[:, 0] = 0
        if not len(nodes):
            layer.following = nodes
            return nodes, contexts
        labels, count = label_rows([nodes, *contexts.T[contexts.any(axis=0)]], len(nodes))
        chosen = representatives(labels, count)
        if np.bincount(nodes[chosen]).max() > _MOST_STATES:
            raise Entangled
        order = np.argsort(nodes[chosen], kind="stable")
        layer.following = np.argsort(order)[labels]
        return nodes[chosen[order]], contexts[chosen[order]]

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
            raise Entangled
