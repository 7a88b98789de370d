"""Searches for the posterior's mass before the warm-up, and starts the chains there."""

import numpy as np

from pyjags_lite.engine.starts import ASTRAY
from pyjags_lite.errors import listed, warn
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.evaluate import Evaluation
from pyjags_lite.native.memory import CHAIN_KEY, HAS_INITS, State
from pyjags_lite.samplers.modes.bells import Bell
from pyjags_lite.samplers.modes.search import Search
from pyjags_lite.samplers.modes.terrain import Chart, Terrain
from pyjags_lite.samplers.plan import Plan

_FAR_WORSE = 15.0  # in log mass, which is only approximate


def disperse(plan: Plan, states: list[State]) -> Search | None:
    """Chains with no initial values are dealt to the places by their mass. The others stay, unless they are lost."""
    if not (chart := Chart.of(plan)):
        _rescue(plan, states)
        return None
    search = _search(chart, states[0])
    own = [search.start_from(state) if state.values[HAS_INITS] or not search.bells else None for state in states]
    if not search.bells:
        return None
    search.explore()
    best, quantiles = search.bells[0], (np.arange(len(states)) + 0.5) / len(states)
    least, lost = best.log_mass - _FAR_WORSE - len(chart.free) / 10, []
    for chain, dealt in enumerate(np.searchsorted(search.shares.cumsum(), quantiles)):
        bell = own[chain] if states[chain].values[HAS_INITS] else None
        if not bell or bell.log_mass < least:
            lost += [str(chain + 1)] if bell and bell.summit.arrived and bell.mode != best.mode else []
            bell = search.bells[dealt]
        _start_in(chart, bell, states[chain])
    if lost and best.summit.arrived and not len(chart.keys) and not chart.is_rough:  # only there are climbs a fair test
        warn(
            f"the initial values of chain{'s' * (len(lost) > 1)} {listed(lost)} lead to a local mode with almost none "
            f"of the posterior's mass, so sampling starts near {search.describe(best, own[int(lost[0]) - 1])} instead."
        )
    return search


def _generator(state: State, purpose: int) -> np.random.Generator:
    return np.random.default_rng([int(state.words[CHAIN_KEY]) % 2**64, purpose])


def _search(chart: Chart, state: State) -> Search:
    return Search(Terrain(chart, State(chart.plan.joint.graph.space.slots)), _generator(state, 0))


def _rescue(plan: Plan, states: list[State]) -> None:
    """Too many nodes have no gradient for a search. A chain that starts astray still gets one, given those nodes."""
    astray = [state for state in states if _is_astray(plan.joint, state)]
    if astray and (chart := Chart.given_the_rest(plan)):
        for state in astray:
            if (search := _search(chart, state)).start_from(state):
                search.improve()
                _start_in(chart, search.best, state)


def _is_astray(joint: Joint, state: State) -> bool:
    Evaluation(joint.factors).run(state)
    return not np.concatenate([[0], *[state.values[factor.slots] for factor in joint.factors]]).mean() > -ASTRAY


def _start_in(chart: Chart, bell: Bell, state: State) -> None:
    terrain, generator = Terrain(chart, state), _generator(state, 1)
    terrain.values = bell.values
    draws = np.array([bell.draw(chart, generator, spread) for spread in (1, 0.5, 0.1, 0)])
    is_typical = terrain.heights(draws)[0] > bell.summit.height - 10 - draws.shape[1]
    terrain.position = draws[is_typical.argmax() if is_typical.any() else -1]
    terrain.redraw()
    hamiltonian = chart.plan.hamiltonian
    if hamiltonian and hamiltonian.moves and bell.summit.arrived and not hamiltonian.held.any():
        hamiltonian.begin_with(state, bell.summit.scale[-len(hamiltonian.held) :])
