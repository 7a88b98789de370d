"""Finds the priors that cut a posterior off, and those that the data contradict."""

import math
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from pyjags_lite.posterior.fit import Anatomy
from pyjags_lite.posterior.verdict.findings import Cause, Finding, together

type Height = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of points, each with the number of its line

_PILED = 0.17  # the 5% point of the distance to a bound, over its median: a normal 1.3 sd from the bound has this
_SLIVER = 0.16  # about the prior mass between the bound and the median
_CONFLICT, _SUSPECT = 6.0, 0.7  # in log density; under a right prior the loss is half a chi-square on one degree
_ROUNDING = 1e-14  # relative: some tens of the steps between doubles
_TRIALS, _MOST_STEPS, _GROWTH = 5, 24, 3.0
_MOST_TOLD, _MOST_SUSPECTS, _MOST_OTHERS, _MOST_EFFECTS = 3, 5, 8, 4


class Edges(NamedTuple):
    """For some columns, the nearer bound of each and how the draws lie against it."""

    bounds: np.ndarray
    distances: np.ndarray  # medians
    piled: np.ndarray  # marks those whose density does not fall off towards the bound

    @classmethod
    def of(cls, anatomy: Anatomy, columns: np.ndarray, values: np.ndarray) -> Edges:
        lower, upper = anatomy.priors.lower[columns], anatomy.priors.upper[columns]
        middle = np.median(values[:, columns], axis=0)
        bounds = np.where(upper - middle < middle - lower, upper, lower)
        near, typical = np.quantile(abs(values[:, columns] - bounds), [0.05, 0.5], axis=0)
        return cls(bounds, typical, np.isfinite(bounds) & (near <= _PILED * typical))


def pressed(anatomy: Anatomy, columns: np.ndarray, point: np.ndarray, values: np.ndarray) -> dict[int, Finding]:
    """Posteriors that are dense at a bound, in a sliver of the prior. ``point`` and ``values`` are all columns'."""
    priors, found, tried = anatomy.priors, dict[int, Finding](), 0
    bounds, typical, piled = Edges.of(anatomy, columns, values)
    # Zero is a natural bound, and so is a number that stands in for it.
    for place in np.flatnonzero(piled & (abs(bounds) > typical)):
        column, bound = columns[place], bounds[place]
        draws, at = anatomy.draws[:, :, column], point.copy()
        at[column] = np.median(draws)
        # The density of a log distance is the distance times the value's density, which is about the mass within it.
        mass = math.exp(min(anatomy.split(at[None], np.array([column]))[0][0], 0))
        mass *= 1 if priors.transformed[column] else typical[place]
        if mass * max(1, np.count_nonzero(anatomy.variables == anatomy.variables[column]) / 4) > _SLIVER:
            continue  # among many nodes, some lie near an end by chance
        side, sign = ("upper", 1) if bound == priors.upper[column] else ("lower", -1)
        # Past a natural bound the model has no density. A product of probabilities shows that only well past 1.
        is_unit = abs(sign * bound - 1) <= typical[place] + 0.01
        if anatomy.allows(point, column, 10.0 * sign if is_unit else bound + sign * typical[place]):
            digits = max(3, 2 + math.ceil(math.log10(abs(bound) / max(typical[place], 1e-12 * abs(bound)))))
            text = (
                f"{anatomy.name(column)} is pressed against the {side} bound of its prior, "
                f"{anatomy.describe_prior(column)[0]}: its median is {bound - sign * typical[place]:.{digits}g}. "
                "The bound cuts off values that the data support. Move it, unless it is a true limit."
            )
            found[column] = Finding(Cause.BOUND, text)
        if (tried := tried + 1) == _MOST_SUSPECTS or len(found) == _MOST_TOLD:  # each builds the model again
            break
    return found


class _Peaks(NamedTuple):
    points: np.ndarray  # (line, trial, column)
    gains: np.ndarray  # (line, trial)


def _ascend(height: Height, starts: np.ndarray, lines: np.ndarray) -> _Peaks:
    """From each start (trial, column), go along each line (line, column) in growing steps, to the first peak."""
    line, trial = np.indices((len(lines), len(starts))).reshape(2, -1)

    def placed(offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return starts[trial[rows]] + offsets[:, None] * lines[line[rows]]

    def at(offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
        found = height(placed(offsets, rows), line[rows])
        return np.where(np.isfinite(found), found, -np.inf)

    every = np.arange(len(line))
    below, here, above = at(np.repeat([-1.0, 0, 1], len(every)), np.tile(every, 3)).reshape(3, -1)
    x = np.outer([-1, 0, 1], np.where(above >= below, 1.0, -1.0))  # the last three places
    y = np.array([np.minimum(below, above), here, np.maximum(below, above)])
    for _ in range(_MOST_STEPS):
        rise = y[2] - y[1]
        # A plateau ends the climb too: far along one, a density is only rounding error.
        rows = np.flatnonzero((rise > 0) & ((rise > 0.01) | (rise > (y[1] - y[0]) / 2)))
        if not len(rows):
            break
        further = _GROWTH * x[2, rows]
        x[:, rows], y[:, rows] = np.vstack([x[1:, rows], further]), np.vstack([y[1:, rows], at(further, rows)])
    slopes = np.diff(y, axis=0) / np.diff(x, axis=0)
    vertex = (x[0] + x[1]) / 2 + (x[2] - x[0]) / 2 * slopes[0] / (slopes[0] - slopes[1])  # of their parabola
    vertex = np.clip(np.nan_to_num(vertex), x.min(axis=0), x.max(axis=0))
    x, y = np.vstack([x, vertex]), np.vstack([y, at(vertex, every)])
    points, gains = placed(x[y.argmax(axis=0), every], every), np.nan_to_num(y.max(axis=0) - here, posinf=0)
    return _Peaks(points.reshape(len(lines), *starts.shape), gains.reshape(len(lines), -1))


def _ascend_without(anatomy: Anatomy, freed: np.ndarray, starts: np.ndarray, lines: np.ndarray) -> _Peaks:
    """Climb the density that lacks the prior of each line's freed column. A peak made by rounding gains nothing.

    Effects with a vanishing spread round to their mean, and their density then rises for ever as the spread shrinks.
    """
    peaks = _ascend(lambda at, line: anatomy.split(at, freed[line])[1], starts, lines)
    tops, columns = peaks.points.reshape(-1, starts.shape[1]), np.repeat(freed, len(starts))
    shaken = tops * (1 + _ROUNDING * np.sin(np.arange(starts.shape[1])) * anatomy.continuous)
    is_firm = (abs(anatomy.split(shaken, columns)[1] - anatomy.split(tops, columns)[1]) < 1).reshape(peaks.gains.shape)
    return _Peaks(np.where(is_firm[:, :, None], peaks.points, starts), peaks.gains * is_firm)


def _tail_losses(anatomy: Anatomy, columns: np.ndarray, trials: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """How far each prior lies below its peak, if it is steep enough there to shift the draws."""
    peaks = _ascend(lambda at, line: anatomy.split(at, columns[line])[0], trials, lines)
    middle, spreads = np.median(trials, axis=0), lines.sum(axis=1)
    pulls = abs(anatomy.split(middle + lines / 2, columns)[0] - anatomy.split(middle - lines / 2, columns)[0])
    # On a log or logit scale, even a flat prior has a slope of 1.
    matters = (pulls > 0.5) & (pulls > 2.5 * spreads * anatomy.priors.transformed[columns])
    return np.median(peaks.gains, axis=1) * matters


def _offsets(anatomy: Anatomy, columns: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Places in ``columns``, with lines on which an array of effects makes up for the move, as for an intercept's."""
    plain = anatomy.continuous & ~anatomy.priors.transformed
    counts = np.bincount(anatomy.variables[plain & ~anatomy.priors.fixed])
    effects = [anatomy.variables == number for number in np.flatnonzero(counts > 2)[:_MOST_EFFECTS]]
    places = np.flatnonzero(plain[columns])[:_MOST_OTHERS]
    shifted = [lines[place] - lines[place].sum() * (marks & plain) for marks in effects for place in places]
    return np.tile(places, len(effects)), np.reshape(shifted, (-1, lines.shape[1]))


def conflicts(
    anatomy: Anatomy, columns: np.ndarray, points: np.ndarray, values: np.ndarray, told: Collection[int]
) -> Iterator[Finding]:
    """A conflict is the log density that a prior and the other terms lose by having to agree on one value.

    The draws need not lie in the prior's tail: it may hold them, while a spread grows to take up the misfit.
    The columns in ``told`` have been reported already.
    """
    trials = points[np.linspace(0, len(points) - 1, _TRIALS).astype(int)]
    axes = np.zeros((len(columns), points.shape[1]))
    axes[np.arange(len(columns)), columns] = points[:, columns].std(axis=0)
    places, shifted = _offsets(anatomy, columns, axes)
    places = np.concatenate([np.arange(len(columns)), places])
    freed = columns[places]  # for each line, the column whose prior is left out
    peaks = _ascend_without(anatomy, freed, trials, np.vstack([axes, shifted]))
    losses = (np.median(peaks.gains, axis=1) + _tail_losses(anatomy, columns, trials, axes)[places]) * ~np.isin(
        freed, list(told)
    )
    limit, middles = _CONFLICT + math.log(len(columns)), np.median(peaks.points, axis=1)
    outside = anatomy.split(np.tile(trials[0], (len(freed), 1)), freed)[0] - anatomy.split(middles, freed)[0] > limit
    suspects = np.flatnonzero(outside & (losses > _SUSPECT) & (losses <= limit))
    for line in suspects[np.argsort(-losses[suspects])][:_MOST_SUSPECTS]:
        if len(others := axes[columns != freed[line]][:_MOST_OTHERS]):
            losses[line] += _relief(anatomy, freed[line], trials, peaks.points[line], others)
    if not len(worst := [line for line in np.argsort(-losses) if losses[line] > limit]):
        return
    first, *rest = dict.fromkeys(freed[worst])
    drawn, wanted = np.median(values[:, first]), np.median(anatomy.values(peaks.points[worst[0]])[:, first])
    is_held = abs(wanted - drawn) > 2 * values[:, first].std()
    pull = f"while the data point to {wanted:.3g}" if is_held else "far out in its tail"
    also = f" The same goes for {together([anatomy.name(other) for other in rest])}." if rest else ""
    law, about = anatomy.describe_prior(first)
    yield Finding(
        Cause.CONFLICT,
        f"The data conflict with the prior of {anatomy.name(first)}, {law}: its draws are near {drawn:.3g}, {pull}."
        f"{also} Check the prior's numbers against the data's units, or widen it. {law.partition('(')[0]}: {about}",
    )


def _relief(anatomy: Anatomy, freed: int, before: np.ndarray, after: np.ndarray, lines: np.ndarray) -> float:
    """The most that one other node gains from a move of the freed column, as a spread does by shrinking."""
    old, new = (_ascend_without(anatomy, np.full(len(lines), freed), at, lines).gains for at in (before, after))
    return np.median(new - old, axis=1).max()
