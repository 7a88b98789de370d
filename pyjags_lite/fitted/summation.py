"""Sums discrete nodes out of each observation's likelihood, if they stand alone or form chains.

The result is p(y | the other parameters, the other observations): the sum over the nodes with y's term, over that sum
without it. Its reciprocal is the importance ratio for leaving y out.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

from pyjags_lite.fitted.replay import Replay, blocks, joined, positions
from pyjags_lite.graph.densities import Free
from pyjags_lite.graph.joint import Joint
from pyjags_lite.native.dependencies import Dependencies
from pyjags_lite.native.numba_cache import native

NONE, SEVERAL = -1, -2
_MOST_CELLS = 200  # values of a node, or pairs of values of two neighbours


@native
def _pass_on(starts: np.ndarray, targets: np.ndarray, label: np.ndarray, stack: np.ndarray, top: int) -> None:
    while top:
        top -= 1
        vertex = stack[top]
        for edge in range(starts[vertex], starts[vertex + 1]):
            other = targets[edge]
            if label[other] != label[vertex] and label[other] != SEVERAL:
                label[other] = label[vertex] if label[other] == NONE else SEVERAL
                stack[top] = other
                top += 1


def sole_seed(dependencies: Dependencies, seeds: np.ndarray, upwards: bool = False) -> np.ndarray:
    """For each vertex, the position of the one seed that reaches it, or else NONE or SEVERAL."""
    edges = dependencies.parents if upwards else dependencies.children
    label, stack = np.full(dependencies.size, NONE), np.empty(2 * dependencies.size, np.int32)  # two changes each
    label[seeds], stack[: len(seeds)] = np.arange(len(seeds)), seeds
    _pass_on(edges.indptr, edges.indices, label, stack, len(seeds))
    return label


@native
def _log_add(a: float, b: float) -> float:
    low, high = min(a, b), max(a, b)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))


@native
def _forward_backward(
    cells: np.ndarray,
    node_of: np.ndarray,
    sizes: np.ndarray,
    following: np.ndarray,
    own: np.ndarray,
    results: np.ndarray,
) -> None:
    """``cells`` are the log terms (draw, value, next node's value, term)."""
    count, values, onward = len(sizes), cells.shape[1], cells.shape[2]
    for draw in range(len(cells)):
        # Impossible terms are counted apart, since -Inf cannot be taken out of a sum again.
        total, faults = np.zeros((count, values, onward)), np.zeros((count, values, onward), np.int64)
        for a in range(values):
            for b in range(onward):
                for term in range(len(node_of)):
                    if cells[draw, a, b, term] > -math.inf:
                        total[node_of[term], a, b] += cells[draw, a, b, term]
                    else:
                        faults[node_of[term], a, b] += 1
        before, after = np.zeros((count, values)), np.full((count, onward), -math.inf)
        for node in range(count):
            later = following[node]
            if later < 0:
                after[node, 0] = 0
                continue
            for b in range(sizes[later]):
                before[later, b] = -math.inf
                for a in range(sizes[node]):
                    if not faults[node, a, b]:
                        before[later, b] = _log_add(before[later, b], before[node, a] + total[node, a, b])
        for node in range(count - 1, -1, -1):
            later = following[node]
            if later >= 0:
                for a in range(sizes[later]):
                    for b in range(onward):
                        if not faults[later, a, b]:
                            after[node, a] = _log_add(after[node, a], total[later, a, b] + after[later, b])
        for column in range(len(own)):
            first, with_it, without = node_of[own[column]], -math.inf, -math.inf
            for a in range(sizes[first]):
                for b in range(onward):
                    whole, cell = (
                        before[first, a] + total[first, a, b] + after[first, b],
                        cells[draw, a, b, own[column]],
                    )
                    if not faults[first, a, b]:
                        with_it, without = _log_add(with_it, whole), _log_add(without, whole - cell)
                    elif faults[first, a, b] == 1 and not cell > -math.inf:
                        without = _log_add(without, whole)
            results[draw, column] = with_it - without


@dataclass
class Chains:
    """Nodes in the order of their slots. Neighbours differ in ``odd``, so that all pairs are tried at once."""

    slots: np.ndarray
    limits: np.ndarray
    odd: np.ndarray
    following: np.ndarray
    terms: np.ndarray  # the slots of the terms that the nodes enter
    node_of: np.ndarray  # the first node of each term

    def log_likelihood(self, joint: Joint, points: np.ndarray, observations: np.ndarray) -> np.ndarray:
        replay, columns = Replay(joint, joint.coordinates, self.terms), positions(joint.coordinates, self.slots)
        own, sizes = positions(self.terms, observations), (self.limits[1] - self.limits[0] + 1).astype(np.int64)
        shape = sizes.max(), sizes.max() if self.odd.any() else 1
        results, swapped = np.empty((len(points), len(own))), self.odd[self.node_of]
        for part in blocks(len(points), len(self.terms) * math.prod(shape)):
            block = points[part].copy()
            cells = np.empty((len(block), *shape, len(self.terms)))
            for a, b in itertools.product(*map(range, shape)):
                block[:, columns] = np.minimum(self.limits[0] + np.where(self.odd, b, a), self.limits[1])
                cells[:, a, b] = replay(block)
            cells = np.where(swapped, cells.swapaxes(1, 2), cells) if swapped.any() else cells
            _forward_backward(np.ascontiguousarray(cells), self.node_of, sizes, self.following, own, results[part])
        return results


def find_chains(dependencies: Dependencies, groups: list[Free], terms: np.ndarray) -> Chains | None:
    """One variable's nodes, if they have few values and each meets at most its neighbours along one dimension."""
    bounds = [free.limits for free in groups if free.limits is not None]
    if len(bounds) < len(groups) or any(free.nodes.distribution.multivariate for free in groups):
        return None
    variable, elements = groups[0].nodes.variable, joined(free.elements for free in groups)
    order = np.argsort(elements)
    slots, limits = joined(free.slots for free in groups)[order], np.hstack(bounds)[:, order]
    subscripts = np.unravel_index(elements[order] - variable.first, variable.shape, order="F")
    for odd in [np.zeros(len(slots), bool), *[index % 2 == 1 for index in subscripts]]:
        if not ((limits[1] - limits[0]).max() + 1) ** (1 + odd.any()) <= _MOST_CELLS:
            return None
        sides = [side.nonzero()[0] for side in (~odd, odd)]
        found = [sole_seed(dependencies, slots[side])[terms] for side in sides]
        if any((labels == SEVERAL).any() for labels in found):
            continue
        low, high = np.sort([np.append(side, NONE)[labels] for side, labels in zip(sides, found, strict=True)], axis=0)
        first, last = low[low != NONE], high[low != NONE]
        following, preceding = np.full((2, len(slots)), NONE)
        following[first], preceding[last] = last, first
        if (following[first] == last).all() and (preceding[last] == first).all():
            entered = high != NONE
            return Chains(slots, limits, odd, following, terms[entered], np.where(low == NONE, high, low)[entered])
    return None
