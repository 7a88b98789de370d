"""Metropolis-Hastings hops between modes, from the mixture that the search fitted to them.

A hop picks the component that the chain is in, by its responsibility. It carries the chain's standardised position to
another component, or draws the leading coordinates afresh there. Either way the ratio is that of the posterior over the
mixture. Rescaled effects keep their coordinates, and so follow their spread.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pyjags_lite.native.memory import ADAPTING, MODE, State
from pyjags_lite.native.numba_cache import native, native_inline
from pyjags_lite.native.records import Packed, SlotList, Table, unpack_in
from pyjags_lite.native.runtime import Pointer, at, exponential, normal, run, uniform, words
from pyjags_lite.samplers.gibbs.enumeration import choose
from pyjags_lite.samplers.gradient.landscape import Landscape, height_here
from pyjags_lite.samplers.gradient.target import Tuning
from pyjags_lite.samplers.modes.components import Component
from pyjags_lite.samplers.modes.space import SearchSpace
from pyjags_lite.samplers.plan import without
from pyjags_lite.samplers.update import Sweep, Update, run_sweep

_SHARE = 0.5  # of the sweeps. A hop costs three gradients, and a path about five


class _Components(NamedTuple):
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
    component_count: int
    components: _Components
    scales: Table  # of the rest, in every component
    before: Table
    standard: Table
    shares: Table
    gradient: Table
    redraws: Sweep
    tuning: Tuning  # of the Hamiltonian update


def propose(space: SearchSpace, count: int) -> Update:
    """With room for ``count`` components, which ``lay_out`` fills."""
    plan, landscape = space.plan, space.landscape.record
    slots, moved = plan.joint.graph.space.slots, landscape.coordinates[np.r_[space.keys, space.leading, space.rest]]
    leading = len(space.leading)
    record = _Hops(
        landscape=landscape,
        slots=moved,
        keys=len(space.keys),
        leading=leading,
        moved=len(moved),
        component_count=count,
        components=_Components(
            *[Table.new(slots, count * size) for size in (1, 1, 1, len(moved), leading**2, 2 * leading)]
        ),
        scales=Table.new(slots, len(moved)),
        before=Table.new(slots, len(moved)),
        standard=Table.new(slots, len(moved)),
        shares=Table.new(slots, count),
        gradient=Table.new(slots, landscape.dimension),
        redraws=space.redraws,
        tuning=plan.hamiltonian.plan.record.tuning if plan.hamiltonian else Tuning(slots),
    )
    groups = without(plan.joint.free, ~np.isin(np.arange(slots.size), moved))
    reason = "the posterior has mass in separate places, or far along a plateau"
    return Update("hops between modes", reason, groups, _update, Packed(record))


def lay_out(update: Update, state: State, space: SearchSpace, components: Sequence[Component]) -> None:
    """A light component is proposed more often than its mass asks, so that it is soon tried."""
    record, moved = update.plan.record, np.r_[space.keys, space.leading, space.rest]
    masses = np.exp(np.array([component.log_mass for component in components]) - components[0].log_mass)
    weights = np.sqrt(masses) / np.sqrt(masses).sum()
    tables: dict[str, Any] = dict(
        weights=weights,
        log_peaks=np.log(weights) - [np.log(np.diag(component.axes)).sum() for component in components],
        modes=[component.mode for component in components],
        centres=[component.summit.position[moved] for component in components],
        axes=[component.axes for component in components],
        widths=[component.widths.T for component in components],
    )
    for name, values in tables.items():
        getattr(record.components, name).of(state)[:] = np.ravel(values)
    record.scales.of(state)[:] = components[0].summit.scale[moved]


@native_inline
def _shape(hops: _Hops, component: int) -> tuple[Pointer, Pointer, Pointer]:
    """The component's centre, axes and widths."""
    return (
        at(hops.components.centres, component * hops.moved),
        at(hops.components.axes, component * hops.leading**2),
        at(hops.components.widths, 2 * component * hops.leading),
    )


@native
def _standardise(state: Pointer, hops: _Hops, component: int) -> float:
    """Fill in the chain's standardised position, and return the log of the component's weighted density there."""
    centre, axes, widths = _shape(hops, component)
    along = at(hops.standard, hops.keys)
    for i in range(hops.keys):
        if state[hops.slots[i]] != centre[i]:
            return -math.inf
    for i in range(hops.leading):
        gap = state[hops.slots[hops.keys + i]] - centre[hops.keys + i]
        for j in range(i):
            gap -= axes[i * hops.leading + j] * along[j]
        along[i] = gap / axes[i * hops.leading + i]
    log_density = hops.components.log_peaks[component]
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
def _place(state: Pointer, hops: _Hops, component: int) -> None:
    """The inverse of ``_standardise``."""
    centre, axes, widths = _shape(hops, component)
    along = at(hops.standard, hops.keys)
    for i in range(hops.moved):
        state[hops.slots[i]] = centre[i] + (hops.standard[i] * hops.scales[i] if i >= hops.keys + hops.leading else 0)
    for j in range(hops.leading):
        step = along[j] * widths[2 * j + (along[j] >= 0)]
        for i in range(j, hops.leading):
            state[hops.slots[hops.keys + i]] += axes[i * hops.leading + j] * step


@native
def _log_mixture(state: Pointer, hops: _Hops) -> float:
    """Leaves each component's responsibility, up to a factor, and notes the mode that the chain is in."""
    top, total = -math.inf, 0.0
    for component in range(hops.component_count):
        hops.shares[component] = _standardise(state, hops, component)
        if hops.shares[component] > top:
            top, state[MODE] = hops.shares[component], hops.components.modes[component]
    for component in range(hops.component_count):
        hops.shares[component] = math.exp(hops.shares[component] - top)
        total += hops.shares[component]
    return top + math.log(total)


@native
def _update(state: Pointer, address: int) -> None:
    hops = unpack_in(state, address, _Hops)
    landscape, log_mixture = hops.landscape, _log_mixture(state, hops)
    if words(state)[ADAPTING] or not (math.isfinite(log_mixture) and (hops.keys or uniform(state) < _SHARE)):
        return
    source, goal = (
        choose(state, hops.shares, hops.component_count),
        choose(state, hops.components.weights, hops.component_count),
    )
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
