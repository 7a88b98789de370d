"""Finds parameters that the data fix only in combination, so that their priors alone tell them apart.

Such parameters are *tied*: each is almost a linear function of the others, in their values, logs or squares. So are
those of an uncentred regression, but there the priors have next to no share in the information along the ridge.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pyjags_lite.posterior.fit import Anatomy
from pyjags_lite.posterior.verdict.findings import evenly
from pyjags_lite.posterior.verdict.priors import Edges

_TIED, _TIGHT = 0.2, 0.04  # the share of a variance that the others leave unexplained
_PRIOR_DECIDES, _PRIOR_DECIDES_IF_TIGHT = 0.85, 0.5  # its share of the information
_QUANTILES = 16
_END, _FALL = 0.03, 0.6  # the share of the draws at each end of a ridge, and how much lower their log prior must be
_MOST_CUTS = 3


def _number(weight: float) -> str:
    """Nothing for a weight that is 1 within its error."""
    return "" if abs(abs(weight) - 1) < 0.12 else f"{float(f'{abs(weight):.2g}'):g}"


def _sum(names: list[str], weights: np.ndarray) -> str:
    terms = [
        f"{'-' if w < 0 else '+'} {_number(w)}{' * ' * bool(_number(w))}{n}"
        for n, w in zip(names, weights, strict=True)
    ]
    return " ".join(terms).removeprefix("+ ")


def _product(names: list[str], weights: np.ndarray) -> str:
    terms = [
        f"{'/' if w < 0 else '*'} {n}{'^' * bool(_number(w))}{_number(w)}" for n, w in zip(names, weights, strict=True)
    ]
    return " ".join(terms).removeprefix("* ")


class _View(NamedTuple):
    of: Callable[[np.ndarray], np.ndarray]
    written: Callable[[list[str], np.ndarray], str]


_VIEWS = (
    _View(lambda x: x, _sum),
    _View(lambda x: np.log(abs(x)), _product),
    _View(np.square, lambda names, weights: _sum([f"{name}^2" for name in names], weights)),
    _View(np.reciprocal, lambda names, weights: _sum([f"1/{name}" for name in names], weights)),  # of precisions
)


class Ridge(NamedTuple):
    columns: np.ndarray  # all that move along it
    combination: str  # one that the data fix
    looseness: float  # of the tie, counted against any view but the plainest
    is_crossed: bool  # by the chains; otherwise they still drift along it
    members: np.ndarray  # places, among the columns examined, of all that have to do with it
    position: np.ndarray  # of each draw along it


def _prior_shares(anatomy: Anatomy, columns: np.ndarray, points: np.ndarray) -> np.ndarray:
    """By Stein's identity, a coordinate's covariance with the slope of the log posterior is -1. The prior's part."""
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    u = np.quantile(points[:, columns], levels, axis=0)
    at = np.tile(points[0], (u.size, 1))
    at[np.arange(u.size), along := np.tile(columns, _QUANTILES)] = u.ravel()
    heights = anatomy.split(at, along)[0].reshape(u.shape)
    middles, slopes = (u[1:] + u[:-1]) / 2, np.diff(heights, axis=0) / np.diff(u, axis=0)
    slopes = np.array([np.interp(points[:, c], middles[:, i], slopes[:, i]) for i, c in enumerate(columns)]).T
    u = points[:, columns]

    def share(x: np.ndarray, slope: np.ndarray) -> np.ndarray:
        return -((x - x.mean(axis=0)) * slope).mean(axis=0)

    # A product's ridge is straight on a log scale, and the prior ends it there.
    on_log_scale = np.where(anatomy.priors.transformed[columns], 0, share(np.log(abs(u)), u * slopes))
    return np.clip(np.nan_to_num(np.fmax(share(u, slopes), on_log_scale)), 0, 1)


def _unexplained(correlation: np.ndarray) -> np.ndarray:
    return 1 / np.linalg.inv(correlation + 1e-12 * np.eye(len(correlation))).diagonal()


def _simplest(correlation: np.ndarray, members: np.ndarray) -> tuple[list[int], float]:
    """A few members that are tied almost as closely as all, and how closely."""
    unexplained = _unexplained(correlation[np.ix_(members, members)])
    chosen, least = [members[np.argmax(unexplained <= 3 * unexplained.min())]], 3 * unexplained.min()
    left = correlation.copy()  # what the chosen ones, but for the first, do not explain
    while left[chosen[0], chosen[0]] > 2 * least or len(chosen) == 1:
        if not (others := [member for member in members if member not in chosen]):
            break
        best = max(others, key=lambda other: left[chosen[0], other] ** 2 / (left[other, other] + 1e-12))
        left -= np.outer(left[best], left[best]) / (left[best, best] + 1e-12)
        chosen.append(best)
    return sorted(chosen), float(left[chosen[0], chosen[0]])


def _in_view(
    anatomy: Anatomy, view: _View, columns: np.ndarray, values: np.ndarray, shares: np.ndarray, drifting: np.ndarray
) -> Iterator[Ridge]:
    seen = view.of(values)
    usable = np.isfinite(spreads := seen.std(axis=0)) & (spreads > 0)
    seen = np.where(usable, (seen - seen.mean(axis=0)) / spreads, 0)
    # One huge draw that two columns share is no tie.
    seen[:, (seen**2).max(axis=0) > 0.2 * len(seen)] = 0
    correlation = seen.T @ seen / len(seen)
    np.fill_diagonal(correlation, 1)
    roots = np.sqrt(np.where(drifting, 1, shares)) * (_unexplained(correlation) < _TIED)
    if not roots.any():
        return
    # An eigenvalue is the priors' share of the information in one direction.
    found, directions = np.linalg.eigh(correlation * np.outer(roots, roots))
    for share, direction in zip(found[::-1][:10], directions.T[::-1], strict=False):
        if share < _PRIOR_DECIDES_IF_TIGHT:
            break
        along = abs(correlation @ (roots * direction)) / np.sqrt(share)  # each column's correlation with it
        if len(members := np.flatnonzero(along > 0.15)) < 2:
            continue
        chosen, looseness = _simplest(correlation, members)
        block, crossed = correlation[np.ix_(chosen, chosen)], not drifting[chosen].any()
        own = np.linalg.eigvalsh(block * np.outer(roots[chosen], roots[chosen]))[-1]
        moving = np.union1d(chosen, np.flatnonzero(along > 0.9))
        if looseness < _TIGHT:  # the chosen few have only their part of the share of all that move
            is_ridge = own > _PRIOR_DECIDES_IF_TIGHT * 2 / len(moving)
        else:  # in a funnel, an effect of either sign is about as large as its spread
            is_funnel = view.written is _product and abs(np.sign(values[:, chosen]).prod(axis=1).mean()) < 0.9
            is_ridge = (
                looseness < _TIED and own > _PRIOR_DECIDES and crossed and roots[chosen].min() > 0.3 and not is_funnel
            )
        if is_ridge:
            weights = np.linalg.eigh(block)[1][:, 0] / spreads[chosen]
            written = view.written([anatomy.name(column) for column in columns[chosen]], weights / weights[0])
            looseness *= 1 if view is _VIEWS[0] else 1.5
            yield Ridge(columns[moving], written, looseness, crossed, members, seen @ (roots * direction))


def _larger_cluster(position: np.ndarray) -> np.ndarray | None:
    """Marks the draws on the fuller side of a gap, if there is one. The cut is that of least variance (Otsu 1979)."""
    ordered, below = np.sort(position - position.mean()), np.arange(1, len(position))
    cut = 1 + int(np.argmax(ordered.cumsum()[:-1] ** 2 / (below * below[::-1])))
    low, high = ordered[:cut], ordered[cut:]
    if np.quantile(high, 0.02) - np.quantile(low, 0.98) < (low.std() + high.std()) / 2:
        return None
    return (position - position.mean() < high[0]) == (len(low) > len(high))


def _priors_end(anatomy: Anatomy, columns: np.ndarray, points: np.ndarray, position: np.ndarray) -> bool:
    """Whether the priors fall off at both ends of a ridge. In the coordinates, a flat one does so at its bounds."""
    order, count = position.argsort(), max(5, int(_END * len(position)))
    parts = order[:count], order[len(order) // 4 : -len(order) // 4], order[-count:]
    first, middle, last = (
        anatomy.split(np.repeat(some, len(columns), axis=0), np.tile(columns, len(some)))[0].sum() / len(some)
        for some in (points[part[evenly(len(part), 2 * _QUANTILES)]] for part in parts)
    )
    return bool(middle - max(first, last) > _FALL)


def find_ridges(
    anatomy: Anatomy, columns: np.ndarray, points: np.ndarray, values: np.ndarray, drifting: np.ndarray, cuts: int = 0
) -> list[Ridge]:
    """Among ``columns``, which have fixed priors. Chains drift in some, so their spread there says nothing."""
    # A bound that the draws reach ends one side of a ridge, however flat the prior is.
    shares = np.maximum(_prior_shares(anatomy, columns, points), 0.5 * Edges.of(anatomy, columns, values).piled)
    found = [
        ridge for view in _VIEWS for ridge in _in_view(anatomy, view, columns, values[:, columns], shares, drifting)
    ]
    ridges: list[Ridge] = []
    for ridge in sorted(found, key=lambda ridge: ridge.looseness):
        if any(np.isin(ridge.columns, tighter.columns).any() for tighter in ridges):
            continue
        if not ridge.is_crossed:
            ridges.append(ridge)
        elif (kept := _larger_cluster(ridge.position)) is not None:
            # Any two modes lie on a line. A ridge must show within one.
            if cuts < _MOST_CUTS and kept.sum() >= 5 * len(columns):
                return find_ridges(anatomy, columns, points[kept], values[kept], drifting, cuts + 1)
        elif _priors_end(anatomy, columns[ridge.members], points, ridge.position):
            ridges.append(ridge)
    return ridges
