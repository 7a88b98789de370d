"""Censors replicates as the data were censored, so that a predictive check compares like with like."""

import numpy as np

from pyjags_lite.fitted.observations import Observations
from pyjags_lite.fitted.replay import Replay, joined
from pyjags_lite.graph.building.unroll import Graph
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.variables import Role, Variable
from pyjags_lite.native.evaluate import value_of
from pyjags_lite.samplers.gradient.hamiltonian import rough_slots
from pyjags_lite.symbolic.expr import LOAD


def as_observed(
    joint: Joint,
    groups: list[Observations],
    variable: Variable,
    points: np.ndarray,
    replicates: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """(draw, element) with NaN where the data have a gap, or where a replicate would have been censored."""
    graph, image = joint.graph, joint.graph.space.slots.image
    values = np.where(variable.roles == Role.OBSERVED, image[variable.slots], np.nan)
    intervals = _implied_intervals(joint, variable, points, replicates)  # that the censored values lie in
    for group in (group for group in groups if group.censored):
        for side, end, open_ in zip(intervals, group.nodes.censoring, (-np.inf, np.inf), strict=True):
            side[group.elements[0] - variable.first] = open_ if end is None else value_of(end, image)
    seen, censored = ~np.isnan(values), ~np.isnan(intervals).any(axis=0)
    hidden = np.tile(~(seen | censored), (len(replicates), 1))
    if not (censored.any() and seen.any()):
        return np.where(hidden, np.nan, replicates)
    cuts = _cuts(graph, variable)
    if _are_real(cuts[:, seen], values[seen], cuts[:, censored], intervals[:, censored]):
        hidden |= np.isin(sum(cut < replicates for cut in cuts), _classes(cuts[:, censored], intervals[:, censored]))
    else:
        # A common bound beyond all the data, such as 0 or 1000, only stands for an open end.
        beyond = intervals[1] > values[seen].max()
        intervals[1, beyond & (np.count_nonzero(beyond) > np.unique(intervals[1, beyond]).size)] = np.inf
        intervals[0, (intervals[0] < values[seen].min()) & (intervals[1] < np.inf)] = -np.inf
        margin = 0.5 * groups[0].nodes.is_count  # a count at its limit is censored
        for sign, (near, far) in (1, intervals), (-1, -intervals[::-1]):  # from the right, then from the left
            hidden |= sign * replicates >= _limits(sign * values + margin, near, far, len(replicates), rng)
        hidden |= np.isfinite(intervals).all(axis=0)  # a row that was only inspected now and then has no exact value
    return np.where(hidden, np.nan, replicates)


def _implied_intervals(joint: Joint, variable: Variable, points: np.ndarray, replicates: np.ndarray) -> np.ndarray:
    """(2, element): where a test such as ``dinterval(log(t), c)`` holds each gap, as its imputed values show."""
    intervals, moved = (
        np.full((2, variable.size), np.nan),
        [free for free in joint.free if free.nodes.variable is variable],
    )
    rough = rough_slots(joint) if moved else np.zeros(0, bool)
    if len(slots := joined(free.elements[rough[free.slots]] for free in moved)):
        imputed, own = Replay(joint, joint.coordinates, slots)(points), slots - variable.first
        low, high = np.quantile(replicates[:, own], [0.01, 0.99], axis=0)
        ends = [
            np.where(imputed.min(axis=0) > low, imputed.min(axis=0), -np.inf),
            np.where(imputed.max(axis=0) < high, imputed.max(axis=0), np.inf),
        ]
        intervals[:, own] = np.where(np.isinf(ends).all(axis=0), np.nan, ends)
    return intervals


def _cuts(graph: Graph, variable: Variable) -> np.ndarray:
    """(cut, element): the limits that the model states for each value, censored or not. NaN where it states none."""
    image, found = graph.space.slots.image, []
    for constraint in graph.constraints:
        subject, cuts = constraint.arguments[0], constraint.arguments[-1]
        if constraint.function == "dinterval" and cuts.known and subject.expr.op is LOAD:
            subjects = subject.expr.column(subject.count)
            own = (subjects >= variable.first) & (subjects < variable.first + variable.size)
            found.append((subjects[own] - variable.first, cuts.values()[:, own]))
    for nodes in graph.nodes:
        if nodes.variable is variable and nodes.censoring.ends:
            ends = [np.broadcast_to(value_of(end, image), nodes.count) for end in nodes.censoring.ends]
            found.append((nodes.slots[0] - variable.first, np.array(ends)))
    table = np.full((max((len(limits) for _, limits in found), default=1), variable.size), np.nan)
    for elements, limits in found:
        table[: len(limits), elements] = limits
    return table


def _classes(cuts: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """How many of its cuts lie below each interval."""
    return (cuts < intervals[1]).sum(axis=0)


def _are_real(seen_cuts: np.ndarray, values: np.ndarray, censored_cuts: np.ndarray, intervals: np.ndarray) -> bool:
    """Whether the limits of the uncensored values are those at which they would have been censored.

    The model needs only the limits of the others, so users often fill these in: with the value itself or a little
    more, with zero, with a number beyond all the data, or with the end of a study that others dropped out of.
    """
    if np.isnan(seen_cuts).any() or np.isnan(censored_cuts).any():
        return False
    if np.isin((seen_cuts < values).sum(axis=0), _classes(censored_cuts, intervals)).any():
        return False
    for own, others in zip(seen_cuts, censored_cuts, strict=True):
        follows_the_value = np.ptp(own) > 0 and (np.diff(own[np.lexsort([own, values])]) >= 0).all()
        is_a_common_end = 2 * len(np.unique(own)) <= len(own) and not np.isin(others, own).all()
        if follows_the_value or is_a_common_end:
            return False
    return True


def _limits(values: np.ndarray, near: np.ndarray, far: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(draw, element): the limit above which each value would be censored, given the intervals (near, far) of some.

    A row that was not censored has a limit beyond its value, which is drawn from the Kaplan-Meier estimate of the
    limits' distribution (the conditional bootstrap of Davison and Hinkley 1997).
    """
    is_censored = np.isfinite(near) & (far == np.inf)
    reached = np.fmax(values, near)
    times, events = np.unique(near[is_censored], return_counts=True)
    at_risk = len(known := np.sort(reached[~np.isnan(reached)])) - np.searchsorted(known, times)
    survival = np.append(1, np.cumprod(1 - events / at_risk))
    levels = survival[np.searchsorted(times, reached)] * (1 - rng.random((count, len(values))))
    drawn = np.append(times, np.inf)[np.searchsorted(-survival[1:], -levels, side="right")]
    return np.where(is_censored, near, drawn)
