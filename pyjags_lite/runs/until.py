"""Sampling until the draws meet a target, or the time is up."""

import math
import time
from dataclasses import dataclass

from pyjags_lite.engine.progress import Progress
from pyjags_lite.posterior.convergence import Convergence
from pyjags_lite.posterior.samples import Samples
from pyjags_lite.posterior.verdict.findings import Cause
from pyjags_lite.runs.runner import Runner, memory_limit

_FIRST_ROUND = 1000
_DRAWS_PER_EFFECTIVE = 25  # more than this add little, and are thinned away
_MOST_RETRIES, _RETRY_GROWTH = 2, 4.0  # further rounds for a fault that is not in the monitored columns
_LEAST_GROWTH, _MOST_GROWTH, _MARGIN = 2.0, 10.0, 1.4


@dataclass(frozen=True, repr=False)
class Outcome:
    """True if the targets were met."""

    samples: Samples
    convergence: Convergence
    seconds: float

    @property
    def converged(self) -> bool:
        return self.convergence.converged

    def __bool__(self) -> bool:
        return self.converged

    def __repr__(self) -> str:
        first, last = self.samples.iterations[[0, -1]]
        return f"Kept iterations {first:,} to {last:,}, after {self.seconds:.1f} s.\n{self.convergence}"


class _OutOfTime(Exception):
    pass


def sample_until(runner: Runner, names: tuple[str, ...] | None, ess: float, r_hat: float, seconds: float) -> Outcome:
    """Each round is at least twice as long as the last, and has all before it as its burn-in."""
    began, chains = time.monotonic(), runner.chains
    fitting = memory_limit() / 16 / (8 * runner.n_chains * (len(runner.monitoring(names).slots) + 1))
    most_draws = max(4, min(max(_FIRST_ROUND, _DRAWS_PER_EFFECTIVE * ess / runner.n_chains), fitting))
    length, best, retries = _FIRST_ROUND, None, 0

    def check_time() -> None:
        if time.monotonic() - began >= seconds:
            raise _OutOfTime

    while True:
        thin, origin = math.ceil(length / most_draws), chains.iteration
        recording = runner.unfinished = runner.recording(names, origin, length // thin, thin)
        try:
            with Progress("sampling", length, check_time) as progress:
                chains.run(length // thin * thin, recording, progress)
        except _OutOfTime:
            pass
        runner.unfinished = None
        if best is None and not recording.count:  # the time ran out before the first draw
            chains.run(origin + thin - chains.iteration, recording, Progress("sampling", thin, shown=False))
        if best is None or recording.count * thin > best[0]:
            samples = runner.samples(recording)
            best = recording.count * thin, samples, samples.convergence(ess, r_hat)
        verdict, elapsed = best[2], time.monotonic() - began
        retries += not verdict.failing
        if verdict or elapsed >= seconds or retries > _MOST_RETRIES or _is_hopeless(verdict):
            return Outcome(best[1], verdict, elapsed)
        wanted = _MARGIN * ess / verdict.min_ess if verdict.failing else _RETRY_GROWTH
        length = round(length * min(max(wanted, _LEAST_GROWTH), _MOST_GROWTH))


def _is_hopeless(verdict: Convergence) -> bool:
    """Whether more draws cannot change it."""
    causes = {finding.cause for finding in verdict.findings if finding.fails}
    only_diverged = causes == {Cause.DIVERGENCES} and not verdict.failing
    return math.isnan(verdict.min_ess) or Cause.LABEL_SWITCHING in causes or only_diverged
