"""The routines of ``filtering`` for tables of logs: slower, but a state that is hopeless at one step is never lost."""

from __future__ import annotations

import math

from pyjags_lite.native.numba_cache import native, native_inline
from pyjags_lite.native.runtime import Pointer, at, doubles, slots, unpack
from pyjags_lite.samplers.gibbs.enumeration import choose
from pyjags_lite.samplers.sums.filtering import Draws, Links


@native_inline
def _weigh(state: Pointer, links: Links, link: int, value: int, weights: Pointer) -> tuple[float, float]:
    """The weights of the next node's values, as shares of the largest; the log of that; and their sum."""
    k, top, total = links.values, -math.inf, 0.0
    moves, after = (
        at(slots(links.moves), (link * k + value) * k),
        at(slots(links.belief), k * slots(links.following)[link]),
    )
    for later in range(k):
        weights[later] = state[moves[later]] + state[after[later]]
        top = weights[later] if weights[later] > top else top
    for later in range(k):
        weights[later] = (
            0.0 if weights[later] == -math.inf else 1.0 if weights[later] == top else math.exp(weights[later] - top)
        )
        total += weights[later]
    return top, total


@native
def sum_chains(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    links = unpack(address, Links)
    state, k, y[0] = at(x, -links.origin), links.values, 0
    for link in range(links.first, links.count):
        for value in range(k):
            top, total = _weigh(state, links, link, value, at(state, links.work))
            state[slots(links.belief)[link * k + value]] = (
                state[slots(links.own)[link * k + value]] + top + math.log(total)
            )


@native
def sum_chains_back(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    links = unpack(address, Links)
    state, adjoint, k, dy[0] = at(x, -links.origin), at(dx, -links.origin), links.values, 0
    belief, weights = slots(links.belief), at(state, links.work)
    for link in range(links.count - 1, links.first - 1, -1):
        for value in range(k):
            chance, adjoint[belief[link * k + value]] = adjoint[belief[link * k + value]], 0
            if chance != 0:
                adjoint[slots(links.own)[link * k + value]] += chance
                chance /= _weigh(state, links, link, value, weights)[1]
                for later in range(k):
                    adjoint[slots(links.moves)[(link * k + value) * k + later]] += chance * weights[later]
                    adjoint[belief[slots(links.following)[link] * k + later]] += chance * weights[later]


@native
def redraw(state: Pointer, address: int) -> None:
    draws = unpack(address, Draws)
    links = unpack(draws.links, Links)
    k, weights, previous, chosen = links.values, at(state, links.work), -1, 0
    for node in range(draws.count):
        link, target, lowest = slots(draws.link_of)[node], slots(draws.nodes)[node], doubles(draws.lowest)[node]
        if previous >= links.first:
            _weigh(state, links, previous, chosen, weights)
        else:
            belief, top = at(slots(links.belief), link * k), -math.inf
            for value in range(k):
                top = max(top, state[belief[value]])
            for value in range(k):
                weights[value] = math.exp(state[belief[value]] - top)
        chosen, previous = choose(state, weights, k), link
        chosen = chosen if chosen >= 0 else int(state[target] - lowest)
        state[target] = lowest + chosen
