"""Sums and products over ranges of many lengths, as in an m-array or a cumulative hazard.

They become one recursion, in place of a batch for each length, and ranges that begin alike share their partial results.
"""

from collections.abc import Hashable

import numpy as np

from pyjags_lite.library.tensor import Tensor
from pyjags_lite.library.workspace import IDENTITIES, Workspace
from pyjags_lite.native.dependencies import generations, writers_read
from pyjags_lite.native.memory import CONSTANT_SLOTS
from pyjags_lite.symbolic import Expr, load, ops, take
from pyjags_lite.symbolic.batches import concatenate, label_leaves, label_rows, representatives, structure
from pyjags_lite.symbolic.expr import Primitive

POOLED = {"sum": ops.add, "prod": ops.mul}
_FEWEST_LENGTHS, _MOST_TERMS = 7, 5_000_000


def _stored(space: Workspace, tensors: list[Tensor]) -> list[np.ndarray]:
    """A table (element, instance) of slots for each tensor, in which equal terms have the same slot."""
    alike: dict[Hashable, list[int]] = {}
    exprs = [tensor.expr for tensor in tensors]
    for number, expr in enumerate(exprs):
        alike.setdefault(structure(expr), []).append(number)
    tables: dict[int, np.ndarray] = {}
    for numbers in alike.values():
        sizes = [tensors[number].size * tensors[number].count for number in numbers]
        terms = concatenate([exprs[number] for number in numbers], sizes)
        labels, count = label_leaves([terms], sum(sizes))
        slots = space.store(take(terms, representatives(labels, count)), count)[labels]
        tables |= dict(zip(numbers, np.split(slots, np.cumsum(sizes)[:-1]), strict=True))
    return [tables[number].reshape(tensor.size, -1) for number, tensor in enumerate(tensors)]


def reduce_ragged(op: Primitive, parts: list[tuple[np.ndarray, Tensor]], count: int) -> Expr | None:
    """``parts`` has the passes of each length, and their terms. None where a batch for each length is better."""
    parts = sorted((part for part in parts if part[1].size), key=lambda part: -part[1].size)
    tensors = [tensor for _, tensor in parts]
    if len(parts) < _FEWEST_LENGTHS or sum(t.size * t.count for t in tensors) > _MOST_TERMS or tensors[0].known:
        return None
    space, passes = tensors[0].space, np.concatenate([rows for rows, _ in parts])
    terms = np.concatenate([table.T.ravel() for table in _stored(space, tensors)])
    lengths = np.repeat([tensor.size for tensor in tensors], [tensor.count for tensor in tensors])
    firsts = lengths.cumsum() - lengths
    results, links = terms[firsts], []
    for position in range(1, lengths[0]):
        going = int(np.count_nonzero(lengths > position))
        pairs = np.array([results[:going], terms[firsts[:going] + position]])
        labels, distinct = label_rows(pairs, going)
        links.append(np.vstack([slots := space.slots.new(distinct), pairs[:, representatives(labels, distinct)]]))
        results[:going] = slots[labels]
    slots, before, term = np.hstack(links)
    space.define(slots, op(load(before), load(term)))
    whole = np.full(count, CONSTANT_SLOTS[IDENTITIES[op]])
    whole[passes] = results
    return load(whole)


def in_recursions[Key](pooled: list[tuple[Key, np.ndarray]], space: Workspace, first_step: int) -> set[Key]:
    """The reductions whose results lead back to their terms. Pooled, they would run one term at a time.

    A name that occurs on both sides is no sign of that: the last cell of an m-array is 1 minus the sum of the others.
    """
    if not pooled:
        return set()
    steps, looping = space.steps[first_step:], np.zeros(space.slots.size, bool)
    for generation in generations(writers_read(steps, space.slots.size)):
        for member in (member for group in generation if len(group) > 1 for member in group):
            looping[steps[member].written] = True
    return {key for key, slots in pooled if looping[slots].any()}
