"""Terms that depend on a discrete node only through which side of a fixed threshold it is on.

Each row then takes just two values, so two running sums give the log conditional at all the node's values, in linear
time. Nothing is subtracted, so a huge or infinite term on one side leaves the other exact.
"""

from typing import NamedTuple

import numpy as np

from pyjags_lite.native.definitions import slots_read
from pyjags_lite.native.emit import Write
from pyjags_lite.native.evaluate import value_of
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.program import Program, Statement
from pyjags_lite.native.records import Table
from pyjags_lite.native.runtime import Pointer, run
from pyjags_lite.samplers.gibbs.conditional import Share
from pyjags_lite.samplers.gibbs.neighbourhood import Neighbourhood
from pyjags_lite.symbolic import Expr, data, load, ops, substitute, walk
from pyjags_lite.symbolic.terms import ONE, Terms, split_terms, unknown_nodes

_FEWEST_ROWS, _FEWEST_VALUES = 16, 8  # of each node; with fewer, all the rows are as quickly weighed at every value


class Sides(NamedTuple):
    """The tables are (node, value)."""

    terms: int
    values: int
    up_to: Table  # the terms that hold up to this value
    onwards: Table  # and those that hold from it on
    program: Program


def _is_monotone(expr: Expr, own: Expr, image: np.ndarray) -> bool:
    """Whether it is a fixed linear function of the node, or of an element of sorted data that the node picks."""
    terms = split_terms(expr, unknown_nodes(expr))
    atoms = [atom for atom in terms if atom is not ONE]
    if len(atoms) != 1 or not all(coefficient.facts.finite for coefficient in terms.values()):
        return False
    if (atom := atoms[0]).op is ops.abrupt:
        return _is_monotone(atom.args[0], own, image)
    if atom.op is not ops.pick or len(atom.tag.extents) != 1:
        return atom is own
    gaps = np.diff(image[slots_read(atom)].reshape(len(np.unique(atom.args[0].array)), -1))
    return bool((gaps >= 0).all() or (gaps <= 0).all()) and _is_monotone(atom.args[1], own, image)


def _thresholds(share: Share, atom: Expr, limits: np.ndarray, image: np.ndarray) -> np.ndarray | None:
    """For each row, the last of the node's values at which the atom is as it is at the first, if it changes once."""
    comparisons = {
        node
        for node in share.moving(atom)
        if node.op in (ops.less, ops.at_most) and _is_monotone(node.args[1] - node.args[0], share.own, image)
    }
    if not comparisons or any(map(share.is_source, walk([atom], comparisons.__contains__))):
        return None

    def outcome(expr: Expr, values: np.ndarray) -> np.ndarray:
        return value_of(substitute([expr], {share.own: data(values)})[0], image)

    if not all(np.isfinite(outcome(side, end)).all() for one in comparisons for side in one.args for end in limits):
        return None  # an unknown on both sides, or a subscript out of range
    found = []
    for comparison in comparisons:
        first, same, changed = outcome(comparison, limits[0]), limits[0], limits[1] + 1
        while (changed - same > 1).any():
            stays = outcome(comparison, middle := (same + changed) // 2) == first
            same, changed = np.where(stays, middle, same), np.where(stays, changed, middle)
        found.append(same)
    last = np.min(found, axis=0)
    return last if all(((one == last) | (one == limits[1])).all() for one in found) else None


def split_off(around: Neighbourhood, shares: list[Share], values: int) -> tuple[Sides, list[tuple[Share, Terms]]]:
    """Such terms, and each share with its others."""
    slots, limits = around.joint.graph.space.slots, around.free.limits
    assert limits is not None
    found, others = [], [(share, dict(share.terms)) for share in shares]
    for share, terms in others:
        is_large = values >= _FEWEST_VALUES and len(share.nodes) >= _FEWEST_ROWS * len(np.unique(share.owners))
        for atom in list(terms) if is_large else ():
            if (last := _thresholds(share, atom, limits[:, share.nodes], slots.image)) is not None:
                found.append((share, atom, terms.pop(atom), last))
    up_to, onwards = (Table.new(slots, values * limits.shape[1] if found else 1) for _ in range(2))
    statements = []
    for share, atom, coefficient, last in found:
        lower, upper = limits[:, share.nodes]
        following, firsts = np.minimum(last + 1, upper), share.nodes * values - lower
        before, after = (coefficient * substitute([atom], {share.own: data(at)})[0] for at in (last, following))
        writes = [
            Write(load(up_to.first + firsts + last), before, adds=True),
            Write(load(onwards.first + firsts + following), ops.where(data(last < upper), after, 0), adds=True),
        ]
        statements.append(Statement(len(last), writes, 0, around.stage_of(share.nodes)))
    return Sides(len(found), values, up_to, onwards, Program(statements, around.stages)), others


@native
def weigh(state: Pointer, sides: Sides, stage: int, first: int, end: int) -> None:
    """Leaves in ``up_to`` the sum of the terms at each value of the nodes from ``first`` to ``end``."""
    up_to, onwards, values = sides.up_to, sides.onwards, sides.values
    for cell in range(first * values, end * values):
        up_to[cell] = onwards[cell] = 0
    run(state, sides.program, stage)
    for node in range(first, end):
        for cell in range((node + 1) * values - 2, node * values - 1, -1):
            up_to[cell] += up_to[cell + 1]
        begun = 0.0
        for cell in range(node * values, (node + 1) * values):
            begun += onwards[cell]
            up_to[cell] += begun
