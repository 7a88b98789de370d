"""From monitored names to the columns of the draws, and to the program that computes them."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from pyjags_lite.errors import JagsError
from pyjags_lite.graph.density.joint import Joint, node_dependencies
from pyjags_lite.graph.inspection.subsets import select
from pyjags_lite.graph.labels import Dimension
from pyjags_lite.graph.variables import Role
from pyjags_lite.native.definitions import Definition, merge_alike
from pyjags_lite.native.emit import Write
from pyjags_lite.native.program import Instruction, Program
from pyjags_lite.posterior.monitor import Monitor
from pyjags_lite.samplers.gradient.objective import forward_instructions
from pyjags_lite.symbolic import load, ops, walk


def default_positions(joint: Joint) -> dict[str, np.ndarray]:
    """The unobserved stochastic elements, and the deterministic scalars that depend on them."""
    graph = joint.graph
    random = node_dependencies(graph, graph.nodes).descendants(
        (graph.variables.roles() == Role.STOCHASTIC).nonzero()[0]
    )
    chosen = {v.name: v.roles == Role.STOCHASTIC for v in graph.variables}
    chosen |= {v.name: random[v.slots] for v in graph.variables if v.size == 1 and v.roles[0] == Role.DETERMINISTIC}
    return {name: marks.nonzero()[0] for name, marks in chosen.items() if marks.any()}


class Monitoring:
    """Columns in coda's order: monitors by the bytes of their names, and elements with the first index fastest."""

    def __init__(self, joint: Joint, names: Iterable[str] | None, labels: Mapping[Dimension, tuple[str, ...]]) -> None:
        self._joint, variables = joint, joint.graph.variables
        defaults = default_positions(joint) if names is None else {}
        self.monitors: list[Monitor] = []
        columns, moved = [], np.zeros(joint.graph.space.slots.size, bool)
        for free in joint.free:
            moved[free.elements] = free.limits is None
        for text in sorted({re.sub(r"\s", "", name) for name in (defaults if names is None else names)}):
            if text == "deviance" and text not in variables:
                self.monitors.append(Monitor(text, text, (), np.zeros(1, np.intp)))
                columns.append(joint.deviance)
                continue
            variable, positions = select(variables, text, "monitor")
            positions = defaults.get(text, positions)
            shape = variable.shape if variable.size > 1 or "[" in text else ()
            named = [labels.get((variable.name, axis)) for axis in range(len(shape))]
            fitting = tuple(
                found if found and len(found) == extent else None for found, extent in zip(named, shape, strict=True)
            )
            self.monitors.append(
                Monitor(text, variable.name, shape, positions, fitting, moved[variable.first + positions])
            )
            columns.append(variable.first + positions)
        if not columns:
            raise JagsError(
                "there is nothing to monitor",
                cure="Name some variables: the default is the unobserved stochastic nodes.",
            )
        self.slots = np.concatenate(columns).astype(np.int32)
        self.steps = joint.steps_for(self.slots)
        self.fault = joint.graph.space.slots.reserve(1, 0)  # counts the draws made from invalid parameters
        self.program = Program(self._instructions())

    def _instructions(self) -> list[Instruction]:
        draws = [s for s in self.steps if isinstance(s, Definition) and any(map(ops.is_random, walk([s.expr])))]
        instructions = forward_instructions(merge_alike(step for step in self.steps if step not in draws))
        for draw in draws:  # each in a kernel of its own, so that its stream does not depend on the others
            instructions.append(statement := draw.instruction())
            statement.writes.append(Write(load([self.fault]), ~ops.equal(*[ops.opaque(draw.expr)] * 2), adds=True))
        return instructions
