"""Finds the relabellings and changes of sign that carry a posterior's draws to other modes.

The search is on the density's values alone, so it does not matter how the model is written. It starts from one simple
move, such as swapping two means, and adds the others that restore the density, such as swapping their weights.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from pyjags_lite.posterior.fit import Parameters

Density = Callable[[np.ndarray], np.ndarray]

_MOST_COMPONENTS = 32  # longer axes hold data or effects
_MOST_EVALUATIONS = 100_000  # about eight times those of bridge sampling itself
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


class Symmetry(NamedTuple):
    move: Move
    is_exact: bool  # it leaves the density as it was, everywhere
    gap: float  # by how much it changes the log density of a draw
    crosses_a_valley: bool  # so that a chain may never make the same journey


def spaced(points: np.ndarray, count: int) -> np.ndarray:
    return points[np.linspace(0, len(points) - 1, min(count, len(points))).astype(int)]


def valley(density: Density, here: np.ndarray, there: np.ndarray) -> np.ndarray:
    """How far the log density halfway lies below both ends. Within one log-concave mode, it never does."""
    return np.minimum(density(here), density(there)) - density((here + there) / 2)


def find_symmetries(parameters: Parameters, density: Density, draws: np.ndarray) -> list[Symmetry]:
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

    found: dict[bytes, Symmetry] = {}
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
        if (key := (move.order * move.signs + move.signs).tobytes()) not in found:
            is_exact = np.allclose(density(move(probes)), at_probes, rtol=1e-9, atol=rounding)
            found[key] = Symmetry(move, is_exact, gap, bool(np.mean(valley(density, more, move(more)) > 1) > 0.25))
    return list(found.values())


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
