"""Brings kept parameters of version 0.2.0 up to date. Their transforms all had an origin of zero."""

import numpy as np

from pyjags_lite.fitted.replay import Replay, joined, positions
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.density.transforms import scalar_transform, transform_bounds
from pyjags_lite.native.definitions import Definition
from pyjags_lite.symbolic import Expr, as_expr, total

_ROUNDING = 1e-14  # of a value, for each unit of its bounds


def _replay(joint: Joint, columns: np.ndarray, parts: list[tuple[np.ndarray, Expr]]) -> Replay:
    steps = [Definition(joint.graph.space.slots.new(len(slots)), expr) for slots, expr in parts]
    return Replay(joint, columns, joined(step.slots for step in steps), steps)


def from_zero_origins(joint: Joint, columns: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """``kept`` itself if nothing has changed. Its last axis has the coordinates in the slots ``columns``."""
    transforms = [(free.slots, scalar_transform(*transform_bounds(free.nodes))) for free in joint.free]
    parts = [
        (slots, origin)
        for slots, transform in transforms
        if transform and (origin := as_expr(transform.origin)).value != 0
    ]
    if not parts:
        return kept
    moved, origins = positions(columns, joined(slots for slots, _ in parts)), _replay(joint, columns, parts)
    old = kept.reshape(-1, len(columns))
    new = np.array(old)
    for _ in moved:  # a bound may be a node with an origin of its own; each pass settles one more generation
        shifted = old[:, moved] - origins(new)
        if np.array_equal(shifted, new[:, moved], equal_nan=True):
            break
        new[:, moved] = shifted
    return kept if np.array_equal(new, old) else new.reshape(kept.shape)


def rounding_error(joint: Joint, columns: np.ndarray, points: np.ndarray) -> float:
    """How far off that version could compute a value at these points, since it measured it from a far bound."""
    parts = [(free.slots, total(map(abs, ends))) for free in joint.free if (ends := transform_bounds(free.nodes).ends)]
    return _ROUNDING * float(np.nanmax(_replay(joint, columns, parts)(points), initial=0)) if parts else 0.0
