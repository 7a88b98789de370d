"""``jags_model``: the one place that strings the stages together."""

import math
import os
import threading
from typing import Any

import numpy as np
lazy import pandas as pd

from pyjags_lite.checks import MAX_SEED, at_least, file_path, whole
from pyjags_lite.engine.progress import Progress
from pyjags_lite.engine.recording import Recording
from pyjags_lite.errors import JagsError, warn
from pyjags_lite.formats import as_values, read_archive, write_archive
from pyjags_lite.formats.disk import FilePath
from pyjags_lite.graph.inspection.view import GraphView
from pyjags_lite.posterior.samples import Samples
from pyjags_lite.quiet import quietly
from pyjags_lite.runs import remote, saving, until
from pyjags_lite.runs.arguments import Names, chains_for, draw_count, inits_by_chain, monitored
from pyjags_lite.runs.checkpoints import Checkpoint, Request
from pyjags_lite.runs.moments import Moments, accumulate
from pyjags_lite.runs.runner import Runner
from pyjags_lite.runs.source import Packet, Source
from pyjags_lite.syntax import read_model
lazy from pyjags_lite.engine.report import plan_table

MAX_CHAINS = 1000


class Model:
    """A compiled model and its chains. ``jags_model`` makes one, starts it and adapts it."""

    def __init__(
        self, model: FilePath, data: Any = None, n_chains: int = 4, seed: int | None = None, samplers: str = "auto"
    ) -> None:
        if samplers not in ("auto", "gibbs"):
            raise JagsError(f'samplers is {samplers!r}, but must be "auto" or "gibbs"')
        n_chains = whole("n_chains", n_chains, 1, MAX_CHAINS)
        entropy: Any = np.random.SeedSequence().entropy if seed is None else whole("seed", seed, 0, MAX_SEED)
        source = Source(read_model(model), as_values(data), entropy, seed is not None)
        self._adopt(Runner(source, n_chains, samplers == "auto"))
        for unused in self._runner.compiled.unused:
            warn(unused.message)

    def _adopt(self, runner: Runner) -> Model:
        self._runner = runner
        self._lock = threading.RLock()  # native code must not have its memory moved by another thread
        return self

    @property
    def code(self) -> str:
        """The model's text."""
        return self._runner.source.code

    @property
    def n_chains(self) -> int:
        return self._runner.n_chains

    @property
    def iteration(self) -> int:
        """How many iterations have run."""
        return self._runner.iteration

    @property
    def graph(self) -> GraphView:
        """The directed graph: parents, children, sizes and a drawing."""
        return GraphView(self._runner.compiled)

    def data(self) -> dict[str, Any]:
        """Copies of the data that the model uses, with labels as their codes and the data block's results."""
        source = self._runner.source
        return {name: a.copy() if a.ndim else a.item() for name, a in (source.data.arrays | source.derived).items()}

    def initialize(self, inits: Any = None) -> None:
        """Start every chain afresh, from ``inits`` where they give values."""
        with self._lock:
            self._runner.start(inits_by_chain(inits, self.n_chains))

    def adapt(self, n_iter: int = 1000) -> None:
        """Tune the samplers for this many more iterations."""
        with self._lock, quietly():
            self._runner.adapt(whole("n_iter", n_iter))

    def update(self, n_iter: int = 1, *, executor: Any = None) -> None:
        """Run and discard this many iterations."""
        n_iter = whole("n_iter", n_iter)
        remote.check_executor(executor)
        with self._lock, quietly(), Progress("updating", n_iter) as progress:
            self._run(n_iter, None, progress, executor)

    def sample(
        self,
        names: Names = None,
        n_iter: int = 1000,
        n_burnin: int = 0,
        thin: int = 1,
        *,
        checkpoint: FilePath | None = None,
        checkpoint_seconds: float = 60,
        executor: Any = None,
    ) -> Samples:
        """Continue the chains, and return every ``thin``-th of ``n_iter`` iterations after the burn-in.

        With ``checkpoint``, a directory, the draws go to disk and the same call resumes a run that was cut short.
        With ``executor``, from ``concurrent.futures`` or Dask, the chains run there and make the same draws.
        """
        request = Request(monitored(names), whole("n_burnin", n_burnin), *draw_count(n_iter, thin))
        seconds = at_least("checkpoint_seconds", checkpoint_seconds, 0)
        remote.check_executor(executor)
        with self._lock, quietly():
            if checkpoint is None:
                origin = self.iteration + request.n_burnin
                recording = self._runner.recording(request.names, origin, request.count, request.thin)
                self._record(recording, executor)
            else:
                recording = self._record_to(Checkpoint(file_path("checkpoint", checkpoint), seconds), request, executor)
            samples, self._runner.unfinished = self._runner.samples(recording), None
            return samples

    def _record_to(self, checkpoint: Checkpoint, request: Request, executor: Any) -> Recording:
        self._runner.monitoring(request.names)  # a wrong name must leave no directory behind
        with checkpoint.claimed():
            checkpoint.begin(self._runner, request)
            self._runner = checkpoint.runner
            try:
                self._record(checkpoint.recording, executor, checkpoint)
            except KeyboardInterrupt, SystemExit:
                checkpoint.write()
                raise
            checkpoint.write()
            checkpoint.release()
        return checkpoint.recording

    def _record(self, recording: Recording, executor: Any, checkpoint: Checkpoint | None = None) -> None:
        self._runner.unfinished, end = recording, recording.origin + recording.thin * recording.draws.shape[1]
        with Progress("sampling", end - self.iteration, checkpoint.write_if_due if checkpoint else None) as progress:
            self._run(max(recording.origin - self.iteration, 0), None, progress, executor)
            self._run(end - self.iteration, recording, progress, executor)

    def _run(self, iterations: int, recording: Recording | None, progress: Progress, executor: Any) -> None:
        if executor is None:
            self._runner.chains.run(iterations, recording, progress)
        else:
            remote.run(self._runner, executor, iterations, recording, progress)

    def partial_samples(self) -> Samples:
        """The draws of the last run, if Ctrl-C or an error cut it short."""
        with self._lock:
            recording = self._runner.unfinished
            if recording is None:
                raise JagsError("no run was cut short", cure="A run that finishes returns its draws itself.")
            if not recording.count:
                raise JagsError("the last run stopped before its first draw", cure="Sample again.")
            return self._runner.samples(recording)

    def moments(self, names: Names = None, n_iter: int = 1000, thin: int = 1) -> Moments:
        """Continue the chains, keeping only each column's mean and variance."""
        with self._lock, quietly():
            return accumulate(self._runner, monitored(names), *draw_count(n_iter, thin))

    def sample_until(
        self, names: Names = None, *, ess: float = 400, r_hat: float = 1.01, max_seconds: float = 600
    ) -> until.Outcome:
        """Sample until every column has ``ess`` effective draws and at most ``r_hat``, or the time is up."""
        targets = at_least("ess", ess, 0), at_least("r_hat", r_hat, 1), at_least("max_seconds", max_seconds, 0)
        if math.isinf(ess):
            raise JagsError("ess is infinite, which no run can meet", cure="Give a finite target.")
        with self._lock, quietly():
            return until.sample_until(self._runner, monitored(names), *targets)

    def state(self) -> list[dict[str, Any]]:
        """Each chain's current values, in a form that ``inits`` accepts."""
        with self._lock:
            values = self._runner.values()
        return [{name: a.item() if a.shape == (1,) else a for name, a in chain.items()} for chain in values]

    def samplers(self, *, explain: bool = False) -> pd.DataFrame:
        """Which method updates which nodes, and why. ``explain`` adds what was passed over, and what warm-up found."""

        with self._lock:
            return plan_table(self._runner.chains, explain)

    def save(self, path: FilePath) -> None:
        """Write the model, its data and its chains, for ``load_model``."""
        write_archive(file_path("path", path), saving.KIND, *self.__getstate__())

    def __getstate__(self) -> Packet:
        with self._lock:
            return saving.pack(self._runner)

    def __setstate__(self, packet: Packet) -> None:
        with quietly():
            self._adopt(saving.unpack(*packet))

    def __repr__(self) -> str:
        unknown, observed = self._runner.node_counts()
        chains = f"{self.n_chains} chain{'s' * (self.n_chains > 1)}"
        where = f"at iteration {self.iteration:,}" if self._runner.started else "not started"
        return f"<Model: {unknown:,} unobserved and {observed:,} observed values; {chains}, {where}>"


def jags_model(
    model: FilePath,
    data: Any = None,
    inits: Any = None,
    n_chains: int | None = None,
    n_adapt: int = 1000,
    seed: int | None = None,
    samplers: str = "auto",
) -> Model:
    """Compile a model, given as its text or its path, then start its chains and adapt them.

    Without ``n_chains`` there are 4 chains, or one for each set in a list of ``inits``.
    """
    n_adapt = whole("n_adapt", n_adapt)
    inits, n_chains = chains_for(inits, n_chains)
    compiled = Model(model, data, n_chains, seed, samplers)
    compiled.initialize(inits)
    compiled.adapt(n_adapt)
    return compiled


def coda_samples(model: Model, names: Names, n_iter: int, thin: int = 1) -> Samples:
    """``model.sample``, under rjags's name."""
    return model.sample(names, n_iter, thin=thin)


def load_model(path: FilePath) -> Model:
    """The model that ``save`` wrote, or that of a checkpoint, whose draws are then its ``partial_samples()``."""
    path = file_path("path", path)
    if os.path.isdir(path):
        checkpoint = Checkpoint(path)
        with quietly():
            checkpoint.load()
        runner = checkpoint.runner
        runner.unfinished = checkpoint.recording
    else:
        with saving.reading(path), quietly():
            runner = saving.unpack(*read_archive(path, saving.KIND))
    return Model.__new__(Model)._adopt(runner)
