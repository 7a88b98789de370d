"""Composes the samplers' offers into one sweep that moves every free node."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from pyjags_lite.graph.densities import Free
from pyjags_lite.graph.joint import Joint
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.native.memory import State
from pyjags_lite.samplers.gibbs import conjugate, conjugate_arrays, enumeration, exchange, indicators, slicing
from pyjags_lite.samplers.gibbs.conditional import shares
from pyjags_lite.samplers.gibbs.neighbourhood import Neighbourhood
from pyjags_lite.samplers.gradient import nuts
from pyjags_lite.samplers.gradient.noncentring import with_barriers
from pyjags_lite.samplers.gradient.wide_counts import occasional
from pyjags_lite.samplers.marginal import sum_out
from pyjags_lite.samplers.normal import normal_block
from pyjags_lite.samplers.summed import Summed
from pyjags_lite.samplers.ties import tied_moves
from pyjags_lite.samplers.update import Declined, Update
from pyjags_lite.symbolic.batches import number_distinct, split_rows

_HANDFUL = 16  # stochastic nodes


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
    tied = tied_moves.propose(joint, [free for free in joint.free if free.limits is not None])
    return gibbs_updates(joint, _without(joint.free, tied.bound)) + _exchanges(joint) + tied.updates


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
    joint = with_barriers(joint, together.effects)
    return [*others, *gibbs_updates(joint, [*together.moves, *together.summed.free]), together]


def balance(updates: list[Update], state: State) -> None:
    """Keep a gradient update that has Gibbs moves beside it from taking nearly all the time."""
    *others, together = updates
    assert isinstance(together, nuts.Nuts)
    together.share_with(state, sum(update.work(state) for update in others))


def is_tiny_regression(joint: Joint) -> bool:
    """With a handful of normal data of unknown precision, tails are too heavy for short paths, and a sweep is tiny."""
    latent = [free.nodes for free in joint.free]
    return (
        sum(factor.rows for factor in joint.factors) <= _HANDFUL
        and {nodes.distribution.name for nodes in latent} == {"dnorm", "dgamma"}
        and all(parameter.known for nodes in latent for parameter in nodes.parameters)
        and all(
            isinstance(f.origin, Nodes) and f.origin.distribution.name == "dnorm" for f in joint.factors if f.observed
        )
    )


def _or_else(offer: Summed | Declined, summed: Summed) -> Summed:
    return summed if isinstance(offer, Declined) else offer


def _neighbours(joint: Joint, groups: Iterable[Free]) -> np.ndarray:
    """Marks what shares a factor with these nodes."""
    return joint.dependencies.ancestors(joint.dependencies.descendants(*[free.slots for free in groups]).nonzero()[0])


def _moved_by(updates: Iterable[Update]) -> list[Free]:
    return [free for update in updates for free in update.moves]


def automatic_updates(joint: Joint, wide_counts: Sequence[int]) -> list[Update]:
    """Sum out what can be, move what is smooth by its gradient, and leave the rest to Gibbs updates."""
    discrete = [free for free in joint.free if free.limits is not None]
    narrow = np.ones(joint.graph.space.slots.size, bool)
    narrow[list(wide_counts)] = False
    counts = _without(discrete, narrow)
    summed = sum_out(joint, discrete, counts)
    block = _without([free for free in joint.free if free.limits is None], nuts.rough_slots(joint))
    updates: list[Update] = []
    if left := _without(discrete, _marked(joint, [*summed.free, *counts])):
        # Discrete neighbours change a node's conditional at every sweep. An exact draw follows that; a metric cannot.
        shaken = _neighbours(joint, left) & ~_neighbours(joint, [*summed.free, *counts])
        updates = gibbs_updates(joint, _without(block, ~shaken), only_conjugate=True)
        block = _without(block, _marked(joint, _moved_by(updates)))
    planned = _marked(joint, [*block, *counts, *summed.free, *_moved_by(updates)])
    tied = tied_moves.propose(joint, _without(discrete, _marked(joint, summed.free)))
    updates += gibbs_updates(joint, [*_without(_without(joint.free, planned), tied.bound), *summed.ceilings])
    updates = _paired(joint, updates) + _exchanges(joint) + tied.updates
    updates += list(map(occasional, gibbs_updates(joint, counts)))
    summed = _or_else(normal_block.propose(joint, block, summed), summed)
    block = _without(block, _marked(joint, summed.free))
    if block or counts or summed.free:
        updates.append(together := nuts.propose(joint, block, counts, summed))
        together.alone = len(updates) == 1
    return updates
