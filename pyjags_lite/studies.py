"""Many fits of one model to different data sets, at home or on an executor."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from typing import Any

import numpy as np

from pyjags_lite.checks import MAX_SEED, whole
from pyjags_lite.engine.progress import Progress
from pyjags_lite.errors import JagsError, JagsWarning
from pyjags_lite.formats import Values, as_values
from pyjags_lite.formats.disk import FilePath
from pyjags_lite.model import MAX_CHAINS, jags_model
from pyjags_lite.posterior.samples import Samples
from pyjags_lite.runs import remote
from pyjags_lite.runs.arguments import Names, chains_for, draw_count, inits_by_chain, monitored
from pyjags_lite.syntax import parse, read_model


def fit_many(
    model: FilePath,
    datasets: Iterable[Any],
    names: Names = None,
    n_iter: int = 1000,
    n_burnin: int = 0,
    thin: int = 1,
    *,
    inits: Any = None,
    n_chains: int | None = None,
    n_adapt: int = 1000,
    seed: int | None = None,
    samplers: str = "auto",
    summarise: Callable[[Samples], Any] | None = None,
    executor: Any = None,
) -> list[Any]:
    """For each data set its ``Samples``, or what ``summarise`` makes of them, or the ``JagsError`` that it caused.

    A fit's stream comes from the seed and its place in the list, so it does not matter where the fit runs.
    """
    if isinstance(datasets, str | Mapping) or hasattr(datasets, "columns") or not isinstance(datasets, Iterable):
        raise JagsError("datasets must be a list of data sets", cure="For a single one, use jags_model.")
    if summarise is not None and not callable(summarise):
        raise JagsError(f"summarise is {summarise!r:.60}, but must be a function of Samples")
    remote.check_executor(executor)
    draw_count(n_iter, thin)
    parse(code := read_model(model))
    inits, n_chains = chains_for(inits, n_chains)
    n_chains = whole("n_chains", n_chains, 1, MAX_CHAINS)
    # Files are read, and inits called, here: a worker may see neither.
    sets = [(as_values(data), inits_by_chain(inits, n_chains)) for data in datasets]
    streams = np.random.SeedSequence(None if seed is None else whole("seed", seed, 0, MAX_SEED)).spawn(len(sets))
    run = monitored(names), n_iter, n_burnin, thin
    calls = (
        (code, data, (starts, n_chains, n_adapt, _seed(stream), samplers), run, summarise)
        for (data, starts), stream in zip(sets, streams, strict=True)
    )
    fits = []
    with closing(remote.results(executor, _fit, calls)) as done, Progress("fitting", len(sets)) as progress:
        for fit in done:
            fits.append(fit)
            progress.advance(1)
    _report_failures(fits)
    return fits


def _seed(stream: np.random.SeedSequence) -> int:
    return int(stream.generate_state(1, np.uint64)[0])


def _fit(
    code: str, data: Values, start: tuple[Any, ...], run: tuple[Any, ...], summarise: Callable[[Samples], Any] | None
) -> Any:
    try:
        samples = jags_model(code, data, *start).sample(*run)
        return summarise(samples) if summarise else samples
    except JagsError as error:
        return error.with_traceback(None)  # which would keep the whole model alive


def _report_failures(fits: list[Any]) -> None:
    """One bad data set must not cost the other fits."""
    failed = [number for number, fit in enumerate(fits) if isinstance(fit, JagsError)]
    if fits and len(failed) == len(fits):
        raise fits[0]
    if failed:
        problem = f"{len(failed):,} of {len(fits):,} fits failed, and their results are the errors."
        warnings.warn(f"{problem} That of datasets[{failed[0]}] is:\n{fits[failed[0]]}", JagsWarning, 3)
