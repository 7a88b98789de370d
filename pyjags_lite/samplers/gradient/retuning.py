"""Chooses the h and b with which effects are rescaled, from draws and gradients."""

from contextlib import suppress

import numpy as np

from pyjags_lite.samplers.gradient.noncentring import Effects
from pyjags_lite.samplers.gradient.short_matrices import Root, dot

_DAMPINGS = (0.02, 0.15, 0.5, 1)
_LONGEST_STEP = 4.0  # in sds: further than this, a likelihood is seldom normal
_MEASURABLE, _MEASURABLE_PAST_BEND = 1e-6, 0.01  # the least share of an effect's precision that differences can find
_DRAWS_TO_TUNE = 100


def _unpacked(effects: Effects, watched: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """x - centre, the centre, the precision and the data's precision, each ending in (draw, effect)."""
    size = len(effects.b)
    rows = watched.reshape(len(watched), size * (size + 2) + 1, -1).swapaxes(0, 1)
    precision = rows[2 * size : -1].reshape(size, size, *rows.shape[1:])
    return rows[:size], rows[size : 2 * size], precision, rows[-1]


def log_precisions(effects: Effects, watched: np.ndarray) -> np.ndarray:
    """The mean for each draw."""
    return np.log(_unpacked(effects, watched)[2][0, 0]).mean(axis=1)


def measured_h(effects: Effects, values: np.ndarray, curvature: np.ndarray) -> np.ndarray | None:
    """From minus the Hessian in the coordinates, what all but the prior adds to the precision of x.

    None where the spread is so small that this is lost in the error of the differences.
    """
    _, _, precision, weight = _unpacked(effects, values[effects.watched.ravel()][None])
    precision = precision[:, :, 0].T
    own = values[effects.bend.slots, None, None] if effects.bend else precision
    try:
        root = np.linalg.cholesky(precision + (weight * values[effects.h]).T)
        sizes, axes = np.linalg.eigh(root @ (curvature.T + curvature.T.mT) / 2 @ root.mT - own)
    except np.linalg.LinAlgError:
        return values[effects.h]
    is_lost = abs(sizes).max(axis=1) < (_MEASURABLE_PAST_BEND if effects.bend else _MEASURABLE) * np.trace(precision.T)
    h = np.nan_to_num((axes * np.maximum(sizes, 0)[:, None] @ axes.mT).T / weight, posinf=0, neginf=0)
    return None if is_lost.all() else np.where(is_lost, 0, h)


def _to_conditional_mean(
    some: tuple[np.ndarray, ...], slopes: np.ndarray, old: np.ndarray, h: np.ndarray
) -> np.ndarray:
    """Newton's step from each draw of x. It averages zero, and cancels most of the draws' noise."""
    (_, _, precision, weight), slopes = some, slopes.swapaxes(0, 1)
    before, root = (Root(precision, weight * part[:, :, None], np.sqrt) for part in (old, h))
    in_x = [slope / before.spread[i] + dot(before.below[i], slopes[:i]) for i, slope in enumerate(slopes)]
    return np.nan_to_num(root.solve_transposed(np.clip(root.solve(in_x), -_LONGEST_STEP, _LONGEST_STEP)))


def _fit(some: tuple[np.ndarray, ...], steps: np.ndarray | float, h: np.ndarray) -> tuple[float, np.ndarray]:
    """The b that centres the coordinates, and how well a constant normal law then describes them."""
    deviation, centre, precision, weight = some
    root, push = Root(precision, weight * h[:, :, None], np.sqrt), _push(centre, weight, h)
    covariance = np.array([root.solve_transposed(root.solve(unit)) for unit in np.eye(len(h))])
    rest = deviation + steps + (covariance * push).sum(axis=1)
    b = np.linalg.solve((weight**2 * covariance).sum(axis=2).T, (weight * rest).sum(axis=1).T[..., None])[..., 0].T
    v = np.array(root.standardised(deviation, weight * b[:, None] - push))
    return np.log(root.pivots).mean(axis=1).sum() - np.log((v**2).mean(axis=1) + 1e-300).sum(), b


def _push(centre: np.ndarray, weight: np.ndarray, h: np.ndarray) -> np.ndarray:
    return weight * (h[:, :, None] * centre).sum(axis=1)


def retune(
    effects: Effects,
    values: np.ndarray,
    watched: np.ndarray,
    h: np.ndarray | None,
    slopes: np.ndarray | None,
    search: bool,
) -> np.ndarray:
    """Choose h and b from draws of the watched slots, and return those draws' new coordinates.

    The measured h overstates what is known of effects that can trade off against one another, so a ``search`` scales
    it by whichever factor makes the new coordinates most nearly independent of the precision. Where few draws show
    what the data say, the ``slopes`` at them are used as well. With no h, the draws show nothing.
    """
    every = 1 + len(watched) // _DRAWS_TO_TUNE
    best, some = -np.inf, _unpacked(effects, watched[::every])
    with np.errstate(all="ignore"):
        if h is not None:
            steps = 0.0 if slopes is None else _to_conditional_mean(some, slopes[::every], values[effects.h], h)
            for damping in _DAMPINGS if search else (1,):
                with suppress(np.linalg.LinAlgError):
                    score, b = _fit(some, steps, damping * h)
                    if score > best and np.isfinite(b).all():
                        best, values[effects.h], values[effects.b] = score, damping * h, b
        deviation, centre, precision, weight = _unpacked(effects, watched)
        root = Root(precision, weight * values[effects.h][:, :, None], np.sqrt)
        pull = weight * values[effects.b][:, None] - _push(centre, weight, values[effects.h])
        return np.hstack(root.standardised(deviation, pull))
