"""Metropolis moves of tied discrete nodes, by vectors that keep their equations (Diaconis and Sturmfels 1998).

A proposal adds a random number of multiples of vectors from a set that generates every such change. So any possible
configuration can be proposed from any other, even where bounds or a condition that is not linear block all single
vectors. The proposal does not depend on the chain's values, and its opposite is as likely.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.program import Program
from pyjags_lite.native.records import Doubles, Integers, Packed, Rows, SlotList, Table, unpack_in
from pyjags_lite.native.runtime import (
    Pointer,
    exponential,
    run,
    uniform,
)
from pyjags_lite.samplers.gibbs.neighbourhood import Units
from pyjags_lite.samplers.ties.demands import Kind
from pyjags_lite.samplers.ties.finding import LEFT_OVER, Ties, find_ties
from pyjags_lite.samplers.ties.lattice import Vector, in_whole_numbers, keeping, with_short_sums
from pyjags_lite.samplers.update import Update

_MOST_TRIES, _TRIES_IF_CURVED, _TRIES_IF_LOOSE = (
    128,
    12,
    3,
)  # in a sweep: each takes a pass, and slices also move loose ties
_SEARCHES_FOR_EACH, _MOST_SEARCHES = 300, 30_000  # for short vectors, which bounds the time that planning takes
_LONGEST_STRIDE = 1e9  # so that sums of strides stay whole numbers in a double


class _Set(NamedTuple):
    first_member: int
    end_member: int
    first_vector: int
    vectors: int


class _Plan(NamedTuple):
    stages: int
    bounds: Integers
    sets: Rows[_Set]
    ranges: Doubles  # of each set: the most by which any member can change
    members: SlotList
    lower: Doubles
    upper: Doubles
    starts: Integers  # of each vector's entries
    places: Integers  # of each entry, among the members of a set
    entries: Doubles
    tries: int
    log_density: Table  # of each set
    log_density_before: Table
    values_before: Table  # of each member
    body: Program


class TiedMoves(NamedTuple):
    updates: list[Update]
    bound: np.ndarray  # marks the slots that are in an equation, so that no update of one node could move them


def _vectors(
    ties: Ties, rows: np.ndarray, members: np.ndarray, made: dict
) -> tuple[int, list[Vector], np.ndarray, int]:
    """For one set: a number that alike sets share, its vectors, the members in an equation, and the tries it needs."""
    forms, kinds, linear = ties.forms[rows], ties.kinds[rows], ties.linear[rows]
    places = np.searchsorted(members, forms.indices)
    key = tuple(part.tobytes() for part in (forms.indptr, places, forms.data, kinds, linear))
    if key in made:
        return made[key]
    # The terms that are left over count towards a vector's length, since they too have bounds.
    basis = [{place: 1} for place in range(len(members))]
    whole: dict[int, list[Vector]] = {kind: [] for kind in Kind}
    curved = bool((~linear & (kinds >= Kind.BAND)).any())
    for row in (linear & (np.diff(forms.indptr) > 0)).nonzero()[0].tolist():
        own = slice(*forms.indptr[row : row + 2])
        if (form := in_whole_numbers(places[own].tolist(), forms.data[own].tolist())) is None:
            curved = True
        elif kinds[row] == LEFT_OVER:
            for place, coefficient in form.items():
                basis[place][len(members) + row] = coefficient
        elif len(form) > 1 or kinds[row] == Kind.EXACT:
            whole[kinds[row]].append(form)
    vectors: list[Vector] = []
    tries = _TRIES_IF_LOOSE
    # Bands and bounds may leave no more room than equations do, so some vectors keep them too.
    for kind in Kind.EXACT, Kind.BAND, Kind.BOUND:
        if whole[kind] or kind is Kind.EXACT:
            basis = keeping(basis, whole[kind])
            vectors += with_short_sums(basis, min(_SEARCHES_FOR_EACH * len(basis), _MOST_SEARCHES // (1 + len(made))))
    if whole[Kind.EXACT] or whole[Kind.BAND] or (kinds == LEFT_OVER).any():
        tries = min(2 * len(members), _MOST_TRIES)
    vectors = [{place: entry for place, entry in vector.items() if place < len(members)} for vector in vectors]
    bound = np.array(sorted({place for form in whole[Kind.EXACT] for place in form}), np.intp)
    made[key] = len(made), sorted(vectors, key=min), bound, max(tries, _TRIES_IF_CURVED * curved)
    return made[key]


def propose(joint: Joint, groups: Sequence[ParameterBlock]) -> TiedMoves:
    """Moves for the ties that involve any of these discrete nodes."""
    ties, made = find_ties(joint, groups), {}  # type: ignore[var-annotated]
    found = [(members, *_vectors(ties, rows, members, made)) for rows, members in ties.sets()] if ties else []
    bound = np.zeros(joint.graph.space.slots.size, bool)
    if ties is None or not (found := [one for one in found if one[2]]):  # with no vector, there is one configuration
        return TiedMoves([], bound)
    sets, numbers, _, bounds, tries = zip(*found, strict=True)
    members, sizes = np.concatenate(sets), np.array(list(map(len, sets)))
    moved = [free.take(rows) for free in joint.free if len(rows := np.isin(free.slots, members).nonzero()[0])]
    units, vectors = Units(joint, members, sizes, moved[0].nodes), [v for one in made.values() for v in one[1]]
    ends = np.cumsum([0, *[len(one[1]) for one in made.values()]])
    firsts, kind = sizes.cumsum() - sizes, np.array(numbers)
    (lower, upper), slots = ties.limits[:, members], joint.graph.space.slots
    order, log_density = units.order, Table.new(slots, len(sizes))
    plan = _Plan(
        stages=units.stages,
        bounds=units.bounds,
        sets=Rows(
            _Set,
            first_member=firsts[order],
            end_member=(firsts + sizes)[order],
            first_vector=ends[kind[order]],
            vectors=np.diff(ends)[kind[order]],
        ),
        ranges=np.minimum(np.maximum.reduceat(upper - lower, firsts), _LONGEST_STRIDE)[order],
        members=members,
        lower=lower,
        upper=upper,
        starts=np.cumsum([0, *map(len, vectors)]),
        places=np.array([place for vector in vectors for place in vector]),
        entries=np.array([entry for vector in vectors for entry in vector.values()]),
        tries=max(tries),
        log_density=log_density,
        log_density_before=Table.new(slots, len(sizes)),
        values_before=Table.new(slots, len(members)),
        body=units.log_densities(log_density.first),
    )
    tied = Update("tied moves", "a constraint lets them change only together", moved, update, Packed(plan))
    bound[np.concatenate([own[places] for own, places in zip(sets, bounds, strict=True)])] = True
    return TiedMoves([tied], bound)


@native
def _stride(state: Pointer, most: float) -> float:
    """Mostly 1, with a tail that reaches the spread of large counts."""
    stride = np.floor(math.exp(3 * exponential(state))) if uniform(state) < 0.6 else 1.0
    return stride if stride <= most else 1.0


@native
def _shift(state: Pointer, plan: _Plan, unit: int) -> bool:
    """Add a random combination of vectors. False if that takes a member past its limits."""
    own, most = plan.sets[unit], plan.ranges[unit]
    count = own.vectors
    vector, stride = int(count * uniform(state)), _stride(state, most)
    while True:
        amount = stride if uniform(state) < 0.5 else -stride
        for entry in range(plan.starts[own.first_vector + vector], plan.starts[own.first_vector + vector + 1]):
            state[plan.members[own.first_member + plan.places[entry]]] += amount * plan.entries[entry]
        if uniform(state) < 0.5:
            break
        vector = (vector + int((count + 1) ** uniform(state))) % count  # often a neighbour, which shares a tie
        stride = stride if uniform(state) < 0.6 else _stride(state, most)
    inside = True
    for member in range(own.first_member, own.end_member):
        inside &= plan.lower[member] <= state[plan.members[member]] <= plan.upper[member]
    return inside


@native
def _settle(state: Pointer, plan: _Plan, unit: int, keep: bool) -> None:
    """Remember the members' values, or else go back to those last remembered."""
    members, before = plan.members, plan.values_before
    for member in range(plan.sets[unit].first_member, plan.sets[unit].end_member):
        state[members[member]] = before[member] = state[members[member]] if keep else before[member]


@native
def update(state: Pointer, address: int) -> None:
    plan = unpack_in(state, address, _Plan)
    density, before = plan.log_density, plan.log_density_before
    for stage in range(plan.stages):
        units = range(plan.bounds[stage], plan.bounds[stage + 1])
        for attempt in range(plan.tries + 2):  # the first and last passes propose nothing
            moving = 0 < attempt <= plan.tries
            needed = not moving
            for unit in units:
                density[unit] = 0
                if moving and not _shift(state, plan, unit):
                    _settle(state, plan, unit, False)
                    density[unit] = -math.inf
                needed |= density[unit] == 0
            if needed:
                run(state, plan.body, stage)
                for unit in units:
                    keep = not moving or before[unit] - exponential(state) < density[unit] < math.inf
                    before[unit] = density[unit] if keep else before[unit]
                    _settle(state, plan, unit, keep)
