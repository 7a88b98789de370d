"""Finds the priors that cut a posterior off, and those that the data contradict."""

import math
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from pyjags_lite.posterior.fit import Anatomy
from pyjags_lite.posterior.verdict.findings import Cause, Finding, together

type Height = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of points, each with the column that it moves along

_PILED = 0.17  # the 5% point of the distance to a bound, over its median: a normal 1.3 sd from the bound has this
_SLIVER = 0.16  # about the prior mass between the bound and the median
_CONFLICT, _SUSPECT = 6.0, 2.0  # in log density; under a right prior the loss is half a chi-square on one degree
_TRIALS, _MOST_STEPS, _GROWTH = 5, 24, 3.0
_MOST_TOLD = 3


def pressed(anatomy: Anatomy, columns: np.ndarray, point: np.ndarray, values: np.ndarray) -> dict[int, Finding]:
    """Posteriors that are dense at a bound, in a sliver of the prior. ``point`` and ``values`` are all columns'."""
    priors, found = anatomy.priors, dict[int, Finding]()
    lower, upper, middle = priors.lower[columns], priors.upper[columns], np.median(values[:, columns], axis=0)
    bounds = np.where(upper - middle < middle - lower, upper, lower)
    near, typical = np.quantile(abs(values[:, columns] - bounds), [0.05, 0.5], axis=0)
    # Zero is a natural bound, and so is a number that stands in for it.
    for place in np.flatnonzero(np.isfinite(bounds) & (near <= _PILED * typical) & (abs(bounds) > typical)):
        column, bound = columns[place], bounds[place]
        draws, at = anatomy.draws[:, :, column], point.copy()
        at[column] = np.median(draws)
        # The density of a log distance is the distance times the value's density, which is about the mass within it.
        mass = math.exp(min(anatomy.split(at[None], np.array([column]))[0][0], 0))
        mass *= 1 if priors.transformed[column] else typical[place]
        if mass * max(1, np.count_nonzero(anatomy.variables == anatomy.variables[column]) / 4) > _SLIVER:
            continue  # among many nodes, some lie near an end by chance
        side, sign = ("upper", 1) if bound == upper[place] else ("lower", -1)
        # Past a natural bound the model has no density. A product of probabilities shows that only well past 1.
        is_unit = abs(sign * bound - 1) <= typical[place] + 0.01
        if anatomy.allows(point, column, 10.0 * sign if is_unit else bound + sign * typical[place]):
            digits = max(3, 2 + math.ceil(math.log10(abs(bound) / max(typical[place], 1e-12 * abs(bound)))))
            text = (
                f"{anatomy.name(column)} is pressed against the {side} bound of its prior, "
                f"{anatomy.describe_prior(column)[0]}: its median is {middle[place]:.{digits}g}. The bound cuts off "
                "values that the data support. Move it, unless it is a true limit."
            )
            found[column] = Finding(Cause.BOUND, text)
        if len(found) == _MOST_TOLD:
            break
    return found


class _Peak(NamedTuple):
    points: np.ndarray
    gains: np.ndarray


def _ascend(height: Height, starts: np.ndarray, columns: np.ndarray, steps: np.ndarray) -> _Peak:
    """From each start, go along its column in growing steps to the first peak."""

    def at(offsets: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        points = starts[rows].copy()
        points[np.arange(len(points)), columns[rows]] += offsets
        found = height(points, columns[rows])
        return np.where(np.isfinite(found), found, -np.inf)

    here, below, above = at(0 * steps), at(-steps), at(steps)
    forwards = above >= below
    x = np.outer([-1, 0, 1], np.where(forwards, steps, -steps))  # the last three places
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
    x, y, rows = np.vstack([x, vertex]), np.vstack([y, at(vertex)]), np.arange(len(starts))
    points = starts.copy()
    points[rows, columns] += x[y.argmax(axis=0), rows]
    return _Peak(points, np.nan_to_num(y.max(axis=0) - here, posinf=0))


def _prior_slopes(anatomy: Anatomy, points: np.ndarray, columns: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The slope of the log prior at each point, along its column."""
    shift = np.zeros(points.shape)
    shift[np.arange(len(points)), columns] = steps
    return (anatomy.split(points + shift, columns)[0] - anatomy.split(points - shift, columns)[0]) / (2 * steps)


def conflicts(anatomy: Anatomy, columns: np.ndarray, points: np.ndarray, told: Collection[int]) -> Iterator[Finding]:
    """A conflict is the log density that a prior and the other terms lose by having to agree on one value.

    The draws need not lie in the prior's tail: it may hold them, while a spread grows to take up the misfit.
    The columns in ``told`` have been reported already.
    """
    spreads, trials = points[:, columns].std(axis=0), points[np.linspace(0, len(points) - 1, _TRIALS).astype(int)]
    starts, along, steps = np.tile(trials, (len(columns), 1)), columns.repeat(_TRIALS), spreads.repeat(_TRIALS)

    def medians(values: np.ndarray) -> np.ndarray:
        return np.median(values.reshape(-1, _TRIALS), axis=1)

    def gains(origins: np.ndarray, freed: int, others: np.ndarray) -> np.ndarray:
        """What moving each of the other columns adds, where one has no prior."""
        return _ascend(
            lambda at, _: anatomy.split(at, np.full(len(at), freed))[1],
            np.tile(origins, (len(others), 1)),
            columns[others].repeat(_TRIALS),
            spreads[others].repeat(_TRIALS),
        ).gains

    free = _ascend(lambda at, moved: anatomy.split(at, moved)[1], starts, along, steps)
    tail = medians(_ascend(lambda at, moved: anatomy.split(at, moved)[0], starts, along, steps).gains)
    slopes = abs(medians(_prior_slopes(anatomy, starts, along, steps / 10)))
    # A tail matters only if it shifts the draws. On a log or logit scale, even a flat prior has a slope of 1.
    pulls = (slopes * spreads > 0.5) & (slopes > 2.5 * anatomy.priors.transformed[columns])
    losses, limit = medians(free.gains) + tail * pulls, _CONFLICT + math.log(len(columns))
    losses[np.isin(columns, list(told))] = 0
    suspects = np.argsort(-losses)[: 2 * _MOST_TOLD]
    for place in suspects[losses[suspects] > _SUSPECT]:
        column, peaks = columns[place], free.points[place * _TRIALS :][:_TRIALS]
        if losses[place] <= limit and len(others := np.flatnonzero(columns != column)):
            losses[place] += medians(gains(peaks, column, others) - gains(trials, column, others)).max()
    if not len(suspects := suspects[losses[suspects] > limit]):
        return
    column, peaks = columns[suspects[0]], free.points[suspects[0] * _TRIALS :][:_TRIALS]
    drawn, wanted = (np.median(anatomy.values(at)[:, column]) for at in (trials, peaks))
    law, about = anatomy.describe_prior(column)
    names = [anatomy.name(other) for other in columns[suspects[1:]]]
    also = f" The same goes for {together(names)}." if names else ""
    yield Finding(
        Cause.CONFLICT,
        f"The data conflict with the prior of {anatomy.name(column)}, {law}: its draws are near {drawn:.3g}, and the "
        f"data pull it towards {wanted:.3g}.{also} Check the prior's numbers against the data's "
        f"units, or widen it. {law.partition('(')[0]}: {about}",
    )
