"""Exact Gibbs draws for nodes whose log conditional has the terms of a normal, gamma or beta density.

The family is read from the terms, whichever distributions supplied them (Gelfand and Smith 1990). In a node's
coordinate u, the three are a u + b f(u), with f a square, an exponential and a softplus.
"""

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.records import Packed, unpack_in
from pyjags_lite.native.runtime import (
    Pointer,
    log_gamma_variate,
    normal,
    run,
)
from pyjags_lite.samplers.gibbs.conditional import Conditional, Share, compile_conditional, prepare
from pyjags_lite.samplers.gibbs.neighbourhood import Neighbourhood
from pyjags_lite.samplers.update import Declined, Update
from pyjags_lite.symbolic import load, ops

_FAMILIES = {"normal": ops.square, "gamma": ops.exp, "beta": ops.softplus}
NORMAL, _GAMMA = 0, 1


class Draws(NamedTuple):
    conditional: Conditional
    family: int


def families(around: Neighbourhood, shares: list[Share]) -> np.ndarray:
    """For each node, the number of its family, or -1."""
    fits = np.full((len(_FAMILIES), len(around.free.slots)), around.free.limits is None)
    for share in shares:
        for family, function in enumerate(_FAMILIES.values()):
            if fits[family, share.owners].any():
                terms = share.multiplied_out if family == NORMAL else share.terms
                fits[family, share.owners] &= set(terms) <= {share.own, function(share.own)}
    return np.where(fits.any(axis=0), fits.argmax(axis=0), -1)


def propose(around: Neighbourhood, shares: list[Share]) -> Update | Declined:
    family, *others = set(families(around, shares).tolist())
    if family < 0 or others:
        return Declined("its full conditional is not a normal, gamma or beta density")
    name, function = list(_FAMILIES.items())[family]
    own = load(around.free.slots, around.free.facts)
    parts = [(share, share.multiplied_out if family == NORMAL else share.terms) for share in shares]
    plan = Draws(conditional=compile_conditional(around, parts, [own, function(own)]), family=family)
    reason = f"its full conditional is a {name} density"
    return Update(f"conjugate {name}", reason, [around.free], update, Packed(plan), is_conjugate=True)


@native
def update(state: Pointer, address: int) -> None:
    conditional, family = unpack_in(state, address, Draws)
    coefficients, bounds = conditional.coefficients, conditional.bounds
    for stage in range(conditional.stages):
        prepare(state, conditional, stage)
        for node in range(bounds[stage], bounds[stage + 1]):
            a, b = coefficients[node], -coefficients[conditional.size + node]
            if family == NORMAL:
                variance = 0.5 / b
                draw = a * variance + math.sqrt(variance) * normal(state)
            else:
                draw = log_gamma_variate(state, a) - (
                    math.log(b) if family == _GAMMA else log_gamma_variate(state, b - a)
                )
            if math.isfinite(draw):  # it is not if the conditional is improper
                state[conditional.nodes[node]] = draw
        run(state, conditional.refresh, stage)
