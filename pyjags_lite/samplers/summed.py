"""What the methods that sum or integrate nodes out of the density all hand to the Hamiltonian update."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.native.definitions import Step, slots_read
from pyjags_lite.samplers.gradient.objective import Summand
from pyjags_lite.samplers.update import Declined, Update
from pyjags_lite.symbolic import ops, walk


@dataclass
class Summed:
    """The density's factors once ``free`` are summed out, the steps that those need, and the redraw."""

    factors: list[Summand]
    free: list[ParameterBlock] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    redraws: list[Update] = field(default_factory=list)
    truncation_bounds: dict[ParameterBlock, np.ndarray] = field(
        default_factory=dict
    )  # of counts that need other moves to pass them
    stale: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # stored slots that are left to the redraw
    declined: list[tuple[ParameterBlock, Declined]] = field(
        default_factory=list
    )  # why each other discrete group is left


def unreachable(steps: Sequence[Step], factors: Sequence[Summand], size: int) -> np.ndarray:
    """Marks the slots that are read where a value cannot be substituted for them."""
    marks = np.zeros(size, bool)
    picks = [slots_read(node) for node in walk(expr for expr, _ in factors) if node.op is ops.pick]
    for slots in [*picks, *[slots for step in steps for slots in step.read()]]:
        marks[slots] = True
    return marks
