"""Metropolis-Hastings hops between places, from a mixture of the bells that the search fitted to them.

A hop picks the bell that the chain is in, by its responsibility, and carries the chain's standardised position to
another bell (Wang, Jones and Meng 2022), or draws the leading coordinates afresh. Either way the ratio is that of the
posterior over the mixture. Rescaled effects keep their coordinates, and so follow their spread.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyjags_lite.native.memory import MODE, State
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.records import Packed, SlotList, Table, unpack_in
from pyjags_lite.native.runtime import Pointer, at, exponential, normal, run, uniform
from pyjags_lite.samplers.gibbs.enumeration import choose
from pyjags_lite.samplers.gradient.landscape import Landscape, height_here
from pyjags_lite.samplers.gradient.target import Tuning
from pyjags_lite.samplers.modes.bells import Bell
from pyjags_lite.samplers.modes.terrain import Chart
from pyjags_lite.samplers.plan import without
from pyjags_lite.samplers.update import Sweep, Update, run_sweep

_SHARE = 0.5  # of the sweeps. A hop costs three gradients, and a path about five


class _Bells(NamedTuple):
    """A row for each."""

    weights: Table
    log_peaks: Table  # of the weighted density, but for the widths
    modes: Table
    centres: Table
    axes: Table
    widths: Table  # backwards and forwards, for each leading coordinate


class _Hops(NamedTuple):
    landscape: Landscape
    slots: SlotList  # the keys, the leading coordinates, then the rest
    keys: int
    leading: int
    moved: int
    bell_count: int
    bells: _Bells
    scales: Table  # of the rest, in every bell
    before: Table
    standard: Table
    shares: Table
    gradient: Table
    redraws: Sweep
    tuning: Tuning  # of the Hamiltonian update


def propose(chart: Chart, count: int) -> Update:
    """With room for ``count`` bells, which ``lay_out`` fills."""
    plan, landscape = chart.plan, chart.landscape.record
    slots, moved = plan.joint.graph.space.slots, landscape.coordinates[np.r_[chart.keys, chart.leading, chart.rest]]
    leading = len(chart.leading)
    record = _Hops(
        landscape=landscape,
        slots=moved,
        keys=len(chart.keys),
        leading=leading,
        moved=len(moved),
        bell_count=count,
        bells=_Bells(*[Table.new(slots, count * size) for size in (1, 1, 1, len(moved), leading**2, 2 * leading)]),
        scales=Table.new(slots, len(moved)),
        before=Table.new(slots, len(moved)),
        standard=Table.new(slots, len(moved)),
        shares=Table.new(slots, count),
        gradient=Table.new(slots, landscape.dimension),
        redraws=chart.redraws,
        tuning=plan.hamiltonian.plan.record.tuning if plan.hamiltonian else Tuning(slots),
    )
    groups = without(plan.joint.free, ~np.isin(np.arange(slots.size), moved))
    reason = "the posterior has mass in separate places, or far along a plateau"
    return Update("hops between places", reason, groups, _update, Packed(record))


def lay_out(update: Update, state: State, chart: Chart, bells: Sequence[Bell]) -> None:
    """``chart`` is the search's. A light bell is proposed more often than its mass asks, so that it is soon tried."""
    record, moved = update.plan.record, np.r_[chart.keys, chart.leading, chart.rest]
    masses = np.exp(np.array([bell.log_mass for bell in bells]) - bells[0].log_mass)
    weights = np.sqrt(masses) / np.sqrt(masses).sum()
    tables = _Bells(
        weights=weights,
        log_peaks=np.log(weights) - [np.log(np.diag(bell.axes)).sum() for bell in bells],
        modes=[bell.mode for bell in bells],
        centres=[bell.summit.position[moved] for bell in bells],
        axes=[bell.axes for bell in bells],
        widths=[bell.widths.T for bell in bells],
    )
    for table, values in zip(record.bells, tables, strict=True):
        table.of(state)[:] = np.ravel(values)
    record.scales.of(state)[:] = bells[0].summit.scale[moved]


@native
def _standardise(state: Pointer, hops: _Hops, bell: int) -> float:
    """Fill in the chain's standardised position, and return the log of the bell's weighted density there."""
    centre, axes = at(hops.bells.centres, bell * hops.moved), at(hops.bells.axes, bell * hops.leading**2)
    widths, along = at(hops.bells.widths, 2 * bell * hops.leading), at(hops.standard, hops.keys)
    for i in range(hops.keys):
        if state[hops.slots[i]] != centre[i]:
            return -math.inf
    for i in range(hops.leading):
        gap = state[hops.slots[hops.keys + i]] - centre[hops.keys + i]
        for j in range(i):
            gap -= axes[i * hops.leading + j] * along[j]
        along[i] = gap / axes[i * hops.leading + i]
    log_density = hops.bells.log_peaks[bell]
    for i in range(hops.leading):
        width = widths[2 * i + (along[i] >= 0)]
        along[i] /= width
        log_density -= math.log(width)
    for i in range(hops.keys + hops.leading, hops.moved):
        hops.standard[i] = (state[hops.slots[i]] - centre[i]) / hops.scales[i]
    for i in range(hops.keys, hops.moved):
        log_density -= 0.5 * hops.standard[i] ** 2
    return log_density


@native
def _place(state: Pointer, hops: _Hops, bell: int) -> None:
    """The inverse of ``_standardise``."""
    centre, axes = at(hops.bells.centres, bell * hops.moved), at(hops.bells.axes, bell * hops.leading**2)
    widths, along = at(hops.bells.widths, 2 * bell * hops.leading), at(hops.standard, hops.keys)
    for i in range(hops.moved):
        state[hops.slots[i]] = centre[i] + (hops.standard[i] * hops.scales[i] if i >= hops.keys + hops.leading else 0)
    for j in range(hops.leading):
        step = along[j] * widths[2 * j + (along[j] >= 0)]
        for i in range(j, hops.leading):
            state[hops.slots[hops.keys + i]] += axes[i * hops.leading + j] * step


@native
def _log_mixture(state: Pointer, hops: _Hops) -> float:
    """Leaves each bell's responsibility, up to a factor, and notes the mode that the chain is in."""
    top, total = -math.inf, 0.0
    for bell in range(hops.bell_count):
        hops.shares[bell] = _standardise(state, hops, bell)
        if hops.shares[bell] > top:
            top, state[MODE] = hops.shares[bell], hops.bells.modes[bell]
    for bell in range(hops.bell_count):
        hops.shares[bell] = math.exp(hops.shares[bell] - top)
        total += hops.shares[bell]
    return top + math.log(total)


@native
def _update(state: Pointer, address: int) -> None:
    hops = unpack_in(state, address, _Hops)
    landscape, log_mixture = hops.landscape, _log_mixture(state, hops)
    if not (math.isfinite(log_mixture) and (hops.keys or uniform(state) < _SHARE)):
        return
    source, goal = choose(state, hops.shares, hops.bell_count), choose(state, hops.bells.weights, hops.bell_count)
    _standardise(state, hops, source)
    if goal == source or uniform(state) < 0.5:
        for i in range(hops.leading):
            hops.standard[hops.keys + i] = normal(state)
    run(state, landscape.prelude, 0)
    run(state, landscape.describe, 0)
    log_weight, mode = height_here(state, landscape, hops.gradient) - log_mixture, state[MODE]
    for i in range(hops.moved):
        hops.before[i] = state[hops.slots[i]]
    _place(state, hops, goal)
    gain = height_here(state, landscape, hops.gradient) - _log_mixture(state, hops) - log_weight
    if -exponential(state) < gain < math.inf:
        run_sweep(state, hops.redraws)
        hops.tuning.is_current = False
    else:
        for i in range(hops.moved):
            state[hops.slots[i]] = hops.before[i]
        state[MODE] = mode
        run(state, landscape.forward, 0)
