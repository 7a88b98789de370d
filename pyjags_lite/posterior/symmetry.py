"""Finds the relabellings and changes of sign that carry a posterior's draws to other modes.

The search is on the density's values alone, so it does not matter how the model is written. It starts from one simple
move, such as swapping two means, and adds the others that restore the density, such as swapping their weights.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from pyjags_lite.errors import JagsError
from pyjags_lite.posterior.fit import Parameters

Density = Callable[[np.ndarray], np.ndarray]

_MOST_COMPONENTS = 32  # longer axes hold data or effects
_MOST_EVALUATIONS = 100_000  # about eight times those of bridge sampling itself
_MOST_IMAGES = 50_000  # enough for the orders of eight components
ONE_ORDER = (
    "Give the components one order by their priors, as in mu[k] ~ dnorm(0, 0.01) T(mu[k - 1], ), "
    "or compare the models with loo()."
)
_SEARCHED, _CHECKED = 3, 40  # draws


class Move(NamedTuple):
    """A signed permutation of the parameters."""

    order: np.ndarray
    signs: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return points[..., self.order] * self.signs

    def then(self, other: Move) -> Move:
        return Move(self.order[other.order], other(self.signs))

    @property
    def touched(self) -> np.ndarray:
        return (self.order != np.arange(len(self.order))) | (self.signs < 0)


class Symmetries(NamedTuple):
    exact: list[Move]  # they leave the density as it was, and cross a valley, so that a chain may never follow them
    inexact: list[Move]  # the best first: they may lead near another mode


def spaced(points: np.ndarray, count: int) -> np.ndarray:
    return points[np.linspace(0, len(points) - 1, min(count, len(points))).astype(int)]


def valley(density: Density, here: np.ndarray, there: np.ndarray) -> np.ndarray:
    """How far the log density halfway lies below both ends. Within one log-concave mode, it never does."""
    return np.minimum(density(here), density(there)) - density((here + there) / 2)


def find_symmetries(parameters: Parameters, density: Density, draws: np.ndarray) -> Symmetries:
    """Each is its own inverse. ``draws`` and the density's points are in the parameters' symmetric form."""
    simple, few, more = list(_simple_moves(parameters)), spaced(draws, _SEARCHED), spaced(draws, _CHECKED)
    probes = np.vstack(
        [more, np.random.default_rng(0).normal(size=more.shape)]
    )  # near the draws, more moves seem exact
    at_few, at_probes, evaluations = density(few), density(probes), 0
    rounding = 1e-9 * (1e3 + np.abs(at_few).max())

    def gaps(moves: list[Move]) -> np.ndarray:
        nonlocal evaluations
        evaluations += len(moves) * len(few)
        found = density(np.concatenate([move(few) for move in moves])).reshape(len(moves), -1)
        return np.abs(found - at_few).mean(axis=1)

    found: dict[bytes, tuple[float, Move]] = {}
    for move, components in simple:
        if evaluations > _MOST_EVALUATIONS:
            break
        companions = [other for other, own in simple if None in (components, own) or own == components]
        gap = gaps([move])[0]
        while gap > rounding and (companions := [m for m in companions if not (m.touched & move.touched).any()]):
            widths = gaps(longer := [move.then(other) for other in companions])
            if not widths.min() < 0.9 * gap:  # a smaller gain can be chance
                break
            move, gap = longer[widths.argmin()], widths.min()
        found.setdefault((move.order * move.signs + move.signs).tobytes(), (gap, move))
    result = Symmetries([], [])
    for gap, move in sorted(found.values(), key=lambda pair: pair[0]):
        if gap > rounding or not np.allclose(density(move(probes)), at_probes, rtol=1e-9, atol=rounding):
            result.inexact.append(move)
        elif np.mean(valley(density, more, move(more)) > 1) > 0.25:
            result.exact.append(move)
    return result


def _simple_moves(parameters: Parameters) -> Iterator[tuple[Move, Hashable]]:
    """With each swap of two slices comes which of how many components they are."""
    size = len(parameters.signed)

    def swap(*pairs: tuple[np.ndarray, np.ndarray]) -> Iterator[Move]:
        move = Move(np.arange(size), np.ones(size))
        for first, second in pairs:
            if ((first < 0) != (second < 0)).any() or (first < 0).all():
                return
            order, first, second = np.arange(size), first[first >= 0], second[second >= 0]
            order[first], order[second] = second, first
            move = move.then(Move(order, np.ones(size)))
        yield move

    def negation(places: np.ndarray) -> Iterator[Move]:
        if (places := places[places >= 0]).size and parameters.signed[places].all():
            yield Move(np.arange(size), np.where(np.isin(np.arange(size), places), -1.0, 1.0))

    slices, alike = [], dict[Hashable, list[np.ndarray]]()
    for family, places in parameters.variables:
        alike.setdefault((family, places.shape), []).append(places)
        axes = [axis for axis, extent in enumerate(places.shape) if 1 < extent <= _MOST_COMPONENTS]
        slices += [places, *[part for axis in axes for part in np.moveaxis(places[..., None], axis, 0)]]
        for extent in {places.shape[axis] for axis in axes}:
            same = [axis for axis in axes if places.shape[axis] == extent]
            for pair in _pairs(extent):
                swaps = [(places.take([pair[0]], axis), places.take([pair[1]], axis)) for axis in same]
                for together in [[one] for one in swaps] + [swaps] * (
                    len(swaps) > 1
                ):  # both axes of a transition matrix
                    yield from ((move, (extent, pair)) for move in swap(*together))
    for arrays in alike.values():
        yield from ((move, None) for a, b in _pairs(len(arrays)) for move in swap((arrays[a], arrays[b])))
    yield from ((move, None) for places in slices for move in negation(places))


def _pairs(count: int) -> list[tuple[int, int]]:
    """Near neighbours are enough, since their swaps generate all the others."""
    return [(a, b) for a, b in itertools.combinations(range(count), 2) if b - a <= 4]


class Tiling:
    """The images of one *cell* under the group that some moves generate, which fill the space and have equal mass.

    An element's cell has the points that are nearest to its image of the draws' centre.
    """

    def __init__(self, generators: list[Move], draws: np.ndarray) -> None:
        columns = np.flatnonzero(sum((move.touched for move in generators), np.zeros(draws.shape[1], int)))
        orders, self._signs = _generated(
            [Move(columns.searchsorted(m.order[columns]), m.signs[columns]) for m in generators]
        )
        self._columns, self._orders, self.count = columns, columns[orders], len(orders)
        centre, settled = draws[0], draws[: max(2, len(draws) // 50)]
        for _ in range(3):
            # Distances must not change under the group, so the parameters that it exchanges share a scale.
            variances = settled.var(axis=0)[self._orders].mean(axis=0) + 1e-300
            self._images = centre[self._orders] * self._signs / variances
            settled = self.folded(draws)
            centre = settled.mean(axis=0)

    def cells(self, points: np.ndarray) -> np.ndarray:
        """The centre's own is 0."""
        parts = np.array_split(points[:, self._columns], 1 + len(points) * self.count // 2**22)
        return np.concatenate([(part @ self._images.T).argmax(axis=1) for part in parts])

    def folded(self, points: np.ndarray) -> np.ndarray:
        """Their images in the centre's cell."""
        cells, images = self.cells(points), points.copy()
        np.put_along_axis(images, self._orders[cells], points[:, self._columns] * self._signs[cells], 1)
        return images


def _generated(generators: list[Move]) -> tuple[np.ndarray, np.ndarray]:
    """The orders and signs of all their products, the identity first."""
    size = len(generators[0].order) if generators else 0
    signed = [move.order + size * (move.signs < 0) for move in generators]  # a column's negative follows all columns
    tables = [np.concatenate([order, (order + size) % (2 * size)]) for order in signed]
    found, newest = {(identity := np.arange(size)).tobytes(): identity}, identity[None]
    while len(newest):
        products = {row.tobytes(): row for table in tables for row in table[newest]}
        newest = np.array([found.setdefault(key, row) for key, row in products.items() if key not in found])
        if len(found) > _MOST_IMAGES:
            problem = f"the posterior has over {_MOST_IMAGES:,} modes that differ only in labels or signs"
            raise JagsError(f"{problem}, which bridge sampling cannot cover", cure=ONE_ORDER)
    rows = np.array(list(found.values()))
    return rows % max(size, 1), np.where(rows < size, 1.0, -1.0)
