"""Kullback-Leibler divergences between an observation's laws at two draws, for the penalties of DIC."""

import numpy as np

from pyjags_lite.fitted.likelihood import in_order
from pyjags_lite.fitted.observations import Observations
from pyjags_lite.fitted.replay import Replay, blocks, joined
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.library import tails
from pyjags_lite.library.tensor import Tensor
from pyjags_lite.symbolic import Expr, load, ops, total


def divergences(
    joint: Joint, groups: list[Observations], first: np.ndarray, second: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(pair, observation), for two arrays of coordinates."""
    censored = {group.response.name for group in groups if group.censored}
    order = in_order(groups)
    by_curvature = np.concatenate([np.full(g.term.rows, g.response.name in censored) for g in groups])[order]
    if not censored:
        return _by_replicates(joint, groups, first, second, rng)
    result = np.empty((len(first), len(order)))
    result[:, by_curvature] = _by_curvature(joint, [g for g in groups if g.response.name in censored], first, second)
    if others := [group for group in groups if group.response.name not in censored]:
        result[:, ~by_curvature] = _by_replicates(joint, others, first, second, rng)
    return result


def _by_replicates(
    joint: Joint, groups: list[Observations], first: np.ndarray, second: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The mean log density ratio of replicates from the first law."""
    space, drawn, given = joint.graph.space, [], []
    own: list[np.ndarray] = []
    other: list[np.ndarray] = []
    for nodes in (group.nodes for group in groups):
        made = [space.store(replicate, nodes.slots.size) for replicate in _replicates(nodes)]
        copies = [space.slots.new(nodes.slots.size) for _ in made]
        for terms, replicates in (own, made), (other, copies):
            mean = total(_log_density(nodes, load(slots)) for slots in replicates) / len(replicates)
            terms.append(space.store(mean, nodes.count))
        drawn += made
        given += copies
    order = in_order(groups)
    replicate = Replay(joint, joint.coordinates, joined([joined(own)[order], *drawn]))
    score = Replay(joint, joined([joint.coordinates, *given]), joined(other)[order])
    result = np.empty((len(first), len(order)))
    for part in blocks(len(first), 3 * len(order)):
        at_first, replicates_of = np.hsplit(replicate(first[part], rng), [len(order)])
        result[part] = at_first - score(np.hstack([second[part], replicates_of]))
    return result


def _replicates(nodes: Nodes) -> list[Expr]:
    """Random ones, unless the log ratio is a polynomial in x, whose mean a point or two give exactly."""
    entry, law, parameters = nodes.distribution, nodes.law(), nodes.parameters
    if entry.multivariate:
        return [law.draw().expr]
    if not nodes.truncation.ends:
        if entry.name == "dnorm":
            return [parameters[0].expr + side / ops.sqrt(parameters[1].expr) for side in (-1, 1)]
        if entry.name == "dbern":
            return [parameters[0].expr]
    return [tails.draw_between(entry, law, *nodes.truncation)]


def _log_density(nodes: Nodes, x: Expr) -> Expr:
    entry, law = nodes.distribution, nodes.law()
    if entry.multivariate:
        return law.log_density(Tensor(nodes.parameters[0].space, x, law.shape, nodes.count))
    if entry.name == "dbern":  # whose replicate is a fraction
        return law.log_density(x)
    inside = ops.wall(nodes.truncation.holds(x))
    return entry.log_density(x, law) + inside - tails.log_mass(entry, law, *nodes.truncation)


def _by_curvature(joint: Joint, groups: list[Observations], first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Half the squared distance in observed information, for responses with censored values.

    Their replicates would need the limit at which each uncensored value would have been censored, which no data give.
    """
    replay = Replay(joint, joint.coordinates, joined(group.term.slots for group in groups)[in_order(groups)])
    discrete = np.isin(joint.coordinates, joined(free.slots for free in joint.free if free.limits is not None))
    second = np.where(discrete, first, second)
    return 4 * replay((first + second) / 2) - 2 * (replay(first) + replay(second))
