"""Composes the samplers' offers into one sweep that moves every free node."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from pyjags_lite.graph.densities import Free
from pyjags_lite.graph.joint import Joint
from pyjags_lite.native.memory import State
from pyjags_lite.samplers import (
    abundance,
    configurations,
    conjugate,
    conjugate_arrays,
    enumeration,
    exchange,
    indicators,
    normal_block,
    nuts,
    slicing,
    summing,
)
from pyjags_lite.samplers.conditional import shares
from pyjags_lite.samplers.neighbourhood import Neighbourhood
from pyjags_lite.samplers.update import Declined, Update
from pyjags_lite.samplers.wide_counts import occasional
from pyjags_lite.symbolic.batches import number_distinct, split_rows


def gibbs_updates(joint: Joint, groups: Iterable[Free], only_conjugate: bool = False) -> list[Update]:
    """Updates of one node at a time, or of conditionally independent nodes in lockstep."""
    updates: list[Update] = []
    for free in groups:
        if not isinstance(whole := conjugate_arrays.propose(joint, free), Declined):
            updates.append(whole)
            continue
        around = Neighbourhood(joint, free)
        found = list(shares(around))
        classes = split_rows(*number_distinct(conjugate.families(around, found)))
        if len(classes) > 1:
            updates += gibbs_updates(joint, [around.free.take(rows) for rows in classes], only_conjugate)
            continue
        offer = (conjugate if free.limits is None else enumeration).propose(around, found)
        if not isinstance(offer, Declined):
            updates.append(offer)
        elif not only_conjugate:
            updates.append(slicing.propose(around, found, offer.reason))
    return updates


def _exchanges(joint: Joint) -> list[Update]:
    return [offer for terms in joint.sums if not isinstance(offer := exchange.propose(joint, terms), Declined)]


def plain_updates(joint: Joint) -> list[Update]:
    """A sweep that leaves the model as written, and uses no gradients."""
    return gibbs_updates(joint, joint.free) + _exchanges(joint)


def _without(groups: Iterable[Free], excluded: np.ndarray) -> list[Free]:
    return [free.take(rows) for free in groups if len(rows := (~excluded[free.slots]).nonzero()[0])]


def _marked(joint: Joint, groups: Iterable[Free]) -> np.ndarray:
    marks = np.zeros(joint.graph.space.slots.size, bool)
    for free in groups:
        marks[free.slots] = True
    return marks


def _paired(joint: Joint, updates: list[Update]) -> list[Update]:
    """Replace each indicator's update and its coefficient's by one of both."""
    for pair in itertools.permutations(updates, 2):
        if not isinstance(both := indicators.propose(joint, *pair), Declined):
            return [both, *_paired(joint, [update for update in updates if update not in pair])]
    return updates


def with_gibbs_beside(joint: Joint, updates: list[Update]) -> list[Update]:
    """Add moves of one node at a time to a gradient update that meets walls or sharp curves."""
    *others, together = updates
    assert isinstance(together, nuts.Nuts)
    together.alone = False
    return [*others, *gibbs_updates(joint, [*together.moves, *together.summed.free]), together]


def balance(updates: list[Update], state: State) -> None:
    """Keep a gradient update that has Gibbs moves beside it from taking nearly all the time."""
    *others, together = updates
    assert isinstance(together, nuts.Nuts)
    together.share_with(state, sum(update.work(state) for update in others))


def automatic_updates(joint: Joint, wide_counts: Sequence[int]) -> list[Update]:
    """Sum out what can be, move what is smooth by its gradient, and leave the rest to Gibbs updates."""
    discrete = [free for free in joint.free if free.limits is not None]
    summed = summing.propose(joint, discrete)
    for free in discrete:
        summed = summed if isinstance(more := abundance.propose(joint, free, summed), Declined) else more
    block = _without([free for free in joint.free if free.limits is None], nuts.rough_slots(joint))
    narrow = np.ones(joint.graph.space.slots.size, bool)
    narrow[list(wide_counts)] = False
    counts, summable = _without(discrete, narrow), [free for free in discrete if narrow[free.slots].all()]
    summed = summed if isinstance(more := configurations.propose(joint, summable, summed), Declined) else more
    updates: list[Update] = []
    if left := _without(discrete, _marked(joint, [*summed.free, *counts])):
        # Discrete neighbours change a node's conditional at every sweep. An exact draw follows that; a metric cannot.
        shaken = joint.dependencies.ancestors(
            joint.dependencies.descendants(*[free.slots for free in left]).nonzero()[0]
        )
        clear = ~joint.dependencies.ancestors(
            joint.dependencies.descendants(*[free.slots for free in [*summed.free, *counts]]).nonzero()[0]
        )
        updates = gibbs_updates(joint, _without(block, ~(shaken & clear)), only_conjugate=True)
        block = _without(block, _marked(joint, [free for update in updates for free in update.moves]))
    planned = _marked(joint, [*block, *counts, *summed.free, *[free for update in updates for free in update.moves]])
    updates += gibbs_updates(joint, [*_without(joint.free, planned), *summed.ceilings])
    updates = _paired(joint, updates) + _exchanges(joint) + list(map(occasional, gibbs_updates(joint, counts)))
    if not isinstance(more := normal_block.propose(joint, block, summed), Declined):
        summed, block = more, _without(block, _marked(joint, more.free))
    if block or counts or summed.free:
        updates.append(together := nuts.propose(joint, block, counts, summed))
        together.alone = len(updates) == 1
    return updates
