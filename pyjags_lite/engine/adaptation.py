"""Tunes the chains, and changes their plan where tuning shows that another would do better."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyjags_lite.engine.chains import Chains
from pyjags_lite.engine.progress import Progress
from pyjags_lite.engine.threads import building, one_blas_thread
from pyjags_lite.samplers import planner
from pyjags_lite.samplers.gradient import wide_counts

_WINDOWS = (0.04, 0.12, 0.3, 0.65, 0.82, 1.0)  # where each ends, as a share of adaptation
FEWEST_FOR_GRADIENTS, _SHORTEST_FIRST_TUNING = 50, 500
_GIBBS_TRIAL, _MOST_CORRELATION = 200, 0.6


def adapt(chains: Chains, iterations: int) -> None:
    """A first tuning of the gradient plan may run longer than asked; the counter moves by what was asked."""
    if not chains.automatic:
        chains.get_ready()  # no later plan can replace this one
    if not iterations:
        return
    first = chains.automatic and iterations >= FEWEST_FOR_GRADIENTS and "gradient" not in chains.stages
    length, end = max(iterations, _SHORTEST_FIRST_TUNING * first), chains.iteration + iterations
    with one_blas_thread(), Progress("adapting", length) as progress:
        try:
            if first and not (planner.is_tiny_regression(chains.joint) and _gibbs_mixes(chains, progress)):
                _begin_gradient_plan(chains, length, progress)
            else:
                _tune(chains, _WINDOWS if length >= FEWEST_FOR_GRADIENTS else (1.0,), length, progress)
            if chains.stages == ["gradient"] and any(u.struggles(s) for u in chains.updates for s in chains.states):
                chains.plan("beside")
                _tune(chains, _WINDOWS[2:], length // 2, progress)
                for state in chains.states:
                    planner.balance(chains.updates, state)
        finally:
            chains.iteration = min(chains.iteration, end)


def _tune(chains: Chains, windows: Sequence[float], length: int, progress: Progress) -> None:
    ends = [round(share * length) for share in windows]
    for share, begin, end in zip(windows, [0, *ends], ends, strict=False):
        chains.run_window(end - begin, share, progress)


def _begin_gradient_plan(chains: Chains, length: int, progress: Progress) -> None:
    def plan_and_tune(counts: list[int]) -> None:
        chains.wide_counts, before = counts, chains.iteration
        try:
            chains.plan("gradient")
            _tune(chains, _WINDOWS, length, progress)
        finally:
            if chains.iteration == before:  # interrupted: the plan has no step size, and would not move
                chains.drop_plan()

    plan_and_tune([])
    if found := _find_wide_counts(chains, progress):
        plan_and_tune(found)
        if any(wide_counts.often_lost(chains.updates, state) for state in chains.states):
            plan_and_tune([])


def _trial(chains: Chains, slots: np.ndarray, length: int, progress: Progress) -> np.ndarray:
    """The slots' values as (iteration, chain, slot)."""
    values = []
    for _ in range(length):
        chains.run(1, None, progress)
        values.append([state.values[slots] for state in chains.states])
    return np.array(values)


def _gibbs_mixes(chains: Chains, progress: Progress) -> bool:
    """Change to the Gibbs plan, and say whether all its draws are exact and soon forget the one before."""
    chains.plan("gibbs")
    if not all(update.method.startswith("conjugate") for update in chains.updates):
        return False
    trial = _trial(chains, chains.joint.coordinates, _GIBBS_TRIAL, progress)
    jumps = (np.diff(trial, axis=0) ** 2).mean(axis=(0, 1))
    return bool((jumps > 2 * (1 - _MOST_CORRELATION) * trial.var(axis=(0, 1))).all())


def _find_wide_counts(chains: Chains, progress: Progress) -> list[int]:
    with building():
        groups = wide_counts.candidates(chains.joint, chains.updates)
    if not groups:
        return []
    slots = np.concatenate([free.slots for free in groups])
    return wide_counts.choose(groups, _trial(chains, slots, wide_counts.TRIAL, progress))
