"""Searches for the posterior's mass before the warm-up, and starts the chains there."""

from typing import NamedTuple

import numpy as np

from pyjags_lite.errors import warn
from pyjags_lite.native.memory import CHAIN_KEY, HAS_INITS, State
from pyjags_lite.samplers.modes.bells import Bell
from pyjags_lite.samplers.modes.search import Search
from pyjags_lite.samplers.modes.terrain import Chart, Terrain
from pyjags_lite.samplers.plan import Plan

_FAR_WORSE = 15.0  # in log mass, which is only approximate


class Places(NamedTuple):
    chart: Chart
    bells: list[Bell]  # the heaviest first
    shares: np.ndarray


def disperse(plan: Plan, states: list[State]) -> Places | None:
    """Chains with no initial values are dealt to the places by their mass. The others stay, unless they are lost."""
    if not (chart := Chart.of(plan)):
        return None
    for state in states:
        state.grow()
    terrains = [Terrain(chart, state) for state in states]
    generators = [np.random.default_rng(int(state.words[CHAIN_KEY]) % 2**64) for state in states]
    starts, search = [terrain.values for terrain in terrains], Search(terrains[0], generators[0])
    try:
        own = [
            search.start_from(start) if chain == 0 or state.values[HAS_INITS] else None
            for chain, (state, start) in enumerate(zip(states, starts, strict=True))
        ]
        if not search.bells:
            return None
        search.explore()
    finally:
        terrains[0].values = starts[0]
    bells = search.bells
    shares = np.exp(np.array([bell.log_mass for bell in bells]) - bells[0].log_mass)
    shares /= shares.sum()
    dealt, lost = np.searchsorted(shares.cumsum(), (np.arange(len(states)) + 0.5) / len(states)), []
    for chain, (terrain, bell) in enumerate(zip(terrains, own, strict=True)):
        if terrain.state.values[HAS_INITS]:
            if bell and bell.log_mass > bells[0].log_mass - _FAR_WORSE - len(chart.free) / 10:
                continue
            lost.append(chain + 1)
        _start_in(terrain, bells[dealt[chain]], generators[chain])
    import os

    if os.environ.get("DEBUG"):
        print(
            "evals",
            terrains[0].evaluations,
            "dim",
            len(chart.free),
            len(chart.leading),
            "twins",
            len(search.twins),
            "lost",
            lost,
            [
                (
                    b.mode,
                    round(b.log_mass, 1),
                    b.summit.arrived,
                    b.summit.position[np.r_[chart.keys, chart.leading]][:5].round(2).tolist(),
                )
                for b in bells[:8]
            ],
            len(bells),
        )
    if lost:
        warn(f"the initial values of chain {lost} lead to a place with almost none of the posterior's mass")
    return Places(chart, bells, shares)


def _start_in(terrain: Terrain, bell: Bell, generator: np.random.Generator) -> None:
    terrain.values = bell.values
    draws = np.array([bell.draw(terrain.chart, generator, spread) for spread in (1, 0.5, 0.1, 0)])
    is_typical = terrain.heights(draws)[0] > bell.summit.height - 10 - draws.shape[1]
    terrain.position = draws[is_typical.argmax()]
    terrain.redraw()
