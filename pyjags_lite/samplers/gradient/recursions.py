"""Shortens recursions, in which each row waits for the one before, by moving work to steps that run on SIMD lanes."""

from dataclasses import replace

import numpy as np

from pyjags_lite.library.workspace import Workspace
from pyjags_lite.native.definitions import Definition, Step, slots_read
from pyjags_lite.native.dependencies import schedule, writers_read
from pyjags_lite.symbolic import Expr, load, loads, substitute, take, walk
from pyjags_lite.symbolic.derivative import dependents
from pyjags_lite.symbolic.terms import join_terms, split_terms

_MOST_STEPS, _LARGEST_WRITTEN_IN = 8, 60


def is_recursive(step: Step) -> bool:
    return isinstance(step.level, np.ndarray)


def _written_in(user: Step, source: Definition, size: int) -> Step:
    row = np.full(size, -1)
    row[source.slots] = np.arange(source.rows)
    if not isinstance(user, Definition):
        return user
    reads = {leaf: take(source.expr, row[leaf.array]) for leaf in loads([user.expr]) if (row[leaf.array] >= 0).all()}
    return replace(user, expr=substitute([user.expr], reads)[0])


def _joined(steps: list[Step], size: int) -> list[Step]:
    """Where steps take turns, as a growth rate and the size that it gives do, write one into the others."""
    members = [number for number, step in enumerate(steps) if is_recursive(step)]
    if not 1 < len(members) <= _MOST_STEPS:
        return steps
    for number in sorted(members, key=lambda number: -len(steps[number].read())):
        source = steps[number]
        if isinstance(source, Definition) and writers_read([source], size) == [[]]:
            for user in members if len(walk([source.expr])) <= _LARGEST_WRITTEN_IN else ():
                steps[user] = _written_in(steps[user], source, size)
    return schedule(steps, size)


def _shortened(expr: Expr, rows: int, recursive: np.ndarray, space: Workspace) -> Expr:
    """Gather the terms that wait, and store all else beforehand: a linear recursion is left with one product."""

    def waiting_in(expr: Expr) -> set[Expr]:
        return dependents([expr], lambda node: bool(recursive[slots_read(node)].any()))

    if expr.facts.continuous:  # regrouping changes the last bit, which a discrete value may depend on
        expr = join_terms(split_terms(expr, waiting_in(expr)))
    waiting = waiting_in(expr)
    parts = [a for node in walk([expr]) if node in waiting for a in node.args if a not in waiting and a.args]
    stored = {part: load(space.store(part, rows if part.rows > 1 else 1), part.facts) for part in parts}
    return substitute([expr], stored)[0]


def shorten_recursions(space: Workspace) -> None:
    """Leaves the workspace's steps with levels, but for those that it adds."""
    size = space.slots.size
    steps = space.steps = _joined(schedule(space.steps, size), size)
    recursive = np.zeros(size, bool)
    for step in filter(is_recursive, steps):
        recursive[step.written] = True
    for number, step in enumerate(list(steps)):
        if isinstance(step, Definition) and is_recursive(step):
            steps[number] = replace(step, expr=_shortened(step.expr, step.rows, recursive, space))
