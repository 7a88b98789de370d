"""Which latent counts are spread so widely that Hamiltonian paths can move them with the continuous nodes.

One at a time, the counts of a population model hold each other and their rates in place. Whether they are large
shows only in a chain, so a short trial decides.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.native.memory import State
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.records import Packed, unpack
from pyjags_lite.native.runtime import Pointer, uniform
from pyjags_lite.samplers.gibbs import slicing
from pyjags_lite.samplers.gradient.hamiltonian import rough_slots
from pyjags_lite.samplers.plan import Plan
from pyjags_lite.samplers.update import Sweep, Update, run_sweep

TRIAL = 30  # iterations
_SHARE_SLICED, _MOST_LOST = 0.2, 0.06
_LEAST_VARIANCE = 2.0
_MOST_ROUGHNESS = 1.5  # the variance that rounding adds to a path's energy, for each unit of its step and length


def candidates(plan: Plan) -> list[ParameterBlock]:
    """The counts that are sliced, and that reach the density through smooth formulas.

    One that is summed out up to a bound gains only if it stays above it, so that counts as its lower limit.
    """
    sliced = [free for u in plan.gibbs if u.function is slicing.update for free in u.moves if free.limits is not None]
    if not sliced:
        return []
    rough, floors = rough_slots(plan.joint), np.full((2, plan.joint.graph.space.slots.size), -np.inf)
    for free, bounds in plan.summed.truncation_bounds.items():
        floors[0, free.slots] = bounds
    sliced = [replace(free, limits=np.maximum(free.limits, floors[:, free.slots])) for free in sliced]  # type: ignore[arg-type]
    return [free.take(rows) for free in sliced if len(rows := (~rough[free.slots]).nonzero()[0])]


def choose(groups: list[ParameterBlock], trial: np.ndarray) -> list[int]:
    """Slots, from the groups' values as (iteration, chain, node). A path that meets a limit is lost."""
    lower, upper = np.hstack([free.limits for free in groups if free.limits is not None])
    variance = (np.diff(trial, axis=0) ** 2).mean(axis=(0, 1)) / 2  # given all the other nodes
    clear = (trial.min(axis=(0, 1)) > lower + 1) & (trial.max(axis=(0, 1)) < upper - 1)
    wide = clear & (variance > _LEAST_VARIANCE)
    if 2 * wide.sum() < len(wide) or (1 / (12 * variance[wide])).sum() > _MOST_ROUGHNESS:
        return []
    return np.concatenate([free.slots for free in groups])[wide].tolist()


def often_lost(plan: Plan, state: State) -> bool:
    """Whether tuning met walls that the trial did not show, such as a count that cannot be below another."""
    assert plan.hamiltonian
    tuning = plan.hamiltonian.tuning(state)
    return bool(tuning.divergences > _MOST_LOST * tuning.iterations)


class _Occasional(NamedTuple):
    sweep: Sweep  # of one update


def occasional(update: Update) -> Update:
    """The same update in a share of the sweeps: it takes wide counts to where they are small, and paths fail."""
    reason = f"{update.reason}; it runs in {_SHARE_SLICED:.0%} of the sweeps"
    return replace(update, reason=reason, function=_sometimes, plan=Packed(_Occasional(Sweep([update]))))


@native
def _sometimes(state: Pointer, address: int) -> None:
    if uniform(state) < _SHARE_SLICED:
        run_sweep(state, unpack(address, _Occasional).sweep)
