"""The log density as a function of some coordinates, with no warps and no rounding: what is climbed and jumped in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.blocks import padded
from pyjags_lite.native.definitions import restrict
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.program import Program
from pyjags_lite.native.records import SlotList, unpack
from pyjags_lite.native.runtime import Pointer, adjoints, at, doubles, run
from pyjags_lite.samplers.gradient.noncentring import Effects, rescaled_factors
from pyjags_lite.samplers.gradient.objective import build_objective
from pyjags_lite.samplers.summed import Summed


class Landscape(NamedTuple):
    dimension: int
    size: int  # padded
    coordinates: SlotList
    is_unitless: SlotList  # 1 for a log, a logit or a rescaled effect
    log_density: int  # a slot
    prelude: Program
    describe: Program  # computes the rescaled coordinates from the chain's values
    forward: Program
    gradient: Program


def build_landscape(joint: Joint, plain: np.ndarray, summed: Summed, effects: Sequence[Effects]) -> Landscape:
    """Its coordinates are the ``plain`` slots, then the rescaled effects."""
    slots = joint.graph.space.slots
    coordinates = np.concatenate([plain, *[group.coordinates.ravel() for group in effects]]).astype(np.int32)
    stored = restrict(joint.stored, ~np.isin(np.arange(slots.size), summed.stale))
    steps = [*stored, *summed.steps, *[step for group in effects for step in group.definitions]]
    objective = build_objective(slots, coordinates, rescaled_factors(summed.factors, effects), steps, joint.is_stored)
    return Landscape(
        dimension=len(coordinates),
        size=padded(len(coordinates)),
        coordinates=coordinates,
        is_unitless=np.isin(coordinates, np.concatenate([coordinates[len(plain) :], joint.transformed])),
        log_density=objective.log_density,
        prelude=objective.prelude,
        describe=Program([group.description for group in effects]),
        forward=objective.forward,
        gradient=objective.gradient,
    )


@native
def height_here(state: Pointer, landscape: Landscape, gradient: Pointer) -> float:
    """The log density at the coordinates that the state holds."""
    derivatives = adjoints(state)
    state[landscape.log_density] = 0
    run(state, landscape.gradient, 0)
    for i in range(landscape.dimension):
        gradient[i] = derivatives[landscape.coordinates[i]]
        derivatives[landscape.coordinates[i]] = 0
    return state[landscape.log_density]


@native
def height(state: Pointer, landscape: Landscape, position: Pointer, gradient: Pointer) -> float:
    for i in range(landscape.dimension):
        state[landscape.coordinates[i]] = position[i]
    return height_here(state, landscape, gradient)


@native
def heights(state: Pointer, address: int, rows: int, count: int) -> None:
    """Complete each row (position, gradient, height)."""
    landscape = unpack(address, Landscape)
    n = landscape.dimension
    for number in range(count):
        row = at(doubles(rows), (2 * n + 1) * number)
        row[2 * n] = height(state, landscape, row, at(row, n))
