"""A script's monitors, which stay set over many updates and may each have their own start and thinning."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from pyjags_lite.errors import JagsError
from pyjags_lite.formats import Trace, write_traces
from pyjags_lite.formats.disk import replacing
from pyjags_lite.formats.dump import r_array
from pyjags_lite.model import Model
from pyjags_lite.posterior import Samples
from pyjags_lite.posterior.fit import require
from pyjags_lite.posterior.monitor import Monitor
from pyjags_lite.runs.runner import MOST_KEPT

_KINDS = ("trace", "mean", "variance")
_DIC_KINDS = {"deviance": ("trace", "mean"), "pD": ("trace", "mean"), "popt": ("mean",), "WAIC": ("mean",)}
_VALUES_AT_ONCE = 20_000_000


@dataclass(eq=False)
class Recorder:
    """Keeps iterations ``due``, ``due + thin`` and so on. A ``pooled`` one has one set of values for all chains."""

    name: str
    kind: str
    thin: int
    due: int
    pooled: bool
    size: int
    columns: list[str] = field(default_factory=list)
    layout: Monitor | None = None
    count: int = 0
    _blocks: list[np.ndarray] = field(default_factory=list)
    _iterations: list[np.ndarray] = field(default_factory=list)
    _mean: np.ndarray | float = 0.0
    _squares: np.ndarray | float = 0.0

    def take(self, samples: Samples, iterations: np.ndarray) -> None:
        wanted = (iterations >= self.due) & ((iterations - self.due) % self.thin == 0)
        if not wanted.any():
            return
        self.due = int(iterations[wanted][-1]) + self.thin
        if self.pooled:
            return self._take_pooled(samples, iterations, wanted)
        first = 0
        for self.layout in samples.monitors:
            if self.layout.text == self.name:
                break
            first += len(self.layout.positions)
        self.columns = samples.columns[first : first + self.size]
        self._add(samples.draws[:, wanted, first : first + self.size], iterations[wanted])

    def _take_pooled(self, samples: Samples, iterations: np.ndarray, wanted: np.ndarray) -> None:
        fit = require(samples.fit, self.name)
        if self.kind == "trace":
            kept = np.isin(samples.iterations, fit.iterations)
            draws = np.arange(samples.n_chains * len(fit.iterations))
            others, rng = np.roll(draws, len(fit.iterations)), np.random.default_rng(self.due)
            values = fit.divergence(None, draws, others, rng).sum(axis=1).reshape(samples.n_chains, -1).mean(axis=0)
            self.columns = [self.name]
            return self._add(values[None, wanted[kept], None], iterations[kept & wanted])
        terms = fit.log_likelihood(None, True)
        self.columns, count = list(terms.names), int(wanted.sum())
        if self.name == "WAIC":
            return self._merge(terms.pointwise.mean(axis=1), terms.pointwise.var(axis=1) * count, count)
        values = -2 * terms.pointwise.mean(axis=(0, 1))
        if self.name != "deviance":
            values = samples.dic(penalty=self.name).pointwise.to_numpy() - values
        self._merge(values[None], 0.0, count)

    def _add(self, draws: np.ndarray, iterations: np.ndarray) -> None:
        if self.kind == "trace":
            self._blocks.append(draws)
            self._iterations.append(iterations)
            self.count += len(iterations)
        else:
            self._merge(draws.mean(axis=1), draws.var(axis=1) * len(iterations), len(iterations))

    def _merge(self, mean: np.ndarray, squares: np.ndarray | float, count: int) -> None:
        shift, share = mean - self._mean, count / (self.count + count)
        self._squares = self._squares + squares + shift**2 * self.count * share
        self._mean = self._mean + shift * share
        self.count += count

    def values(self) -> np.ndarray:
        """(chain, draw, column) for a trace, and otherwise (chain, column)."""
        if self.kind == "trace":
            return np.concatenate(self._blocks, axis=1)
        variance = np.asarray(self._squares / ((self.count - 1) or math.nan))
        if self.pooled and self.name == "WAIC":  # the penalty: the variance of each log density within a chain
            return variance.mean(axis=0, keepdims=True)
        return np.asarray(self._mean) if self.kind == "mean" else variance

    def traces(self) -> Iterator[Trace]:
        draws, iterations = self.values(), np.concatenate(self._iterations)
        return (Trace(name, draws[:, :, column], iterations) for column, name in enumerate(self.columns))

    def array(self) -> np.ndarray:
        """In R's layout: the dimensions of what is monitored, then any iterations, then any chains."""
        values = self.values().T
        if self.layout is None:
            return values[..., 0]
        index = np.unravel_index(self.layout.positions, shape := self.layout.shape or (1,), order="F")
        if "[" in self.name:
            index = tuple(along - along.min() for along in index)
            shape = tuple(int(along.max()) + 1 for along in index)
        array = np.full((*shape, *values.shape[1:]), np.nan)
        array[index] = values
        return array


class Recorders:
    """The monitors of one model, in the order in which they were set, and the script's count of iterations."""

    def __init__(self, model: Model) -> None:
        self._model, self.iteration = model, 0
        self._recorders: dict[tuple[str, str], Recorder] = {}

    def add(self, name: str, kind: str, thin: int) -> None:
        graph = self._model.graph
        of_dic = name in _DIC_KINDS and name not in graph.shapes
        if kind not in (kinds := _DIC_KINDS[name] if of_dic else _KINDS):
            raise JagsError(f"{name} has no monitor of type {kind}", cure=f"Choose from {', '.join(kinds)}.")
        if (name, kind) in self._recorders:
            raise JagsError("it is already set")
        if thin < 1:
            raise JagsError("thin is 0, but must be at least 1")
        if of_dic and not graph.sizes.observed:
            raise JagsError("the model has no observed stochastic node")
        if of_dic and name in ("pD", "popt") and self._model.n_chains < 2:
            raise JagsError(f"{name} compares chains", cure="Use compile, nchains(2).")
        pooled, size = of_dic and (name, kind) != ("deviance", "trace"), 1 if of_dic else len(graph.elements(name))
        self._recorders[name, kind] = Recorder(name, kind, thin, self.iteration + 1, pooled, size)

    def remove(self, name: str, kind: str) -> bool:
        return self._recorders.pop((name, kind), None) is not None

    def filled(self, name: str = "*") -> list[Recorder]:
        return [recorder for recorder in self._recorders.values() if recorder.count and name in ("*", recorder.name)]

    def update(self, count: int) -> None:
        end, recorders = self.iteration + count, list(self._recorders.values())
        names = [recorder.name for recorder in recorders if not recorder.pooled] or ["deviance"]
        while (first := min((recorder.due for recorder in recorders), default=end + 1)) <= end:
            # The coarsest grid that holds every monitor's iterations. A run keeps the last of each `step`.
            step = math.gcd(*[r.thin for r in recorders], *[r.due - first for r in recorders])
            kept = min((end - first) // step + 1, self._most_draws())
            if first - self.iteration < step:
                step, kept = 1, 1
            self._model.update(first - self.iteration - step)
            samples, iterations = self._model.sample(names, kept * step, thin=step), first + step * np.arange(kept)
            self.iteration = int(iterations[-1])
            for recorder in recorders:
                recorder.take(samples, iterations)
        self._model.update(end - self.iteration)
        self.iteration = end

    def _most_draws(self) -> int:
        recorders = self._recorders.values()
        most = _VALUES_AT_ONCE // sum(recorder.size for recorder in recorders)
        if any(recorder.pooled and recorder.kind == "trace" for recorder in recorders):
            most = min(most, MOST_KEPT)  # so that every draw has its parameters
        return max(1, most // self._model.n_chains)


def write_coda_files(recorders: Sequence[Recorder], stem: str) -> None:
    for pooled in (False, True):
        chosen = [recorder for recorder in recorders if recorder.pooled == pooled]
        if traces := [trace for recorder in chosen if recorder.kind == "trace" for trace in recorder.traces()]:
            write_traces(stem, traces, pooled)
        if tables := [recorder for recorder in chosen if recorder.kind != "trace"]:
            names = [name for recorder in tables for name in recorder.columns]
            for chain, row in enumerate(np.hstack([recorder.values() for recorder in tables]), 0 if pooled else 1):
                texts = (f"{value:g}".replace("nan", "NA").replace("inf", "Inf") for value in row)
                with replacing(f"{stem}table{chain}.txt") as file:
                    file.write("".join(f"{name} {text}\n" for name, text in zip(names, texts, strict=True)).encode())


def write_list(recorders: Sequence[Recorder], kind: str, path: str) -> None:
    members = [f"`{recorder.name}` = {r_array(recorder.array())}" for recorder in recorders if recorder.kind == kind]
    with replacing(path) as file:
        file.write("`{}` <-\nlist({})\n".format(kind, ",\n".join(members)).encode())
