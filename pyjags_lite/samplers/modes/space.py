"""The unknowns that a plan does not sum out, as the coordinates of one landscape."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.native.records import Packed
from pyjags_lite.samplers.gradient.hamiltonian import propose, rough_slots, spreads
from pyjags_lite.samplers.gradient.landscape import Landscape, build_landscape
from pyjags_lite.samplers.plan import Plan, without
from pyjags_lite.samplers.update import Sweep

_MOST_KEYS = 8  # no gradient leads through them, so their combinations have to be tried
_MOST_LEADING = 24  # each costs a few evaluations for every place
_LARGEST = 100_000  # continuous coordinates, since dozens of positions are held at a time


def _continuous(plan: Plan) -> list[ParameterBlock]:
    return without([free for free in plan.joint.free if free.limits is None], plan.marks(plan.summed.free))


def _count(groups: Iterable[ParameterBlock]) -> int:
    return sum(len(free.slots) for free in groups)


def _of_smallest_variables(groups: Sequence[ParameterBlock]) -> list[ParameterBlock]:
    sizes: Counter[str] = Counter()
    for free in groups:
        sizes[free.nodes.variable.name] += len(free.slots)
    names = sorted(sizes, key=sizes.__getitem__)
    few = names[: np.searchsorted(np.cumsum([sizes[name] for name in names]), _MOST_LEADING, side="right")]
    return [free for free in groups if free.nodes.variable.name in few]


class SearchSpace:
    """A position has the ``plain`` slots, then the rescaled effects. These arrays give places in it:

    - ``keys``: the discrete nodes.
    - ``leading``: the continuous nodes of the smallest variables, which are varied one by one.
    - ``rest``: the other plain coordinates that may be climbed.
    - ``relabelled``: those that a change of labels only reorders, unlike the coordinates of a simplex.
    """

    def __init__(self, plan: Plan, others: list[ParameterBlock]) -> None:
        """``others`` join what the plan's Hamiltonian update moves."""
        self.plan, joint, paths = plan, plan.joint, plan.hamiltonian
        self.effects, self.redraws = paths.effects if paths else [], Sweep(plan.summed.redraws)
        own = paths.plan.record.coordinates[: paths.plan.record.plain] if paths else joint.coordinates[:0]
        self.plain = np.concatenate([*[free.slots for free in others], own])
        place = {slot: i for i, slot in enumerate(self.plain.tolist())}
        discrete = {free: free.limits for free in others if free.limits is not None}
        self.keys = np.array([place[slot] for free in discrete for slot in free.slots.tolist()], int)
        self.limits = np.hstack([np.zeros((2, 0)), *discrete.values()])
        self.landscape: Packed[Landscape]
        if paths and not others:
            self.landscape, self.free, self.is_smooth = paths.landscape, ~paths.held, True
        else:
            self.landscape = Packed(build_landscape(joint, self.plain, plan.summed, self.effects))
            held = spreads(joint, _continuous(plan), self.effects, plan.summed)
            self.free = ~held[self.landscape.record.coordinates]
            self.free[self.keys] = False
            self.is_smooth = not (len(self.keys) or rough_slots(joint)[self.plain].any())
        groups = without(joint.free, ~np.isin(np.arange(joint.graph.space.slots.size), self.plain))
        self.positions = {
            free: np.array([place[slot] for slot in free.slots.tolist()]) for free in _of_smallest_variables(groups)
        }
        small = np.sort(np.concatenate([self.keys[:0], *self.positions.values()]))
        self.leading, self.logs = small[self.free[small]], small[self.landscape.record.is_unitless[small]]
        self.rest = np.setdiff1d(self.free[: len(self.plain)].nonzero()[0], self.leading)
        arrays = [free for free in groups if free.nodes.distribution.multivariate]
        woven = [free.slots[free.slots != free.elements] for free in arrays]
        self.relabelled = np.isin(self.plain, np.concatenate([self.plain[:0], *woven]), invert=True).nonzero()[0]

    @classmethod
    def of(cls, plan: Plan) -> SearchSpace | None:
        """None if too many nodes have no gradient, or nothing is continuous."""
        moved = plan.hamiltonian.moves if plan.hamiltonian else ()
        others = without(plan.joint.free, plan.marks([*plan.summed.free, *moved]))
        rough = rough_slots(plan.joint) if others else np.zeros(0, bool)
        keys = sum(len(free.slots) if free.limits is not None else rough[free.slots].sum() for free in others)
        is_searchable = keys <= _MOST_KEYS and not plan.counts and 0 < _count(_continuous(plan)) <= _LARGEST
        return cls(plan, others) if is_searchable else None

    @classmethod
    def given_the_rest(cls, plan: Plan) -> SearchSpace | None:
        """The smooth nodes alone, rescaled as if paths moved them all."""
        block = without(_continuous(plan), rough_slots(plan.joint))
        if not 0 < _count(block) <= _LARGEST:
            return None
        if without(block, plan.marks(plan.block)):
            plan = replace(plan, hamiltonian=propose(plan.joint, block, (), plan.summed))
        return cls(plan, [])
