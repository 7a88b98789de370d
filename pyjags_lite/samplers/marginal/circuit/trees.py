"""The elimination tree of a network. Given its context, which lies above it, a node's subtree is independent."""

import numpy as np

from pyjags_lite.samplers.marginal.circuit.lists import label_lists, spans
from pyjags_lite.samplers.marginal.circuit.networks import Entangled, Network
from pyjags_lite.symbolic.batches import label_rows, representatives
from pyjags_lite.symbolic.expr import leaves

_WIDEST_CONTEXT = 40  # the table of members grows with it, and no wider one has few enough configurations


def _eliminate(later: np.ndarray, earlier: np.ndarray, count: int) -> tuple[list[list[int]], np.ndarray]:
    """From pairs of ranks that meet: each one's context, and rows of its parent or -1, its depth and its root."""
    contexts: list[set[int]] = [set() for _ in range(count)]
    for node, other in zip(later.tolist(), earlier.tolist(), strict=True):
        contexts[node].add(other)
    parents, depths, roots = [-1] * count, [0] * count, list(range(count))
    for node in range(count - 1, -1, -1):
        if context := contexts[node]:
            if len(context) > _WIDEST_CONTEXT:
                raise Entangled
            parents[node] = parent = max(context)
            contexts[parent] |= context - {parent}
    for node, parent in enumerate(parents):
        if parent >= 0:
            depths[node], roots[node] = depths[parent] + 1, roots[parent]
    return list(map(sorted, contexts)), np.array([parents, depths, roots])


class Tree:
    """Of the components that are alike in every way, only one is ``listed``, and the others follow it.

    Rows of a relation that have equal ``row_kinds`` play the same part in such components.
    """

    def __init__(self, network: Network) -> None:
        rank = network.order()
        count, by_rank = len(rank), np.argsort(rank)
        self.last: list[np.ndarray] = []  # the lowest node in each row of each relation
        pairs = []
        for relation in network.relations:
            ranks = np.where(relation.scope >= 0, rank[relation.scope], -1)
            last = ranks.max(axis=0)
            self.last.append(by_rank[last])
            pairs.append((last * count + ranks)[(ranks >= 0) & (ranks != last)])
        contexts, table = _eliminate(*np.divmod(np.concatenate(pairs), count), count)
        parents, self.depth, roots = table[:, rank]
        self.parent = np.append(by_rank, -1)[parents]
        sizes = np.array([len(context) for context in contexts])
        nodes, places = spans(sizes)
        # Each node comes first, then its context; -1 fills the rest, and at least the last column.
        self.members = np.full((count, sizes.max() + 2), -1)
        self.members[:, 0] = np.arange(count)
        self.members[by_rank[nodes], 1 + places] = by_rank[[other for context in contexts for other in context]]
        self.children = np.lexsort([rank, self.parent])  # the roots, then those of each node
        families = np.bincount(self.parent + 1, minlength=count + 1)
        self.child_count, self.first_child = families[1:], families.cumsum()[:-1]
        self.place = np.empty(count, np.intp)  # among its parent's children; for a root, among the listed ones
        self.place[self.children] = spans(families)[1]
        tops = self.children[: families[0]]
        component = self.place[by_rank[roots]]
        kinds, distinct, rows = self._kinds(network, component, rank)
        examples = representatives(kinds, distinct)
        self.row_kinds = [own * distinct + kinds[component[last]] for own, last in zip(rows, self.last, strict=True)]
        self.listed = np.isin(component, examples)
        self.roots = np.sort(tops[examples])
        self.place[tops] = np.searchsorted(self.roots, tops[examples][kinds])

    def _kinds(
        self, network: Network, component: np.ndarray, rank: np.ndarray
    ) -> tuple[np.ndarray, int, list[np.ndarray]]:
        """Label the components by their nodes and relations, with the nodes numbered within each; and those rows."""
        local = np.empty(len(rank), np.intp)
        local[np.lexsort([rank, component])] = spans(np.bincount(component))[1]
        labels, count = label_rows([local, *network.limits], len(rank))
        items, owners = [labels], [component]
        for relation, last in zip(network.relations, self.last, strict=True):
            columns = [leaf.array for leaf in leaves([relation.source.expr]) if leaf not in relation.reads]
            columns += [*np.where(relation.scope >= 0, local[relation.scope], -1)]
            columns += [np.nan_to_num(network.image[read.array]) for read in relation.reads]
            labels, distinct = label_rows(columns, len(last))
            items.append(count + labels)
            owners.append(component[last])
            count += distinct
        item, owner = np.concatenate(items), np.concatenate(owners)
        return *label_lists(np.sort(owner * count + item) % count, np.bincount(owner)), items[1:]

    def columns(self, nodes: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Where among the ``members`` of each node another one is."""
        return (self.members[nodes] == others[..., None]).argmax(axis=-1)
