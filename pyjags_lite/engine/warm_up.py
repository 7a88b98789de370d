"""Tunes the chains, and gives each plan that challenges theirs a trial."""

from collections.abc import Sequence

import numpy as np

from pyjags_lite.engine import contest, dispersal
from pyjags_lite.engine.chains import NO_SLOTS, Chains, Planning
from pyjags_lite.engine.contest import Challenger, Trial
from pyjags_lite.engine.progress import Progress
from pyjags_lite.engine.threads import building, one_blas_thread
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
FEWEST_FOR_GRADIENTS = 50  # with fewer, the first window would have under two draws
_SHORTEST_FIRST_TUNING = 500  # a metric from fewer costs a run more than the iterations that it saves


def warm_up(chains: Chains, iterations: int) -> None:
    """A first tuning of the gradient plan may run longer than asked; the counter moves by what was asked."""
    if not chains.automatic:
        chains.get_ready()  # no later plan can replace this one
    if not iterations:
        return
    first = chains.automatic and iterations >= FEWEST_FOR_GRADIENTS and not chains.is_warm
    length, end = max(iterations, _SHORTEST_FIRST_TUNING * first), chains.iteration + iterations
    chains.findings = [] if first else chains.findings
    with one_blas_thread(), Progress("adapting", length) as progress:
        try:
            _tune_and_choose(chains, first, length, progress)
            chains.is_warm |= first
        finally:
            chains.iteration = min(chains.iteration, end)


def _tune_and_choose(chains: Chains, first: bool, length: int, progress: Progress) -> None:
    before, search = chains.iteration, None
    try:
        if first:
            chains.replan(Planning.GRADIENT)
            chains.get_ready()
            search = dispersal.disperse(chains)
        is_open = Planning.GRADIENT in chains.planned and Planning.GIBBS_BESIDE not in chains.planned
        watched = contest.watched_slots(chains.plan) if is_open else NO_SLOTS
        draws = _tune(chains, _FROM_AFAR if length >= FEWEST_FOR_GRADIENTS else _STEPS_ONLY, length, progress, watched)
    finally:
        if first and chains.iteration == before:  # interrupted: the plan has no step size, and would not move
            chains.drop_plan()
    if is_open:
        incumbent = contest.measure(chains, watched, draws)
        for offer in contest.OFFERS if first else [contest.gibbs_beside]:
            with building():
                challenger = offer(incumbent)
            if challenger:
                incumbent = _challenge(chains, incumbent, challenger, length, progress)
    if first and dispersal.connect(chains, search):
        chains.run(length // 10, None, progress)  # in which the chains spread over the modes


def _tune(chains: Chains, schedule: Schedule, length: int, progress: Progress, watched: np.ndarray) -> np.ndarray:
    """Returns the watched slots' draws in the last window."""
    begin = 0
    for phase, share in schedule:
        end = round(share * length)
        draws = chains.run_window(end - begin, phase, progress, watched if end == length else NO_SLOTS)
        begin = end
    return draws


def _challenge(chains: Chains, incumbent: Trial, challenger: Challenger, length: int, progress: Progress) -> Trial:
    """Leaves the chains with the better plan, and returns its trial. If interrupted, they keep the incumbent."""
    earlier, won, watched = chains.bookmark(), False, incumbent.slots
    try:
        chains.replan(challenger.planning, challenger.options)
        if challenger.planning is Planning.GRADIENT:
            draws = _tune(chains, _FROM_AFAR, length, progress, watched)
        else:
            if paths := chains.plan.hamiltonian:  # conjugate draws alone have nothing to tune
                _tune(chains, _FROM_THE_BULK, length // 2, progress, NO_SLOTS)
                for state in chains.states:
                    paths.share_with(state, sum(update.work(state) for update in chains.plan.gibbs))
            draws = chains.run_window(incumbent.draws.shape[1], None, progress, watched)
        trial = contest.measure(chains, watched, draws)
        won, finding = contest.judge(incumbent, challenger, trial)
        chains.findings.append(finding)
    finally:
        if not won:
            chains.return_to(earlier)
    return trial if won else incumbent
