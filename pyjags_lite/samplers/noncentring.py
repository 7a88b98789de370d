"""Takes the funnel out of a hierarchy, for weak and strong data alike.

An effect x has a prior of some centre and precision, which other nodes move. Suppose that all else says about it
what a normal likelihood exp(b x - h x^2 / 2) would. Then v, in

    x = (precision * centre + b) / (precision + h) + v / sqrt(precision + h),

is standard normal whatever the precision. h = 0 is the usual non-centred form and a large h the centred one.
Any h and b give an exact change of variables, so they are free to be tuned.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pyjags_lite.graph.densities import REAL, Free
from pyjags_lite.graph.joint import Joint
from pyjags_lite.native.definitions import Definition
from pyjags_lite.native.emit import Write
from pyjags_lite.native.program import Statement
from pyjags_lite.symbolic import INF, Expr, Facts, load, ops, take
from pyjags_lite.symbolic.ops import log, square

# The centre and precision of a node's coordinate under its prior. For all but the normals they are rough.
_PRIORS: dict[str, Callable[..., tuple[Expr, Expr]]] = {
    "dnorm": lambda mu, tau: (mu, tau),
    "dlnorm": lambda mu, tau: (mu, tau),
    "dt": lambda mu, tau, k: (mu, tau),
    "dlogis": lambda mu, rate: (mu, 0.33 * square(rate)),
    "ddexp": lambda mu, rate: (mu, 0.5 * square(rate)),
    "dgamma": lambda shape, rate: (log(shape) - log(rate), square(shape) / (1 + shape)),
    "dbeta": lambda a, b: (log(a) - log(b), 1 / ((1 + a) / square(a) + (1 + b) / square(b))),
}
_DAMPINGS = (0, 0.01, 0.03, 0.1, 0.3, 0.6, 1, 2)


@dataclass(eq=False)
class Effects:
    """A group of effects. ``table`` has rows of slots for x, centre, precision, v, h and b."""

    free: Free
    table: np.ndarray
    definition: Definition
    log_jacobian: Expr
    description: Statement  # fills in the centre, the precision and v

    @property
    def watched(self) -> np.ndarray:
        return self.table[:3].ravel()

    @property
    def coordinates(self) -> np.ndarray:
        return self.table[3]


def _prior(joint: Joint, free: Free) -> tuple[Expr, Expr] | None:
    nodes = free.nodes
    if nodes.distribution.name not in _PRIORS or nodes.censoring.ends or nodes.truncation.ends:
        return None
    rows = np.searchsorted(nodes.slots[0], free.elements)
    centre, precision = _PRIORS[nodes.distribution.name](
        *[joint.inliner.expression(take(p.expr, rows)) for p in nodes.parameters]
    )
    return centre, precision


def find_effects(joint: Joint, free: Free, moved: np.ndarray) -> Effects | None:
    """``moved`` marks what the block's own coordinates affect; a precision among that makes a funnel."""
    prior = _prior(joint, free)
    if prior is None or not any(moved[slots].any() for slots in Definition(free.slots, prior[1]).read()):
        return None
    if not all(joint.is_current(slots) for part in prior for slots in Definition(free.slots, part).read()):
        return None
    (centre, precision), count = prior, len(free.slots)
    table = np.vstack([free.slots, joint.graph.space.slots.new(5 * count, 0).reshape(5, count)])
    v, h, b = load(table[3], REAL), load(table[4], Facts(0, INF, True)), load(table[5], Facts(finite=True))
    spread = 1 / ops.sqrt(precision + h)
    pulled = spread * (precision * centre + b)
    values = (centre, precision, load(free.slots, REAL) / spread - pulled)
    description = Statement(count, [Write(load(slots), value) for slots, value in zip(table[1:4], values, strict=True)])
    return Effects(free, table, Definition(free.slots, spread * (pulled + v)), -0.5 * log(precision + h), description)


def retune(effects: Effects, values: np.ndarray, watched: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """Choose h and b from draws of (x, centre, precision), and return those draws' new coordinates.

    ``curvature`` is the measured h. It overstates what is known of effects that can trade off against one another,
    so it is scaled by whichever factor makes the new coordinates most nearly independent of the precision.
    """
    x, centre, precision = watched.reshape(len(watched), 3, -1).transpose(1, 0, 2)
    best = None
    with np.errstate(all="ignore"):
        for damping in _DAMPINGS if len(x) >= 20 else (1,):
            total = precision + damping * curvature
            rest = x - precision * centre / total
            b = rest.sum(axis=0) / (1 / total).sum(axis=0)
            v = (rest - b / total) * np.sqrt(total)
            score = np.log(total).mean(axis=0).sum() - np.log((v**2).mean(axis=0) + 1e-300).sum()
            if np.isfinite(v).all() and (best is None or score > best[0]):
                best = score, damping * curvature, b
    if best is not None:
        values[effects.table[4]], values[effects.table[5]] = best[1:]
    total = precision + values[effects.table[4]]
    return (x - (precision * centre + values[effects.table[5]]) / total) * np.sqrt(total)
