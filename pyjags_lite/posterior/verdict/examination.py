"""The checks that need the model, on a bounded share of the kept draws. None depends on the verdict's targets."""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy

from pyjags_lite.errors import JagsError
from pyjags_lite.posterior import diagnostics
from pyjags_lite.posterior.fit import Anatomy, Fit
from pyjags_lite.posterior.verdict import chains, priors
from pyjags_lite.posterior.verdict.findings import Cause, Finding, as_series, evenly, together
from pyjags_lite.posterior.verdict.ridges import Ridge, find_ridges

_WORK, _EXPORT_WORK = 4_000_000, 200_000_000  # values of the density, for the verdict's draws and for a file's
_FEWEST_DRAWS, _MOST_DRAWS = 25, 2000  # in each chain, and in all
_MOST_PRIORS, _MOST_CLIMBED, _MOST_COLUMNS = 100, 40, 200
_POINTS_FOR_A_PRIOR = 100
_RARELY, _OFTEN = 0.001, 0.02  # shares of the iterations that diverge
_WITH_HOPS = 10  # times as many may, since hops lead into the sharp parts and out again


class Examination(NamedTuple):
    findings: tuple[Finding, ...] = ()
    log_density: np.ndarray | None = None  # (chain, draw), NaN at the draws that were left out


class Run(NamedTuple):
    draws: np.ndarray  # (chain, draw, column), of what was monitored
    names: Collection[str]  # of those columns
    iterations: np.ndarray
    divergences: np.ndarray | None  # (chain, draw)
    has_hops: bool


def _flat(draws: np.ndarray) -> np.ndarray:
    return draws.reshape(draws.shape[0] * draws.shape[1], draws.shape[2])


def _spread_out(values: np.ndarray, kept: np.ndarray, iterations: np.ndarray) -> np.ndarray:
    table = np.full((len(values) // len(kept), len(iterations)), np.nan)
    table[:, np.searchsorted(iterations, kept)] = values.reshape(-1, len(kept))
    return table


def log_density(fit: Fit | None, iterations: np.ndarray) -> np.ndarray | None:
    """(chain, draw), at all the kept draws unless that would take long."""
    if fit is not None:
        with suppress(JagsError), fit.anatomy() as anatomy:  # too large, or it names a law that is not registered
            kept, draws = anatomy.iterations, anatomy.draws
            chosen = evenly(len(kept), max(_FEWEST_DRAWS, _EXPORT_WORK // anatomy.work // len(draws)))
            return _spread_out(anatomy.log_density(_flat(draws[:, chosen]))[0], kept[chosen], iterations)
    return None


def examine(fit: Fit | None, run: Run) -> Examination:
    if fit is not None:
        # Algebra can fail on draws near the ends of the doubles, which the verdict reports by itself.
        with suppress(JagsError, np.linalg.LinAlgError), fit.anatomy() as anatomy:
            if len(anatomy.iterations) >= _FEWEST_DRAWS and anatomy.draws.size:
                examiner = _Examiner(anatomy, run)
                heights = _spread_out(examiner.heights.ravel(), examiner.iterations, run.iterations)
                return Examination((*_divergences(run, examiner), *examiner.findings()), heights)
    return Examination(tuple(_divergences(run, None)))


def _divergences(run: Run, examiner: _Examiner | None) -> Iterator[Finding]:
    if run.divergences is None:
        return
    thin = run.iterations[1] - run.iterations[0] if len(run.iterations) > 1 else 1
    count, total = run.divergences.sum(), run.divergences.size * thin
    share = count / total / (_WITH_HOPS if run.has_hops else 1)
    if count > 2 and share > _RARELY:
        where, often = examiner.place_of(run.divergences > 0) if examiner else "", bool(share > _OFTEN)
        yield Finding(
            Cause.DIVERGENCES,
            f"{count:,.0f} of {total:,} Hamiltonian paths diverged{where}. The posterior is too sharp there for the "
            f"steps, so that part {'is' if often else 'may be'} explored poorly. Adapt for longer, use a prior that "
            'keeps away from there, or compare with samplers="gibbs".',
            often,
        )


class _Examiner:
    def __init__(self, anatomy: Anatomy, run: Run) -> None:
        self._anatomy, self._run, self._monitored, kept = anatomy, run, set(run.names), anatomy.iterations
        most = min(_MOST_DRAWS, _WORK // anatomy.work) // len(anatomy.draws)
        chosen = evenly(len(kept), max(most, 2 * _FEWEST_DRAWS))
        self.iterations, self._draws = kept[chosen], anatomy.draws[:, chosen]
        self._points = _flat(self._draws)
        self._values = anatomy.values(self._points).reshape(self._draws.shape)
        self.heights, self._fits = (part.reshape(self._draws.shape[:2]) for part in anatomy.log_density(self._points))
        self._moving = anatomy.continuous & (self._points.std(axis=0) > 0) & np.isfinite(self._values).all(axis=(0, 1))

    def _smallest(self, marks: np.ndarray, most: int) -> np.ndarray:
        """Of the marked columns, first those of the smallest variables: a model's top level is among them."""
        columns, variables = np.flatnonzero(marks), self._anatomy.variables
        return columns[np.argsort(np.bincount(variables)[variables[columns]], kind="stable")[:most]]

    def findings(self) -> Iterator[Finding]:
        anatomy, values = self._anatomy, _flat(self._values)
        affordable = max(8, 5 * _WORK // (_POINTS_FOR_A_PRIOR * anatomy.work))
        tops = self._smallest(self._moving & anatomy.priors.fixed, min(_MOST_PRIORS, affordable))
        apart, fit_r_hat = self._apart(), float(chains.r_hats(self._fits[:, :, None])[0])
        if fit_r_hat > chains.FAR_APART or not len(tops):  # a stuck chain says nothing of the priors
            yield from self._unmonitored(apart, False, fit_r_hat)
            return
        ridges = self._ridges(tops, apart)
        yield from self._unmonitored(apart, bool(ridges), fit_r_hat)
        yield from [self._unidentified(ridge) for ridge in ridges if self._shows(ridge)][:3]
        pressed = priors.pressed(anatomy, tops, self._points[-1], values)
        yield from pressed.values()
        yield from priors.conflicts(anatomy, tops[:_MOST_CLIMBED], self._points, values, pressed)

    def _ridges(self, tops: np.ndarray, apart: Collection[int]) -> list[Ridge]:
        differing = np.array([column for column in tops if column in apart], int)
        drifting = differing[chains.drifts(self._draws[:, :, differing])]
        # Chains in places of their own would make every column that differs seem tied to the others.
        used = slice(None) if len(drifting) == len(differing) else [np.median(self.heights, axis=1).argmax()]
        points, values = _flat(self._draws[used]), _flat(self._values[used])
        few = np.sort(tops[: len(points) // 10])
        return find_ridges(self._anatomy, few, points, values, np.isin(few, drifting)) if len(few) > 1 else []

    def _apart(self) -> dict[int, float]:
        """The continuous columns on which the chains disagree beyond chance, the worst first, with their R-hats."""
        columns = np.flatnonzero(self._moving)
        limit = chains.FAR_APART + 0.05 * math.log10(max(len(columns), 1))  # the largest of many is larger
        rough = np.nan_to_num(diagnostics.r_hat_of_mean(as_series(self._draws[:, :, columns])))
        columns = self._smallest(
            np.isin(np.arange(len(self._moving)), columns[rough > chains.FAR_APART]), _MOST_COLUMNS
        )
        found = chains.r_hats(self._draws[:, :, columns]) if len(columns) else np.zeros(0)
        return {int(columns[i]): float(found[i]) for i in np.argsort(-found) if found[i] > limit}

    def _unmonitored(self, apart: dict[int, float], is_redundant: bool, fit_r_hat: float) -> Iterator[Finding]:
        anatomy, fits_alike = self._anatomy, fit_r_hat <= chains.FAR_APART
        hidden = [column for column in apart if anatomy.name(column) not in self._monitored]
        if hidden and is_redundant:  # its spare nodes may drift, so long as the fit does not
            hidden = list(np.compress(~chains.drifts(self._draws[:, :, hidden]), hidden))
        if hidden and fits_alike and chains.r_hats(self.heights[:, :, None])[0] <= chains.FAR_APART:
            members = {anatomy.variable(c): anatomy.variables == anatomy.variables[c] for c in apart}
            small = {name: self._values[:, :, own] for name, own in members.items() if own.sum() <= _MOST_COLUMNS}
            if names := chains.relabelled(dict(list(small.items())[:12]), True):
                if names := [name for name in names if not self._ignores_order(members[name])]:
                    yield chains.label_switching(names, monitored=False)
                return
            if chains.r_hats(abs(self._values[:, :, hidden])).max() <= chains.FAR_APART:
                signs = together([anatomy.name(column) for column in hidden])
                text = f"The chains differ only in the sign of {signs}. What is monitored does not depend on it."
                yield from [] if is_redundant else [Finding(Cause.SIGNS, text)]
                return
        worst = [f"{anatomy.name(column)} ({min(apart[column], 99):.2f})" for column in hidden]
        if worst or not fits_alike:
            worst += [f"the log likelihood ({min(fit_r_hat, 99):.2f})"] * (not fits_alike)
            text = f"The chains disagree on what was not monitored, with R-hats of {together(worst, 4)}."
            cure = "Monitor the default nodes to see how, and run a longer burn-in."
            yield Finding(Cause.UNMONITORED, f"{text} {cure}", True)
            name, draws = (
                (anatomy.name(hidden[0]), self._values[:, :, hidden[0]])
                if hidden
                else ("the log likelihood", self._fits)
            )
            yield from filter(None, [chains.chain_apart(name, draws, self.heights)])

    def _ignores_order(self, marks: np.ndarray) -> bool:
        """Whether the model reads these columns only as a set, as it does what it passes to sort()."""
        points = self._points[[0, 0]]
        points[1, marks] = np.roll(points[0, marks], 1)
        return marks.sum() > 1 and math.isclose(*self._anatomy.log_density(points)[0], rel_tol=1e-10)

    def _shows(self, ridge: Ridge) -> bool:
        """Whether a node of the ridge is monitored, itself or through a function such as 1 / sqrt(tau)."""
        if any(self._anatomy.name(column) in self._monitored for column in ridge.columns):
            return True
        draws = self._run.draws[:, np.searchsorted(self._run.iterations, self.iterations), :_MOST_COLUMNS]
        seen, own = (_scores(_flat(part)) for part in (draws, self._values[:, :, ridge.columns]))
        return bool((abs(seen.T @ own) > 0.95 * len(own)).any())

    def _unidentified(self, ridge: Ridge) -> Finding:
        names = together([self._anatomy.name(column) for column in ridge.columns])
        cure = "fix one of them or drop it, or monitor only what the data identify."
        if ridge.is_crossed:
            text = f"Only their priors identify {names}: the data fix the combination {ridge.combination}. "
            text += cure.capitalize()
        else:  # until they cross the ridge, the chains cannot show whether the data end it
            text = (
                f"The data hardly tell {names} apart: the chains agree only on the combination {ridge.combination}. "
                f"Centre any covariates. If the model is redundant, {cure}"
            )
        return Finding(Cause.UNIDENTIFIED, text, not ridge.is_crossed)

    def place_of(self, diverged: np.ndarray) -> str:
        """The node whose values set the draws with divergences most clearly apart from the others."""
        marks = diverged[:, np.searchsorted(self._run.iterations, self._anatomy.iterations)].ravel()
        columns, points = self._smallest(self._moving, _MOST_COLUMNS), _flat(self._anatomy.draws)
        if not (marks.any() and len(columns)):
            return ""
        scores = _scores(points[:, columns])
        shifts = scores[marks].mean(axis=0)
        best = int(abs(shifts).argmax())
        if abs(shifts[best]) < max(0.3, 2.5 / math.sqrt(marks.sum())):
            return ""
        value = np.median(self._anatomy.values(points[marks][evenly(marks.sum(), 50)])[:, columns[best]])
        overall = np.median(self._values[:, :, columns[best]])
        name, size = self._anatomy.name(columns[best]), "small" if value < overall else "large"
        return f", mostly where {name} is {size} (near {value:.3g}; its median is {overall:.3g})"


def _scores(points: np.ndarray) -> np.ndarray:
    """Each column's ranks, as normal scores; 0 in a constant column."""
    ranks = points.argsort(axis=0).argsort(axis=0)
    return scipy.special.ndtri((ranks + 0.5) / len(points)) * (points != points[0]).any(axis=0)
