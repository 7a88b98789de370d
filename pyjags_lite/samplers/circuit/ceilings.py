"""Guesses from the data how high some counts go. A wrong guess costs time, and never changes the posterior."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyjags_lite.graph.densities import Free
from pyjags_lite.graph.joint import Joint
from pyjags_lite.library.law import Law
from pyjags_lite.symbolic import as_expr
from pyjags_lite.symbolic.expr import LOAD

_ROOM, _SPREADS = 7, 6  # above the largest observation: a constant, and multiples of the root of their sum
_USUAL_WIDTH, _WIDEST = 36, 80  # of the range of a group's median count, and of any count


def _widths(joint: Joint, counts: np.ndarray) -> np.ndarray:
    """For each slot, how many values to sum over: NaN with no observed child, and Inf if it meets another count."""
    image = joint.graph.space.slots.image
    is_count, largest, summed = np.zeros(len(image), bool), np.full(len(image), np.nan), np.zeros(len(image))
    is_count[counts] = True
    for factor in joint.factors:
        reads = [leaf.column(factor.rows) for leaf in factor.reads() if leaf.op is LOAD and is_count[leaf.array].any()]
        if reads:
            read = np.where(is_count[reads], reads, -1)
            one = read.max(axis=0)
            largest[read[(read >= 0) & ((read >= 0) & (read != one)).any(axis=0)]] = np.inf
            if factor.observed:
                seen = np.nan_to_num(abs(image[factor.subjects[one >= 0]]))
                np.fmax.at(largest, one[one >= 0], seen)
                np.add.at(summed, one[one >= 0], seen)
    for step in joint.stored:
        for slots in step.read():
            largest[slots] = np.inf
    return np.ceil(_ROOM + largest + _SPREADS * np.sqrt(summed))


def with_ceilings(joint: Joint, groups: Sequence[Free]) -> dict[Free, np.ndarray]:
    """The groups of counts that meet no other and whose observed children are small, each with its ceilings."""
    if not groups:
        return {}
    found, all_widths = {}, _widths(joint, np.concatenate([free.slots for free in groups]))
    for free in groups:
        law, widths = free.nodes.law(), all_widths[free.slots]
        assert free.limits is not None
        lower, upper = free.limits
        is_count = isinstance(law, Law) and not free.nodes.distribution.arrays and (lower >= 0).all()
        if is_count and not np.isinf(widths).any() and not np.isnan(widths).all():
            tops = np.minimum(lower + np.minimum(np.nan_to_num(widths, nan=_ROOM), _WIDEST), upper)
            typical = as_expr(law.typical)  # type: ignore[arg-type]
            if np.nanmedian(widths) <= _USUAL_WIDTH and not (typical.known and np.median(typical.array - tops) > 0):
                found[free] = tops
    return found
