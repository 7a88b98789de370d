"""Which latent counts are spread so widely that Hamiltonian paths can move them with the continuous nodes.

One at a time, the counts of a population model hold each other and their rates in place. Whether they are large
shows only in a chain, so a short trial decides.
"""

from dataclasses import dataclass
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

_SHARE_SLICED = 0.2  # of the sweeps: enough to reach small values, at a fraction of the work
_MOST_AT_LIMITS = 0.01  # of the draws, since paths that start there are often lost
_LEAST_VARIANCE = 2.0  # with less, the density changes too much from one whole number to the next
_MOST_ROUGHNESS = 1.5  # the variance that rounding adds to a path's energy, for each unit of its step and length


def sliced(plan: Plan) -> list[ParameterBlock]:
    return [free for u in plan.gibbs if u.function is slicing.update for free in u.moves if free.limits is not None]


def choose(plan: Plan, slots: np.ndarray, draws: np.ndarray) -> list[int]:
    """The sliced counts that a gradient can steer, from the draws of the sorted ``slots`` as (chain, iteration, slot).

    A path that meets a limit is lost. A count that is summed out up to a bound gains only if it stays above it.
    """
    if not (groups := sliced(plan)):
        return []
    counts = np.concatenate([free.slots for free in groups])
    floors = np.full(plan.joint.graph.space.slots.size, -np.inf)
    for free, bounds in plan.summed.truncation_bounds.items():
        floors[free.slots] = bounds
    lower, upper = np.hstack([free.limits for free in groups if free.limits is not None])
    trial = draws[..., np.searchsorted(slots, counts)]
    variance = (np.diff(trial, axis=1) ** 2).mean(axis=(0, 1)) / 2  # given all the other nodes
    at_limit = (trial <= np.maximum(lower, floors[counts]) + 1) | (trial >= upper - 1)
    clear = at_limit.mean(axis=(0, 1)) < _MOST_AT_LIMITS
    smooth = ~rough_slots(plan.joint)[counts]
    wide = smooth & clear & (variance > _LEAST_VARIANCE)
    if 2 * wide.sum() < smooth.sum() or (1 / (12 * variance[wide])).sum() > _MOST_ROUGHNESS:
        return []
    return counts[wide].tolist()


class _Occasional(NamedTuple):
    sweep: Sweep  # of one update


@dataclass(eq=False)
class _OccasionalUpdate(Update):
    always: Update

    def work(self, state: State) -> float:
        return _SHARE_SLICED * self.always.work(state)


def occasional(update: Update) -> Update:
    """The same update in a share of the sweeps: it takes wide counts to where they are small, and paths fail."""
    reason, plan = f"{update.reason}; it runs in {_SHARE_SLICED:.0%} of the sweeps", _Occasional(Sweep([update]))
    return _OccasionalUpdate(update.method, reason, update.moves, _sometimes, Packed(plan), update)


@native
def _sometimes(state: Pointer, address: int) -> None:
    if uniform(state) < _SHARE_SLICED:
        run_sweep(state, unpack(address, _Occasional).sweep)
