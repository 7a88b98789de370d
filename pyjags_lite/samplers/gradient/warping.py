"""Takes the skew out of single coordinates, such as the log of a scale that may be nearly zero.

Such a density is steep on one side and flat on the other, so paths need both short steps and many of them. They
therefore run in v = d + skew * sqrt(d^2 + width^2), with d = u - centre: a hyperbola, whose two slopes stretch the
steep side and squeeze the flat one. Any such warp is an exact change of variables, so it is free to be tuned.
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


FIELDS = len(Warp._fields)
NO_WARPS = Warp(*np.zeros((FIELDS, 0)))
_SKEWS = np.array([0.2, 0.35, 0.5, 0.65, 0.8, 0.9])
_WIDTH = 1.5  # in standard deviations
_CLEAR_BEND = 0.1  # the share of the gradient's scatter that a parabola must explain
_LEAST_CORRELATION = 0.3


@native_inline
def warped(warp: Warp, u: float) -> tuple[float, float, float]:
    """v, its slope in u, and the slope of the log of that."""
    d = u - warp.centre
    root = np.sqrt(d * d + warp.width * warp.width)
    slope = 1 + warp.skew * d / root
    return d + warp.skew * root, slope, warp.skew * warp.width * warp.width / (root * root * root * slope)


@native_inline
def unwarped(warp: Warp, v: float) -> float:
    rest = 1 - warp.skew * warp.skew
    return warp.centre + (v - warp.skew * np.sqrt(v * v + warp.width * warp.width * rest)) / rest


def _seen_through(warps: Warp, draws: np.ndarray, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    v, slope, bend = warped.py_func(warps, draws)
    return v, (gradients - bend) / slope


def apply_warps(warps: Warp, draws: np.ndarray, gradients: np.ndarray) -> None:
    """Change draws and their gradients from u to v."""
    chosen = warps.coordinate.astype(np.intp)
    draws[:, chosen], gradients[:, chosen] = _seen_through(warps, draws[:, chosen], gradients[:, chosen])


def unwarp_gradients(warps: Warp, draws: np.ndarray, gradients: np.ndarray) -> None:
    """Change gradients from v to u, at draws that are in u."""
    chosen = warps.coordinate.astype(np.intp)
    _, slope, bend = warped.py_func(warps, draws[:, chosen])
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
    tried = np.array(np.broadcast_arrays(chosen, draws.mean(axis=0), _WIDTH * spread, skews * side))
    straightness = -_correlation(*_seen_through(Warp(*tried), draws, gradients))
    best = straightness.argmax(axis=0)
    kept = ((best > 0) & (straightness.max(axis=0) > _LEAST_CORRELATION)).nonzero()[0]
    return Warp(*tried[:, best[kept], 0, kept])
