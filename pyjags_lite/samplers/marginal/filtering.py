"""Chains of discrete states: the forward algorithm, its derivative, and a joint draw of all the states.

A link is a node of a chain together with all that follows it; chains with the same tail share their links, which
come after the link that follows them. For each value of its node, a link's belief is the likelihood of that tail.
Nothing here prevents underflow: ``guarded_filtering`` notices it.
"""

from typing import NamedTuple

from pyjags_lite.native.numba_cache import native, native_inline
from pyjags_lite.native.records import Doubles, SlotList, Table, unpack_in
from pyjags_lite.native.runtime import Pointer, at, uniform


class Links(NamedTuple):
    """Tables of slots are padded to ``values`` with the slot that holds zero, or its log."""

    values: int
    first: int  # the links before this one end their chains, and their belief is their own table
    end: int
    own: SlotList  # (link, value): the likelihood of the node's own factors
    moves: SlotList  # (link, value, next value): that of the factors shared with the next node
    belief: SlotList  # (link, value)
    following: SlotList  # the next link
    work: Table  # an entry for each value


class Draws(NamedTuple):
    links: Links
    node_count: int
    nodes: SlotList  # chain after chain
    link_of: SlotList
    lowest: Doubles  # value of each node


@native_inline
def _sum_chains(state: Pointer, links: Links, k: int) -> None:
    own, belief = links.own, links.belief
    for link in range(links.first, links.end):
        after, result = at(belief, k * links.following[link]), at(state, belief[link * k])
        for value in range(k):
            moves, onward = at(links.moves, (link * k + value) * k), 0.0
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
    own, belief = links.own, links.belief
    for link in range(links.end - 1, links.first - 1, -1):
        after, weights = at(belief, k * links.following[link]), at(adjoint, belief[link * k])
        for value in range(k):
            weight, weights[value] = weights[value], 0
            passed = weight * state[own[link * k + value]]
            if passed == 0:  # an impossible value has no say, and most tables are sparse
                continue
            moves, onward = at(links.moves, (link * k + value) * k), 0.0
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
    sums, previous, chosen = links.work, -1, 0
    for node in range(draws.node_count):
        link, total, largest = draws.link_of[node], 0.0, 0.0
        for value in range(k):
            weight = state[links.belief[link * k + value]]
            if previous >= links.first:
                weight *= state[links.moves[(previous * k + chosen) * k + value]]
            sums[value] = total = total + weight
            largest = weight if weight > largest else largest
        threshold, chosen, previous = total * (0.5 if largest == total else uniform(state)), 0, link
        for value in range(k - 1):
            chosen += sums[value] <= threshold
        if not total > 0:
            chosen = int(state[draws.nodes[node]] - draws.lowest[node])
        state[draws.nodes[node]] = draws.lowest[node] + chosen


@native
def draw(state: Pointer, draws: Draws) -> None:
    """Draw each chain from its first node on, given up-to-date beliefs."""
    links = draws.links
    if links.values == 2:
        _redraw(state, draws, links, 2)
    elif links.values == 3:
        _redraw(state, draws, links, 3)
    else:
        _redraw(state, draws, links, links.values)


@native
def redraw(state: Pointer, address: int) -> None:
    draw(state, unpack_in(state, address, Draws))
