"""Tunes the chains, and changes their plan where tuning shows that another would do better."""

from collections.abc import Sequence

import numpy as np

from pyjags_lite.engine.chains import Chains, Planning
from pyjags_lite.engine.progress import Progress
from pyjags_lite.engine.threads import building, one_blas_thread
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.samplers.gradient import wide_counts
from pyjags_lite.samplers.update import Phase

Schedule = Sequence[tuple[Phase, float]]  # windows, and where each ends as a share of the whole

_FROM_THE_BULK: Schedule = (
    (Phase.METRIC, 0.3),
    (Phase.LAST_METRIC, 0.65),
    (Phase.PATH_LENGTH, 0.82),
    (Phase.REHEARSAL, 1.0),
)
_FROM_AFAR: Schedule = ((Phase.APPROACH, 0.04), (Phase.APPROACH, 0.12), *_FROM_THE_BULK)
_STEPS_ONLY: Schedule = ((Phase.REHEARSAL, 1.0),)  # where there are too few iterations to split
FEWEST_FOR_GRADIENTS, _SHORTEST_FIRST_TUNING = 50, 500
_HANDFUL, _GIBBS_TRIAL, _MOST_CORRELATION = 16, 200, 0.6  # of stochastic nodes, iterations, and successive draws


def warm_up(chains: Chains, iterations: int) -> None:
    """A first tuning of the gradient plan may run longer than asked; the counter moves by what was asked."""
    if not chains.automatic:
        chains.get_ready()  # no later plan can replace this one
    if not iterations:
        return
    first = chains.automatic and iterations >= FEWEST_FOR_GRADIENTS and Planning.GRADIENT not in chains.planned
    length, end = max(iterations, _SHORTEST_FIRST_TUNING * first), chains.iteration + iterations
    chains.findings = [] if first else chains.findings
    with one_blas_thread(), Progress("adapting", length) as progress:
        try:
            if first and not (_is_tiny_regression(chains.joint) and _gibbs_mixes(chains, progress)):
                _begin_gradient_plan(chains, length, progress)
            else:
                _tune(chains, _FROM_AFAR if length >= FEWEST_FOR_GRADIENTS else _STEPS_ONLY, length, progress)
            if Planning.GIBBS_BESIDE not in chains.planned:
                _add_gibbs_if_needed(chains, length // 2, progress)
            if (
                first
                and getattr(chains, "places", None)
                and (len(chains.places.bells) > 1 or chains.places.bells[0].is_lopsided)
                and not chains.wide_counts
            ):
                from dataclasses import replace

                from pyjags_lite.samplers.modes import hops

                with building():
                    update = hops.propose(chains.places.chart, len(chains.places.bells))
                chains._plan, chains._unrecorded = replace(chains.plan, gibbs=[update, *chains.plan.gibbs]), None
                for state in chains.states:
                    state.grow()
                    hops.lay_out(update, state, chains.places.chart, chains.places.bells)
                chains.findings.append(f"hops {len(chains.places.bells)}")
                chains.run(100, None, progress)
        finally:
            chains.iteration = min(chains.iteration, end)


def _tune(chains: Chains, schedule: Schedule, length: int, progress: Progress) -> None:
    begin = 0
    for phase, share in schedule:
        chains.run_window((end := round(share * length)) - begin, phase, progress)
        begin = end


def _begin_gradient_plan(chains: Chains, length: int, progress: Progress) -> None:
    def plan_and_tune(counts: list[int]) -> None:
        chains.wide_counts, before = counts, chains.iteration
        try:
            chains.replan(Planning.GRADIENT)
            if not hasattr(chains, "places"):
                from pyjags_lite.engine.dispersal import disperse

                with building():
                    chains.places = disperse(chains.plan, chains.states)
            _tune(chains, _FROM_AFAR, length, progress)
        finally:
            if chains.iteration == before:  # interrupted: the plan has no step size, and would not move
                chains.drop_plan()

    plan_and_tune([])
    if found := _find_wide_counts(chains, progress):
        plan_and_tune(found)
        chains.findings.append(f"{len(found)} counts were large enough to try in the Hamiltonian paths")
        if any(wide_counts.often_lost(chains.plan, state) for state in chains.states):
            chains.findings.append("those paths were often lost at the counts' limits, so the counts are sliced")
            plan_and_tune([])


def _add_gibbs_if_needed(chains: Chains, length: int, progress: Progress) -> None:
    hamiltonian = chains.plan.hamiltonian
    if hamiltonian and (trouble := max(map(hamiltonian.trouble, chains.states))):
        chains.replan(Planning.GIBBS_BESIDE)
        chains.findings.append(f"{trouble}, so Gibbs updates run beside the Hamiltonian one")
        _tune(chains, _FROM_THE_BULK, length, progress)
        for state in chains.states:
            hamiltonian.share_with(state, sum(update.work(state) for update in chains.plan.gibbs))


def _is_tiny_regression(joint: Joint) -> bool:
    """With a handful of normal data of unknown precision, tails are too heavy for short paths, and a sweep is tiny."""
    latent = [free.nodes for free in joint.free]
    return (
        sum(factor.rows for factor in joint.factors) <= _HANDFUL
        and {nodes.distribution.name for nodes in latent} == {"dnorm", "dgamma"}
        and all(parameter.known for nodes in latent for parameter in nodes.parameters)
        and all(
            isinstance(f.origin, Nodes) and f.origin.distribution.name == "dnorm" for f in joint.factors if f.observed
        )
    )


def _trial(chains: Chains, slots: np.ndarray, length: int, progress: Progress) -> np.ndarray:
    """The slots' values as (iteration, chain, slot)."""
    values = []
    for _ in range(length):
        chains.run(1, None, progress)
        values.append([state.values[slots] for state in chains.states])
    return np.array(values)


def _gibbs_mixes(chains: Chains, progress: Progress) -> bool:
    """Change to the Gibbs plan, and say whether all its draws are exact and soon forget the one before."""
    chains.replan(Planning.GIBBS)
    if not all(update.is_conjugate for update in chains.plan.updates):
        return False
    trial = _trial(chains, chains.joint.coordinates, _GIBBS_TRIAL, progress)
    jumps = (np.diff(trial, axis=0) ** 2).mean(axis=(0, 1))
    mixes = bool((jumps > 2 * (1 - _MOST_CORRELATION) * trial.var(axis=(0, 1))).all())
    chains.findings.append(f"conjugate draws alone {'mixed well, and are kept' if mixes else 'mixed slowly'}")
    return mixes


def _find_wide_counts(chains: Chains, progress: Progress) -> list[int]:
    with building():
        groups = wide_counts.candidates(chains.plan)
    if not groups:
        return []
    slots = np.concatenate([free.slots for free in groups])
    return wide_counts.choose(groups, _trial(chains, slots, wide_counts.TRIAL, progress))
