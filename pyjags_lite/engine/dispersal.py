"""Searches for the posterior's mass before the warm-up, starts the chains there, and lets them hop between modes."""

import numpy as np

from pyjags_lite.engine.chains import Chains, Planning
from pyjags_lite.engine.starts import ASTRAY
from pyjags_lite.engine.threads import building, uninterrupted
from pyjags_lite.errors import listed, warn
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.definitions import RoutineCall
from pyjags_lite.native.evaluate import Evaluation
from pyjags_lite.native.memory import CHAIN_KEY, HAS_INITS, State
from pyjags_lite.posterior.sampling import Mode, Survey
from pyjags_lite.samplers.modes import hops
from pyjags_lite.samplers.modes.components import Component
from pyjags_lite.samplers.modes.search import Search
from pyjags_lite.samplers.modes.space import SearchSpace
from pyjags_lite.samplers.modes.terrain import Terrain
from pyjags_lite.samplers.plan import Options, Plan

_FAR_WORSE = 15.0  # in log mass, which is only approximate


@building()
def disperse(chains: Chains) -> Search | None:
    """Chains with no initial values are dealt to the places by their mass. The others stay, unless they are lost."""
    plan, states = chains.plan, chains.states
    if not (space := SearchSpace.of(plan)):
        _rescue(plan, states)
        return None
    search = _search(space, states[0])
    own = [search.start_from(state) if state.values[HAS_INITS] or not search.components else None for state in states]
    if not search.components:
        return None
    search.explore()
    best, quantiles = search.components[0], (np.arange(len(states)) + 0.5) / len(states)
    lost = dict[str, Component]()
    for chain, dealt in enumerate(np.searchsorted(search.shares.cumsum(), quantiles)):
        given = own[chain] if states[chain].values[HAS_INITS] else None
        stays = given if given and search.has_mass(given) else None
        _start_in(space, stays or search.components[dealt], states[chain])
        is_far_worse = given and not stays and given.log_mass < best.log_mass - _FAR_WORSE - len(space.free) / 2
        if given and is_far_worse and given.summit.is_level and not best.covers(space, given.summit.position, 6):
            lost[str(chain + 1)] = given
    # Where some node has no gradient, a climb says too little of where a chain would have gone.
    if lost and best.summit.is_level and space.is_smooth and search.is_precise:
        warn(
            f"the initial values of chain{'s' * (len(lost) > 1)} {listed(lost)} lead to a local mode with almost none "
            f"of the posterior's mass, so sampling starts near {search.describe(best, lost[min(lost)])} instead."
        )
    return search


@building()
def connect(chains: Chains, search: Search | None) -> bool:
    """After the warm-up, add hops if the posterior has several places, and note its modes for the verdict."""
    plan, states = chains.plan, chains.states
    if search and search.space.plan.hamiltonian is not plan.hamiltonian:  # another plan won, with other coordinates
        space = SearchSpace.of(plan) if plan.hamiltonian or search.needs_hops else None
        search = _search(space, states[0]) if space else None
        if search and search.start_from(states[0]):
            search.explore()
    if not (search and search.components):
        return False
    search.revisit(states)
    # Where paths have trouble, fresh draws of a few coordinates are a cheap way round it.
    could_help = Planning.GIBBS_BESIDE in chains.planned and search.best.summit.arrived and not len(search.space.rest)
    chains.survey = _survey(search)._replace(has_hops=search.needs_hops or could_help)
    if not chains.survey.has_hops:
        return False
    with uninterrupted():
        chains.replan(Planning.HOPS, Options(components=len(search.components)))
        assert chains.plan.hops
        for state in states:
            hops.lay_out(chains.plan.hops, state, search.space, search.components)
    chains.findings.append(f"the search fitted a mixture of {len(search.components)} to propose hops from")
    return True


def _survey(search: Search) -> Survey:
    components = search.components
    shares = np.bincount([component.mode for component in components], search.shares)
    tops = [next(component for component in components if component.mode == mode) for mode in range(len(shares))]
    modes = [
        Mode(float(share), search.describe(top, tops[top is tops[0]]))
        for share, top in zip(shares, tops, strict=True)
        if len(tops) > 1 and search.is_precise
    ]
    is_sorted = any(isinstance(step, RoutineCall) and step.routine.permutes for step in search.space.plan.joint.stored)
    mirrored = [pair for pair in search.twins if search.has_mass(pair[1]) and not is_sorted]
    names = {free.nodes.variable.name for pair in mirrored for free, _ in search.differing(*pair)}
    return Survey(tuple(modes), ", ".join(sorted(names)))


def _generator(state: State, purpose: int) -> np.random.Generator:
    return np.random.default_rng([int(state.words[CHAIN_KEY]) % 2**64, purpose])


def _search(space: SearchSpace, state: State) -> Search:
    return Search(Terrain(space, State(space.plan.joint.graph.space.slots)), _generator(state, 0))


def _rescue(plan: Plan, states: list[State]) -> None:
    """Too many nodes have no gradient for a search. A chain that starts astray still gets one, given those nodes."""
    astray = [state for state in states if _is_astray(plan.joint, state)]
    if astray and (space := SearchSpace.given_the_rest(plan)):
        for state in astray:
            if (search := _search(space, state)).start_from(state):
                search.improve()
                _start_in(space, search.best, state)


def _is_astray(joint: Joint, state: State) -> bool:
    Evaluation(joint.factors).run(state)
    return not np.concatenate([[0], *[state.values[factor.slots] for factor in joint.factors]]).mean() > -ASTRAY


def _start_in(space: SearchSpace, component: Component, state: State) -> None:
    terrain, generator, paths = Terrain(space, state), _generator(state, 1), space.plan.hamiltonian
    draws = np.array([component.draw(space, generator, spread) for spread in (1, 0.5, 0.1, 0)])
    with uninterrupted():
        terrain.values = component.values
        is_typical = terrain.heights(draws)[0] > component.summit.height - 10 - draws.shape[1]
        terrain.position = draws[is_typical.argmax() if is_typical.any() else -1]
        terrain.redraw()
    if paths and paths.moves and component.summit.is_level and not paths.held.any():
        paths.begin_with(state, component.summit.scale[-len(paths.held) :])
