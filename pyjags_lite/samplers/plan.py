"""Which method moves which nodes. The planner's passes build it up, each from the plan that the last one left."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.samplers.gradient.hamiltonian import Hamiltonian
from pyjags_lite.samplers.summed import Summed
from pyjags_lite.samplers.update import Declined, Update


class PassedOver(NamedTuple):
    method: str
    groups: Sequence[ParameterBlock]
    reason: str


class Options(NamedTuple):
    """What the warm-up may change in a gradient plan, since only a trial shows whether it pays."""

    wide_counts: Sequence[int] = ()  # the slots of whole numbers that the paths move as if they were continuous
    factorisation_work: float = 0  # what integrating normal nodes out may add to a gradient, if it is not cheap
    components: int = 0  # of the mixture that hops between modes are proposed from


@dataclass(frozen=True)
class Plan:
    joint: Joint
    left: Sequence[ParameterBlock]  # what no pass has taken yet
    summed: Summed  # the density with what is summed or integrated out
    options: Options = Options()
    block: Sequence[ParameterBlock] = ()  # the continuous nodes that Hamiltonian paths move
    counts: Sequence[ParameterBlock] = ()  # and the whole numbers
    gibbs: Sequence[Update] = ()
    hamiltonian: Hamiltonian | None = None
    hops: Update | None = None
    passed_over: Sequence[PassedOver] = ()

    @property
    def updates(self) -> list[Update]:
        """In the order of a sweep."""
        return [update for update in (self.hops, *self.gibbs, self.hamiltonian) if update]

    def marks(self, groups: Iterable[ParameterBlock]) -> np.ndarray:
        marks = np.zeros(self.joint.graph.space.slots.size, bool)
        for free in groups:
            marks[free.slots] = True
        return marks

    def taking(self, groups: Iterable[ParameterBlock]) -> Plan:
        """Later passes leave these nodes alone."""
        return replace(self, left=without(self.left, self.marks(groups)))

    def adding(self, updates: Sequence[Update]) -> Plan:
        """These updates join the sweep, and later passes leave their nodes alone."""
        return self.also(updates).taking(free for update in updates for free in update.moves)

    def also(self, updates: Sequence[Update]) -> Plan:
        """These updates join the sweep, beside whatever else moves their nodes."""
        return replace(self, gibbs=[*self.gibbs, *updates])

    def declining(self, method: str, groups: Sequence[ParameterBlock], why: Declined) -> Plan:
        return replace(self, passed_over=[*self.passed_over, PassedOver(method, groups, why.reason)])


def without(groups: Iterable[ParameterBlock], marks: np.ndarray) -> list[ParameterBlock]:
    return [free.take(rows) for free in groups if len(rows := (~marks[free.slots]).nonzero()[0])]
