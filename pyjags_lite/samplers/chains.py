"""Chains of discrete states: the forward algorithm, its derivative, and a joint draw of all the states.

A link is a node of a chain together with all that follows it; chains with the same tail share their links, which
come after the link that follows them. For each value of its node, a link's belief is the likelihood of that tail.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.runtime import Pointer, at, doubles, slots, unpack
from pyjags_lite.samplers.enumeration import choose

_SMALLEST_BELIEF = 1e-50


class Links(NamedTuple):
    """Tables of slots are padded to ``values`` with the slot that holds zero."""

    origin: int  # the first slot of the routine's input
    values: int
    first: int  # the links before this one end their chains, and their belief is their own table
    count: int
    own: int  # (link, value): the likelihood of the node's own factors
    moves: int  # (link, value, next value): that of the factors shared with the next node
    belief: int  # (link, value)
    following: int  # the next link
    uses: int  # how many nodes have each link
    scales: int  # the first slot of what each belief was divided by


class Draws(NamedTuple):
    links: int
    count: int  # of nodes, chain after chain
    nodes: int
    link_of: int
    lowest: int  # value of each node
    work: int


@native
def sum_chains(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    """Fills in the beliefs, and in y[0] the log of all that was divided out of them."""
    links = unpack(address, Links)
    state, k, own, belief = at(x, -links.origin), links.values, slots(links.own), slots(links.belief)
    y[0] = 0
    for link in range(links.first, links.count):
        after, total = at(belief, k * slots(links.following)[link]), 0.0
        for value in range(k):
            moves, onward = at(slots(links.moves), (link * k + value) * k), 0.0
            for later in range(k):
                onward += state[moves[later]] * state[after[later]]
            onward *= state[own[link * k + value]]
            state[belief[link * k + value]] = onward
            total += onward
        state[links.scales + link] = 1
        if total < _SMALLEST_BELIEF or total > 1 / _SMALLEST_BELIEF:
            state[links.scales + link] = total
            y[0] += doubles(links.uses)[link] * math.log(total)
            for value in range(k):
                state[belief[link * k + value]] /= total


@native
def sum_chains_back(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    links = unpack(address, Links)
    state, adjoint = at(x, -links.origin), at(dx, -links.origin)
    k, own, belief = links.values, slots(links.own), slots(links.belief)
    dy[0] = 0
    for link in range(links.count - 1, links.first - 1, -1):
        after, scale = at(belief, k * slots(links.following)[link]), state[links.scales + link]
        for value in range(k):
            weight = adjoint[belief[link * k + value]]
            adjoint[belief[link * k + value]] = 0
            weight = weight if scale == 1 else weight / scale
            moves, onward = at(slots(links.moves), (link * k + value) * k), 0.0
            passed = weight * state[own[link * k + value]]
            for later in range(k):
                move, tail = state[moves[later]], state[after[later]]
                onward += move * tail
                adjoint[moves[later]] += passed * tail
                adjoint[after[later]] += passed * move
            adjoint[own[link * k + value]] += weight * onward


@native
def redraw(state: Pointer, address: int) -> None:
    """Draw each chain from its first node on, given up-to-date beliefs."""
    draws = unpack(address, Draws)
    links = unpack(draws.links, Links)
    k, weights, previous, chosen = links.values, at(state, draws.work), -1, 0
    for node in range(draws.count):
        link = slots(draws.link_of)[node]
        for value in range(k):
            weights[value] = state[slots(links.belief)[link * k + value]]
            if previous >= links.first:
                weights[value] *= state[slots(links.moves)[(previous * k + chosen) * k + value]]
        target, lowest = slots(draws.nodes)[node], doubles(draws.lowest)[node]
        chosen, previous = choose(state, weights, k), link
        if chosen < 0:
            chosen = int(state[target] - lowest)
        state[target] = lowest + chosen
