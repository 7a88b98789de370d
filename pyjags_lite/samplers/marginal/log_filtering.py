"""The routines of ``filtering`` for tables of logs: slower, but a state that is hopeless at one step is never lost."""

import math

from pyjags_lite.native.numba_cache import native, native_inline
from pyjags_lite.native.runtime import Pointer, at
from pyjags_lite.samplers.gibbs.enumeration import choose
from pyjags_lite.samplers.marginal.filtering import Draws, Links


@native_inline
def _weigh(state: Pointer, links: Links, link: int, value: int, weights: Pointer) -> tuple[float, float]:
    """The weights of the next node's values, as shares of the largest; the log of that; and their sum."""
    k, top, total = links.values, -math.inf, 0.0
    moves, after = at(links.moves, (link * k + value) * k), at(links.belief, k * links.following[link])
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
def sum_chains(state: Pointer, links: Links) -> None:
    k = links.values
    for link in range(links.first, links.end):
        for value in range(k):
            top, total = _weigh(state, links, link, value, links.work)
            state[links.belief[link * k + value]] = state[links.own[link * k + value]] + top + math.log(total)


@native
def sum_chains_back(state: Pointer, adjoint: Pointer, links: Links) -> None:
    k, belief, weights = links.values, links.belief, links.work
    for link in range(links.end - 1, links.first - 1, -1):
        for value in range(k):
            chance, adjoint[belief[link * k + value]] = adjoint[belief[link * k + value]], 0
            if chance != 0:
                adjoint[links.own[link * k + value]] += chance
                chance /= _weigh(state, links, link, value, weights)[1]
                for later in range(k):
                    adjoint[links.moves[(link * k + value) * k + later]] += chance * weights[later]
                    adjoint[belief[links.following[link] * k + later]] += chance * weights[later]


@native
def draw(state: Pointer, draws: Draws) -> None:
    links = draws.links
    k, weights, previous, chosen = links.values, links.work, -1, 0
    for node in range(draws.node_count):
        link, target, lowest = draws.link_of[node], draws.nodes[node], draws.lowest[node]
        if previous >= links.first:
            _weigh(state, links, previous, chosen, weights)
        else:
            belief, top = at(links.belief, link * k), -math.inf
            for value in range(k):
                top = max(top, state[belief[value]])
            for value in range(k):
                weights[value] = math.exp(state[belief[value]] - top)
        chosen, previous = choose(state, weights, k), link
        chosen = chosen if chosen >= 0 else int(state[target] - lowest)
        state[target] = lowest + chosen
