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
    generators = [np.random.default_rng(int(state.words[CHAIN_KEY]) % 2**64) for state in states]
    search = Search(Terrain(chart, State(plan.joint.graph.space.slots)), generators[0])
    own = [search.start_from(state) if state is states[0] or state.values[HAS_INITS] else None for state in states]
    if not search.bells:
        return None
    search.explore()
    bells = search.bells
    shares = np.exp(np.array([bell.log_mass for bell in bells]) - bells[0].log_mass)
    shares /= shares.sum()
    dealt, lost = np.searchsorted(shares.cumsum(), (np.arange(len(states)) + 0.5) / len(states)), []
    for chain, (state, bell) in enumerate(zip(states, own, strict=True)):
        if state.values[HAS_INITS] and not (bell and bell.log_mass > bells[0].log_mass - _FAR_WORSE - len(chart.free) / 10):
            lost.append(chain + 1)
        if not (bell and state.values[HAS_INITS]) or chain + 1 in lost:
            bell = bells[dealt[chain]]
        _start_in(Terrain(chart, state), bell, generators[chain])
    import os

    if os.environ.get("DEBUG"):
        print(
            "evals",
            search._terrain.evaluations,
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
    hamiltonian = terrain.chart.plan.hamiltonian
    if hamiltonian and hamiltonian.moves and bell.summit.arrived and not hamiltonian.held.any():
        hamiltonian.begin_with(terrain.state, bell.summit.scale[-len(hamiltonian.held) :])
