"""Computes the fixed parts of recursions while the model is built, so that sizes and subscripts can use them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyjags_lite.graph.building.expressions import Evaluator, NotYet, Unsettled
from pyjags_lite.graph.building.reach import RandomReference
from pyjags_lite.graph.building.relations import Placed, RelationBuilder
from pyjags_lite.graph.building.scope import PASS
from pyjags_lite.library.workspace import Workspace
from pyjags_lite.native.definitions import Definition, Step, restrict
from pyjags_lite.native.dependencies import CycleError, Dependencies, schedule
from pyjags_lite.native.evaluate import Evaluation, value_of
from pyjags_lite.native.memory import NAN_SLOT, State
from pyjags_lite.symbolic import Expr, loads, ops
from pyjags_lite.syntax import tree

_PASSES_AT_A_TIME = 1024


class _Hopeful(Definition):
    """Takes its picks to depend on their subscripts alone. What they then choose must be checked."""

    def reads(self) -> list[Expr]:
        return [node for node in super().reads() if node.op is not ops.pick]


def _picks(step: Step) -> list[Expr]:
    return [node for node in Definition.reads(step) if node.op is ops.pick] if isinstance(step, Definition) else []


def fold(space: Workspace, first_step: int, through_picks: bool) -> bool:
    """Run the fixed rows of these steps as native code, and say whether there were any."""
    steps, image = space.steps[first_step:], space.slots.image
    if not steps:
        return False
    undecided = np.isnan(image)
    for step in steps:
        undecided[step.written] = False
    seeds = [undecided.nonzero()[0], *[step.slots for step in steps if not through_picks and _picks(step)]]
    hopeful = [_Hopeful(s.slots, s.expr, s.span) if isinstance(s, Definition) and _picks(s) else s for s in steps]
    fixed = restrict(hopeful, ~Dependencies(hopeful, len(image)).descendants(*seeds))
    if not fixed:
        return False
    try:
        fixed = schedule(fixed, len(image))
    except CycleError:
        return False  # reported once the whole graph is known
    Evaluation(fixed).run(state := State(space.slots))
    for step in _rightly_picked(fixed, state.values, image):
        image[step.written] = state.values[step.written]
    space.steps[first_step:] = restrict(steps, np.isnan(image))
    return sum(step.rows for step in space.steps[first_step:]) < sum(step.rows for step in steps)


def _rightly_picked(steps: list[Step], values: np.ndarray, image: np.ndarray) -> list[Step]:
    """The rows whose picks, and those of all their ancestors, chose elements that already had their values."""
    if not any(map(_picks, steps)):
        return steps
    ready = np.where(np.isnan(image), np.inf, -1)  # the level at which each slot has its value
    for step in steps:
        ready[step.written.reshape(step.rows, -1).T] = step.level
    links, wrong = [], []
    for step in steps:
        for pick in _picks(step):
            first, offset = (np.broadcast_to(value_of(part, values), step.rows) for part in pick.args)
            inside = (offset >= 0) & (offset <= pick.tag.last) & (offset == np.floor(offset))
            chosen = np.where(inside, first + offset, NAN_SLOT).astype(np.intp)
            links.append((chosen, step.slots))
            wrong.append(step.slots[ready[chosen] >= step.level])
    return restrict(steps, ~Dependencies(steps, len(image), links).descendants(*wrong))


def is_partly_fixed(reference: RandomReference, space: Workspace) -> bool:
    """Whether subscripts that were taken for random have turned out to be known in some pass."""
    known = np.ones(len(reference.source), bool)
    for leaf in loads(reference.indices):
        known &= ~np.isnan(space.slots.image[leaf.array])
    return bool(known.any())


def settle(evaluator: Evaluator, builder: RelationBuilder, placed: Sequence[Placed]) -> bool:
    """Compute every pass whose inputs are known, until none is left, and say whether there were any.

    It is far slower than ``fold``, but serves any recursion, also one whose shapes depend on its own values.
    """
    space, parts = evaluator.space, []
    for item in placed:
        if isinstance(item.relation, tree.Deterministic) and item.slots is not None:
            rows = np.isnan(space.slots.image[item.slots]).any(axis=0).nonzero()[0]
            parts += [_Part(item, rows[i : i + _PASSES_AT_A_TIME]) for i in range(0, len(rows), _PASSES_AT_A_TIME)]
    mark, progress = space.mark(), False
    try:
        with evaluator.only_known():
            # The parts that have moved are the likeliest to move again, so the others wait until those stall.
            active: dict[_Part, None] = {}
            while moved := [part for part in parts if part.advance(builder)]:
                active, progress = dict.fromkeys([*moved, *[part for part in active if len(part.rows)]]), True
                while sum(part.advance(builder) for part in active):
                    pass
    finally:
        space.rewind(mark)
    return progress


@dataclass(eq=False)
class _Part:
    """Some passes of a relation that are still to be computed."""

    item: Placed
    rows: np.ndarray

    def advance(self, builder: RelationBuilder) -> bool:
        """Compute those whose inputs are known, and say whether there were any."""
        assert self.item.slots is not None
        ready = np.ones(len(self.rows), bool)
        while len(positions := ready.nonzero()[0]):
            rows = self.rows[positions]
            scope = self.item.scope.nested(PASS, rows, positions)
            try:
                builder.build(replace(self.item, scope=scope, slots=self.item.slots[:, rows]))
            except Unsettled as unsettled:
                ready[unsettled.passes] = False
            except NotYet:
                return False
            else:
                self.rows = self.rows[~ready]
                return True
        return False
