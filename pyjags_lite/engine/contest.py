"""The plans that may challenge the one in use, and the measure that decides: counted work for each effective draw."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyjags_lite.engine.chains import NO_SLOTS, Chains, Planning
from pyjags_lite.samplers import planner
from pyjags_lite.samplers.gradient import wide_counts
from pyjags_lite.samplers.normal import normal_block
from pyjags_lite.samplers.plan import Options, Plan

_GIBBS_MARGIN = 1.5  # successive draws flatter Gibbs updates, which forget a part of a node fast and the rest slowly
_FEWEST_GRADIENTS = 4  # for an effective draw: well-tuned paths take two to four, so no plan is tried to save those
_STEPS_WORTH_GIBBS = 40  # of a path: beside shorter ones, Gibbs updates only add work
_MOST_OF_A_GROUP = 32  # nodes that are watched, since those of one relation mix much alike


class Trial(NamedTuple):
    """What a plan did in one window."""

    plan: Plan
    slots: np.ndarray  # that were watched, in order
    draws: np.ndarray  # (chain, iteration, slot)
    work: float  # of a sweep
    step_work: float  # of one step of a Hamiltonian path
    steps: float  # of a path
    doubt: str  # why it may miss a part of the posterior, however well it seems to mix


class Challenger(NamedTuple):
    name: str
    planning: Planning
    margin: float  # it must be so many times cheaper
    options: Options = Options()


def watched_slots(plan: Plan) -> np.ndarray:
    """Some of the continuous nodes of each group, and every count that paths might take over."""
    continuous = [free.slots for free in plan.joint.free if free.limits is None]
    some = [slots[:: math.ceil(len(slots) / _MOST_OF_A_GROUP)] for slots in continuous]
    return np.unique(np.concatenate([NO_SLOTS, *some, *[f.slots for f in wide_counts.sliced(plan)]]))


def measure(chains: Chains, slots: np.ndarray, draws: np.ndarray) -> Trial:
    plan, states, paths = chains.plan, chains.states, chains.plan.hamiltonian
    work = sum(update.work(state) for update in plan.updates for state in states) / len(states)
    if not paths:
        return Trial(plan, slots, draws, work, 0, 0, "")
    steps, doubt = max(map(paths.steps, states)), max(map(paths.trouble, states))
    return Trial(plan, slots, draws, work, paths.step_work(states[0]), steps, doubt)


def judge(incumbent: Trial, challenger: Challenger, trial: Trial) -> tuple[bool, str]:
    """Whether the challenger wins, and the finding."""
    if incumbent.doubt and challenger.planning is Planning.GIBBS_BESIDE:
        return True, f"{incumbent.doubt}, so Gibbs updates run beside the Hamiltonian one"
    old, new = costs(incumbent, trial)
    won = challenger.margin * new < old
    outcome = "kept" if won else "dropped"
    return won, f"{challenger.name} took {new / old:.2g} times the work for each effective draw, and was {outcome}"


def costs(*trials: Trial) -> list[float]:
    """Each trial's work for an effective draw of its slowest node.

    Nodes count only if some trial's paths move them or integrate them out. The rest have the same updates in every
    plan, and one that is slow would hide all differences.
    """
    moved = [free for trial in trials for free in (*trial.plan.block, *trial.plan.counts, *trial.plan.summed.free)]
    judged = trials[-1].plan.marks(moved)[trials[0].slots]
    sweeps = sweeps_for_each_draw(np.array([trial.draws[..., judged] for trial in trials]))
    return [trial.work * count for trial, count in zip(trials, sweeps.tolist(), strict=True)]


def sweeps_for_each_draw(draws: np.ndarray) -> np.ndarray:
    """Each trial's longest autocorrelation time, as if of an AR(1) process, from (trial, chain, iteration, node).

    A slow chain covers little ground in a short trial, so its jumps are set against the spread of all the trials'
    chains together. Squashing the tails keeps one far draw from setting that spread.
    """
    draws = draws[..., (draws != draws[:1, :1, :1]).any(axis=(0, 1, 2))]
    if not draws.size or draws.shape[2] < 2:
        return np.ones(len(draws))
    low, high = np.quantile(draws, [0.1, 0.9], axis=(1, 2))
    squashed = np.arctan2(draws - np.median(draws, axis=(0, 1, 2)), (high - low).max(axis=0) / 2)
    jumps = (np.diff(squashed, axis=2) ** 2).mean(axis=(1, 2)) / (squashed.var(axis=(0, 1, 2)) + 1e-300)
    chance = math.sqrt(2 * math.log(1 + draws.shape[3]) / draws[0, ..., 0].size)  # by which the least falls short
    return np.maximum(4 / np.maximum(jumps.min(axis=1) * (1 + chance), 1e-9) - 1, 1)


def _counts_in_paths(trial: Trial) -> Challenger | None:
    if not (found := wide_counts.choose(trial.plan, trial.slots, trial.draws)):
        return None
    name, options = f"moving {len(found)} large counts by the Hamiltonian paths", Options(wide_counts=found)
    return Challenger(name, Planning.GRADIENT, 1 / _GIBBS_MARGIN, options)  # here the incumbent is the one flattered


def _normal_block(trial: Trial) -> Challenger | None:
    plan, (cost,) = trial.plan, costs(trial)
    allowed = cost / 2  # with those nodes gone, an effective draw may take only two gradients
    if cost < _FEWEST_GRADIENTS * trial.step_work:
        return None
    if not normal_block.needs_only_work(plan.joint, plan.block, plan.summed, allowed):
        return None
    options = plan.options._replace(factorisation_work=allowed)
    return Challenger("integrating out the jointly normal nodes", Planning.GRADIENT, 1, options)


def _gibbs_alone(trial: Trial) -> Challenger | None:
    """No short trial shows the neck of a funnel, where Gibbs updates stick. Slices take too many passes to win."""
    plan, paths = trial.plan, trial.plan.hamiltonian
    if not paths or paths.effects or paths.in_funnel or plan.summed.free or plan.gibbs:
        return None
    if costs(trial)[0] < _FEWEST_GRADIENTS * trial.step_work or not planner.is_conjugate(plan.joint):
        return None
    return Challenger("making conjugate draws alone", Planning.GIBBS, _GIBBS_MARGIN)


def gibbs_beside(trial: Trial) -> Challenger | None:
    if not (trial.doubt or trial.steps > _STEPS_WORTH_GIBBS):
        return None
    return Challenger("running Gibbs updates beside the Hamiltonian one", Planning.GIBBS_BESIDE, _GIBBS_MARGIN)


# Each is shown the trial of the plan then in use, and offers a challenger only if one could do better.
OFFERS: list[Callable[[Trial], Challenger | None]] = [_counts_in_paths, _normal_block, _gibbs_alone, gibbs_beside]
