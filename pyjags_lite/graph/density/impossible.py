"""Observations and other terms that have zero density whatever the parameters are."""

import numpy as np

from pyjags_lite.graph.density.densities import Factor
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.symbolic.terms import ONE, split_terms, unknown_nodes


def is_impossible(joint: Joint, factor: Factor) -> bool:
    """Whether some row of the factor is."""
    if factor.observed and isinstance(factor.origin, Nodes):
        nodes = factor.origin.take(np.isin(factor.origin.slots[0], factor.subjects).nonzero()[0])
        x = joint.graph.space.slots.image[nodes.slots]
        if np.isinf(x).any():
            return True
        if nodes.is_count:
            lower, upper = nodes.limits()
            if not ((lower <= x[0]) & (x[0] <= upper)).all():
                return True
    terms = split_terms(factor.expr, unknown_nodes(factor.expr))
    if (constant := terms.pop(ONE, None)) is None or not constant.known:
        return False
    certain = constant.array == -np.inf
    for coefficient in (one for one in terms.values() if one.known):  # in -Inf * (1 - x), another term can cancel it
        certain = certain & (coefficient.array != np.inf)
    return bool(certain.any())
