"""Chains of discrete states: the forward algorithm, its derivative, and a joint draw of all the states.

A link is a node of a chain together with all that follows it; chains with the same tail share their links, which
come after the link that follows them. For each value of its node, a link's belief is the likelihood of that tail.
Nothing here prevents underflow: ``guarded_filtering`` notices it.
"""

from __future__ import annotations

from typing import NamedTuple

from pyjags_lite.native.numba_cache import native, native_inline
from pyjags_lite.native.runtime import Pointer, Word, at, doubles, slots, uniform, unpack


class Links(NamedTuple):
    """Tables of slots are padded to ``values`` with the slot that holds zero, or its log."""

    origin: Word  # the first slot of the routine's input
    values: Word
    first: Word  # the links before this one end their chains, and their belief is their own table
    count: Word
    own: Word  # (link, value): the likelihood of the node's own factors
    moves: Word  # (link, value, next value): that of the factors shared with the next node
    belief: Word  # (link, value)
    following: Word  # the next link
    work: Word  # the first of ``values`` slots


class Draws(NamedTuple):
    links: Word
    count: Word  # of nodes, chain after chain
    nodes: Word
    link_of: Word
    lowest: Word  # value of each node


@native_inline
def _sum_chains(state: Pointer, links: Links, k: int) -> None:
    own, belief = slots(links.own), slots(links.belief)
    for link in range(links.first, links.count):
        after, result = at(belief, k * slots(links.following)[link]), at(state, belief[link * k])
        for value in range(k):
            moves, onward = at(slots(links.moves), (link * k + value) * k), 0.0
            for later in range(k):
                onward += state[moves[later]] * state[after[later]]
            result[value] = onward * state[own[link * k + value]]


@native
def sum_chains(state: Pointer, links: Links) -> None:
    """Fills in the beliefs."""
    if links.values == 2:  # with the number of values a constant, the loops over them unroll
        _sum_chains(state, links, 2)
    elif links.values == 3:
        _sum_chains(state, links, 3)
    else:
        _sum_chains(state, links, links.values)


@native_inline
def _sum_chains_back(state: Pointer, adjoint: Pointer, links: Links, k: int) -> None:
    own, belief = slots(links.own), slots(links.belief)
    for link in range(links.count - 1, links.first - 1, -1):
        after, weights = at(belief, k * slots(links.following)[link]), at(adjoint, belief[link * k])
        for value in range(k):
            weight, weights[value] = weights[value], 0
            passed = weight * state[own[link * k + value]]
            if passed == 0:  # an impossible value has no say, and most tables are sparse
                continue
            moves, onward = at(slots(links.moves), (link * k + value) * k), 0.0
            for later in range(k):
                move, tail = state[moves[later]], state[after[later]]
                if move != 0:
                    onward += move * tail
                    adjoint[moves[later]] += passed * tail
                    adjoint[after[later]] += passed * move
            adjoint[own[link * k + value]] += weight * onward


@native
def sum_chains_back(state: Pointer, adjoint: Pointer, links: Links) -> None:
    if links.values == 2:
        _sum_chains_back(state, adjoint, links, 2)
    elif links.values == 3:
        _sum_chains_back(state, adjoint, links, 3)
    else:
        _sum_chains_back(state, adjoint, links, links.values)


@native_inline
def _redraw(state: Pointer, draws: Draws, links: Links, k: int) -> None:
    sums, previous, chosen = at(state, links.work), -1, 0
    for node in range(draws.count):
        link, total, largest = slots(draws.link_of)[node], 0.0, 0.0
        for value in range(k):
            weight = state[slots(links.belief)[link * k + value]]
            if previous >= links.first:
                weight *= state[slots(links.moves)[(previous * k + chosen) * k + value]]
            sums[value] = total = total + weight
            largest = weight if weight > largest else largest
        threshold, chosen, previous = total * (0.5 if largest == total else uniform(state)), 0, link
        for value in range(k - 1):
            chosen += sums[value] <= threshold
        if not total > 0:
            chosen = int(state[slots(draws.nodes)[node]] - doubles(draws.lowest)[node])
        state[slots(draws.nodes)[node]] = doubles(draws.lowest)[node] + chosen


@native
def redraw(state: Pointer, address: int) -> None:
    """Draw each chain from its first node on, given up-to-date beliefs."""
    draws = unpack(address, Draws)
    links = unpack(draws.links, Links)
    if links.values == 2:
        _redraw(state, draws, links, 2)
    elif links.values == 3:
        _redraw(state, draws, links, 3)
    else:
        _redraw(state, draws, links, links.values)
