"""Truncation bounds for counts: guessed from the data for sampling, and widened until a sum no longer changes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.library.law import Law
from pyjags_lite.symbolic import as_expr
from pyjags_lite.symbolic.expr import LOAD

# A wrong guess costs time, and never changes the posterior.
_ROOM, _SPREADS = 7, 6  # above the largest observation: a constant, and multiples of the root of their sum
_USUAL_WIDTH, _WIDEST = 36, 80  # for a group's median count and for any count; a wider sum costs more than it gains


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


def guess_bounds(
    joint: Joint, groups: Sequence[ParameterBlock]
) -> tuple[dict[ParameterBlock, np.ndarray], dict[ParameterBlock, str]]:
    """Bounds for the counts that meet no other and whose observed children are small, and why the rest have none."""
    if not groups:
        return {}, {}
    bounds, reasons, all_widths = {}, {}, _widths(joint, np.concatenate([free.slots for free in groups]))
    for free in groups:
        law, widths = free.nodes.law(), all_widths[free.slots]
        assert free.limits is not None
        lower, upper = free.limits
        if not isinstance(law, Law) or free.nodes.distribution.arrays or (lower < 0).any():
            reasons[free] = "it has too many possible values"
        elif np.isinf(widths).any():
            reasons[free] = "it is a count that depends on other latent counts, or enters a long sum or a recursion"
        elif np.isnan(widths).all():
            reasons[free] = "it is a count with no observed child to suggest how large it is"
        else:
            tops = np.minimum(lower + np.minimum(np.nan_to_num(widths, nan=_ROOM), _WIDEST), upper)
            typical = as_expr(law.typical)  # type: ignore[arg-type]
            if np.nanmedian(widths) > _USUAL_WIDTH or (typical.known and np.median(typical.array - tops) > 0):
                reasons[free] = "its prior or its data suggest counts too large to sum over"
            else:
                bounds[free] = tops
    return bounds, reasons


def truncated(bounds: Mapping[ParameterBlock, np.ndarray]) -> list[ParameterBlock]:
    return [replace(free, limits=np.array([free.limits[0], top])) for free, top in bounds.items()]  # type: ignore[index]


def untruncated[AtPoints: Callable[[np.ndarray], np.ndarray]](
    joint: Joint,
    bounds: Mapping[ParameterBlock, np.ndarray],
    draws: np.ndarray,
    build: Callable[[list[ParameterBlock]], AtPoints],
    columns: np.ndarray | slice = slice(None),
) -> AtPoints:
    """What ``build`` makes of the counts, with bounds above all their draws and so wide that more changes nothing.

    The draws are (draw, coordinate), and the result takes these ``columns`` of such points.
    """
    if not bounds:
        return build([])
    order = np.argsort(joint.coordinates)
    counts = {free: draws[:, order[np.searchsorted(joint.coordinates[order], free.slots)]] for free in bounds}
    # The tails matter most where the counts are largest: probe those draws, and as many from all over.
    by_size = np.argsort(sum(drawn.sum(axis=1) for drawn in counts.values()))
    probes = draws[np.append(by_size[-30:], by_size[:: -(-len(draws) // 30)])][:, columns]
    bounds = {free: np.maximum(top, counts[free].max(axis=0)) for free, top in bounds.items()}
    found = build(truncated(bounds))(probes)
    while True:
        bounds = {free: np.minimum(np.ceil(1.5 * top + 1), free.limits[1]) for free, top in bounds.items()}  # type: ignore[index]
        function = build(truncated(bounds))
        before, found = found, function(probes)
        if np.allclose(before, found, rtol=0, atol=1e-6, equal_nan=True):  # far below any Monte Carlo error
            return function
