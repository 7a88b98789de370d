"""Sums discrete nodes out of the density, for sampling, marginal likelihoods and leave-one-out likelihoods.

A circuit can sum any network that is small enough. ``chains`` and ``abundance`` are several times faster for lone
nodes, chains and N-mixtures, so the circuit is built only where it sums out more than they do.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.samplers.marginal import abundance, chains, truncation
from pyjags_lite.samplers.marginal.circuit import configurations
from pyjags_lite.samplers.marginal.circuit.networks import Entangled
from pyjags_lite.samplers.marginal.spare_steps import left_to_the_redraw
from pyjags_lite.samplers.summed import Summed
from pyjags_lite.samplers.update import Declined


def sum_out(joint: Joint, discrete: Sequence[ParameterBlock], wide: Sequence[ParameterBlock] = ()) -> Summed:
    """Sum out as many of the groups as pays. No circuit takes a group with any of the ``wide`` counts."""
    summed = chains.propose(joint, discrete)
    for free in discrete:
        summed = abundance.propose(joint, free, summed) or summed
    summed = left_to_the_redraw(joint, summed)
    if len(summed.free) == len(discrete):
        return summed
    reasons, hidden = dict[ParameterBlock, str](), configurations.out_of_reach(joint)
    for free in discrete:
        if any(np.isin(free.slots, counts.slots).any() for counts in wide):
            reasons[free] = "its counts are large enough to move with the continuous nodes"
        elif hidden[free.slots].any():
            reasons[free] = "it enters a function of a whole array, or a random subscript chooses among its elements"
    few = [free for free in discrete if free not in reasons and chains.has_few_values(free)]
    many = [free for free in discrete if free not in reasons and free not in few]
    bounds, unbounded = truncation.guess_bounds(joint, many)
    reasons |= unbounded
    for counts in [bounds, {}] if bounds else [bounds]:
        if {*few, *counts} > set(summed.free):
            try:
                summed = configurations.sum_network(joint, few, counts)
                break
            except Entangled as refusal:
                reasons |= dict.fromkeys([*few, *counts], str(refusal))
    displaced = "it cannot be summed out together with the large counts that are"
    left = [(free, Declined(reasons.get(free, displaced))) for free in discrete if free not in summed.free]
    return replace(summed, declined=left)
