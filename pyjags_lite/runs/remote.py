"""Runs chains on a ``concurrent.futures`` executor or a Dask client.

A task is one chain for one leg of the run, and carries all that it needs. So any worker can take it, a lost one can be
done again, and between legs the model at home is whole.
"""

import itertools
import math
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from pyjags_lite.engine.progress import Progress
from pyjags_lite.engine.recording import Recording
from pyjags_lite.engine.threads import uninterrupted
from pyjags_lite.errors import JagsError
from pyjags_lite.runs import saving
from pyjags_lite.runs.runner import Runner
from pyjags_lite.runs.source import Packet

_LEG_SECONDS, _FIRST_LEG, _MOST_GROWTH = 20.0, 100, 300
_LEG_NUMBERS = 20_000_000  # that one task may send back


def check_executor(executor: Any) -> None:
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        cure = "Give a concurrent.futures executor, such as ProcessPoolExecutor(), or a dask.distributed Client."
        raise JagsError(f"executor is {executor!r:.60}, which cannot run tasks", cure=cure)


class _Call:
    """Opaque to Dask, which would otherwise search the arguments for tasks, and merge calls that look alike."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments = function, arguments


def _perform(call: _Call) -> Any:
    return call.function(*call.arguments)


def results(executor: Any, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> Generator[Any]:
    """The result of each call, in order; made here if ``executor`` is None. Closing this cancels those that wait."""
    if executor is None:
        yield from itertools.starmap(function, calls)
        return
    options = {"pure": False} if hasattr(executor, "get_executor") else {}
    futures: list[Any] = []
    try:
        for arguments in calls:
            futures.append(executor.submit(_perform, _Call(function, arguments), **options))
        futures.reverse()
        while futures:
            yield futures[-1].result()
            futures.pop()
    finally:
        for future in futures:
            future.cancel()


class _Watch(NamedTuple):
    names: tuple[str, ...] | None
    origin: int
    thin: int
    stride: int


class _Leg(NamedTuple):
    slots: np.ndarray
    draws: np.ndarray
    kept: np.ndarray
    statistics: np.ndarray
    seconds: float


def _run_leg(packet: Packet, iterations: int, watch: _Watch | None) -> _Leg:
    runner = saving.unpack_exactly(*packet)
    if runner is None:
        problem = "a worker has another version of pyjags-lite, NumPy or SciPy, so it cannot continue these chains"
        raise JagsError(problem, cure="Install the same versions on every machine.")
    chains, recording = runner.chains, None
    draws = kept = statistics = np.empty((1, 0, 0))
    if watch:
        names, origin, thin, stride = watch
        first, last = (chains.iteration - origin) // thin, (chains.iteration + iterations - origin) // thin
        # Rows are counted from the last kept draw, so that the same ones are kept as at home.
        skipped, monitoring = first - first % stride if stride else first, runner.monitoring(names)
        draws = np.empty((1, last - skipped, len(monitoring.slots)))
        kept = np.empty((1, (last - skipped) // stride if stride else 0, len(runner.joint.coordinates)))
        statistics = np.zeros((1, last - skipped, 1))
        recording = Recording(monitoring, origin + skipped * thin, thin, draws, stride, kept, statistics=statistics)
        draws, statistics = draws[:, first - skipped :], statistics[:, first - skipped :]
    with Progress("", iterations, shown=False) as progress:
        chains.run(1, recording, progress)  # which compiles, and would spoil the timing
        began = time.perf_counter()
        chains.run(iterations - 1, recording, progress)
    return _Leg(saving.chain_slots(chains)[0], draws[0], kept[0], statistics[0], time.perf_counter() - began)


def run(runner: Runner, executor: Any, iterations: int, recording: Recording | None, progress: Progress) -> None:
    """Like ``Chains.run``."""
    chains = runner.chains
    end, leg, longest, watch = chains.iteration + iterations, _FIRST_LEG, math.inf, None
    if recording:
        watch = _Watch(runner.names_of(recording.monitoring), recording.origin, recording.thin, recording.stride)
        longest = recording.thin * max(1, _LEG_NUMBERS // (recording.draws.shape[2] + 1))
    while leg := int(min(leg, longest, end - chains.iteration)):
        chains.plan  # noqa: B018 (makes it, so that the slots sent back have their places)
        header, arrays = saving.pack(runner, by_name=False)
        packets = [(header | {"n_chains": 1}, arrays | {"slots": slots[None]}) for slots in arrays["slots"]]
        with closing(results(executor, _run_leg, [(packet, leg, watch) for packet in packets])) as done:
            legs: list[_Leg] = list(done)
        with uninterrupted():
            saving.set_chain_slots(chains, np.array([one.slots for one in legs]))
            chains.iteration += leg
            if recording:
                _store(recording, legs)
        progress.advance(leg)
        leg = max(1, int(leg * min(_LEG_SECONDS / max(1e-9, *[one.seconds for one in legs]), _MOST_GROWTH)))


def _store(recording: Recording, legs: list[_Leg]) -> None:
    first = recording.count
    for chain, leg in enumerate(legs):
        recording.draws[chain, first : first + len(leg.draws)] = leg.draws
        if recording.statistics is not None:
            recording.statistics[chain, first : first + len(leg.draws)] = leg.statistics
        if len(leg.kept):
            recording.kept[chain, first // recording.stride :][: len(leg.kept)] = leg.kept
    recording.count += len(legs[0].draws)
