"""Takes the skew out of single coordinates, such as the log of a scale that may be nearly zero.

Such a density is steep on one side and flat on the other, so paths need both short steps and many of them. They
therefore run in v = d + skew * sqrt(d^2 + width^2), with d = u - centre: a hyperbola, whose two slopes stretch the
steep side and squeeze the flat one. Any such warp is an exact change of variables, so it is free to be tuned.

A log can also bend a ridge that is straight in the values, such as that of a Weibull's shape and intercept. Then paths
run in a power of the value, v = (exp(power * d) - 1) / power, as Box and Cox would choose it.
"""

from typing import Any, NamedTuple

import numpy as np

from pyjags_lite.native.numba_cache import native_inline


class Warp(NamedTuple):
    """Numbers in native code. Python has an array for each field, with an entry for each warp."""

    coordinate: Any
    centre: Any
    width: Any
    skew: Any
    power: Any  # 0 for a hyperbola


FIELDS = len(Warp._fields)
NO_WARPS = Warp(*np.zeros((FIELDS, 0)))
_SKEWS = np.array([0.2, 0.35, 0.5, 0.65, 0.8, 0.9])
_WIDTH = 1.5  # in standard deviations
_CLEAR_BEND = 0.1  # the share of the gradient's scatter that a parabola must explain
_LEAST_CORRELATION = 0.3
_POWERS = np.array([-1, -0.5, 0.5, 1])
_NEAREST_EDGE = 3.0  # a power has no values beyond -1 / power, which must be so many sds away
_CLEAR_GAIN = 0.3  # in log likelihood for each draw: the ridge must get a quarter narrower


@native_inline
def warped(warp: Warp, u: float) -> tuple[float, float, float]:
    """v, its slope in u, and the slope of the log of that."""
    return _powered(warp, u) if warp.power else _skewed(warp, u)


@native_inline
def _powered(warp: Warp, u: float) -> tuple[float, float, float]:
    slope = np.exp(warp.power * (u - warp.centre))
    return (slope - 1) / warp.power, slope, warp.power


@native_inline
def _skewed(warp: Warp, u: float) -> tuple[float, float, float]:
    d = u - warp.centre
    root = np.sqrt(d * d + warp.width * warp.width)
    slope = 1 + warp.skew * d / root
    return d + warp.skew * root, slope, warp.skew * warp.width * warp.width / (root * root * root * slope)


@native_inline
def unwarped(warp: Warp, v: float) -> float:
    if warp.power:
        return warp.centre + np.log1p(warp.power * v) / warp.power
    rest = 1 - warp.skew * warp.skew
    return warp.centre + (v - warp.skew * np.sqrt(v * v + warp.width * warp.width * rest)) / rest


def _all_warped(warps: Warp, draws: np.ndarray) -> list[np.ndarray]:
    if not np.any(warps.power):
        return _skewed.py_func(warps, draws)
    both = zip(_powered.py_func(warps, draws), _skewed.py_func(warps, draws), strict=True)
    return [np.where(warps.power != 0, *pair) for pair in both]


def _seen_through(warps: Warp, draws: np.ndarray, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    v, slope, bend = _all_warped(warps, draws)
    return v, (gradients - bend) / slope


def apply_warps(warps: Warp, draws: np.ndarray, gradients: np.ndarray) -> None:
    """Change draws and their gradients from u to v."""
    chosen = warps.coordinate.astype(np.intp)
    draws[:, chosen], gradients[:, chosen] = _seen_through(warps, draws[:, chosen], gradients[:, chosen])


def unwarp_gradients(warps: Warp, draws: np.ndarray, gradients: np.ndarray) -> None:
    """Change gradients from v to u, at draws that are in u."""
    chosen = warps.coordinate.astype(np.intp)
    _, slope, bend = _all_warped(warps, draws[:, chosen])
    gradients[:, chosen] = gradients[:, chosen] * slope + bend


def _standardised(x: np.ndarray) -> np.ndarray:
    x = x - x.mean(axis=-2, keepdims=True)
    return x / np.sqrt((x * x).mean(axis=-2, keepdims=True) + 1e-300)


def _correlation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (_standardised(a) * _standardised(b)).mean(axis=-2)


def fit_warps(draws: np.ndarray, gradients: np.ndarray, first: int) -> Warp:
    """Warps for the coordinates, from ``first`` on, whose gradient they make straighter, as a normal density's is.

    A coordinate that is tied to others is left alone: a warp would bend a ridge that the metric can follow.
    """
    z = _standardised(draws)
    scatter, parabola = (x - z * (x * z).mean(axis=0) for x in (_standardised(gradients), z * z))
    bend = _correlation(scatter, parabola)
    chosen = first + (bend[first:] ** 2 > _CLEAR_BEND + 6 / len(draws)).nonzero()[0]
    draws, gradients, side = draws[:, chosen], gradients[:, chosen], -np.sign(bend[chosen])
    spread, skews = draws.std(axis=0), np.append(0, _SKEWS)[:, None, None]
    tried = np.array(np.broadcast_arrays(chosen, draws.mean(axis=0), _WIDTH * spread, skews * side, 0))
    straightness = -_correlation(*_seen_through(Warp(*tried), draws, gradients))
    best = straightness.argmax(axis=0)
    kept = ((best > 0) & (straightness.max(axis=0) > _LEAST_CORRELATION)).nonzero()[0]
    return Warp(*tried[:, best[kept], 0, kept])


def with_powers(warps: Warp, draws: np.ndarray, logs: np.ndarray) -> Warp:
    """A power for each of the ``logs`` whose regression on the other columns of the draws it clearly improves."""
    if not len(logs) or not 1 < draws.shape[1] < len(draws) / 4:
        return warps
    centres, spreads, columns = draws.mean(axis=0), draws.std(axis=0), _standardised(draws)
    ridges = np.diag(np.linalg.pinv(columns.T @ columns / len(draws), hermitian=True)) > 4  # few get past this
    for coordinate in logs[ridges[logs]]:
        powers = _POWERS[abs(_POWERS) * spreads[coordinate] * _NEAREST_EDGE < 1]
        deviations = draws[:, [coordinate]] - centres[coordinate]  # so that each power's mean log slope is 0
        tried = np.hstack([deviations, np.expm1(powers * deviations) / powers])
        tried -= tried.mean(axis=0)
        others = np.delete(columns, coordinate, axis=1)
        left = (tried - others @ np.linalg.lstsq(others, tried)[0]).std(axis=0)
        if left[best := left.argmin()] < left[0] * np.exp(-_CLEAR_GAIN):
            new = Warp(coordinate, centres[coordinate], 1, 0, powers[best - 1])
            warps = Warp(*np.column_stack([np.array(warps)[:, warps.coordinate != coordinate], new]))
            columns[:, coordinate] = tried[:, best] / tried[:, best].std()
    return warps
