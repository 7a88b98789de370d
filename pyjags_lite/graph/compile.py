"""From a model file and its data to a joint density."""

from dataclasses import dataclass, field

import numpy as np

from pyjags_lite.errors import DataError, ModelError
from pyjags_lite.formats import Values
from pyjags_lite.graph.building.unroll import Graph, unroll
from pyjags_lite.graph.data.misnaming import check_response_is_named
from pyjags_lite.graph.data.usage import Unused, find_unused
from pyjags_lite.graph.density.joint import Joint, build_joint
from pyjags_lite.graph.labels import Coding, code_labels
from pyjags_lite.graph.statements import flatten, names_in
from pyjags_lite.native.evaluate import Evaluation
from pyjags_lite.native.memory import State
from pyjags_lite.syntax import tree


@dataclass(eq=False)
class Compiled:
    file: tree.ModelFile
    coding: Coding  # its arrays are the model block's data, the data block's results included
    joint: Joint
    unused: list[Unused] = field(default_factory=list)  # observations that no node uses


def compile_model(file: tree.ModelFile, values: Values, seed: np.random.SeedSequence) -> Compiled:
    relations = [*flatten(file.data), *flatten(file.model)]
    mentioned = names_in(relations)
    for name in sorted(mentioned & set(values.unusable)):
        raise DataError(values.unusable[name])
    coding = code_labels(relations, values)
    data_block = unroll(file.data, file.declarations, coding.arrays, coding.columns) if file.data else None
    if data_block:
        coding.arrays |= simulate(data_block, seed)
    graph = unroll(file.model, file.declarations, coding.arrays, coding.columns)
    unused = [
        name for name in [*values.arrays, *values.unusable] if name not in mentioned and name not in graph.variables
    ]
    check_response_is_named(graph, relations, coding.arrays, unused)
    return Compiled(file, coding, build_joint(graph), find_unused(file, graph, data_block))


def simulate(graph: Graph, seed: np.random.SeedSequence) -> dict[str, np.ndarray]:
    """Draw every unobserved node once, parents first, and return the arrays that have relations."""
    joint, variables = build_joint(graph, conditioned=False), graph.variables
    defined = list(dict.fromkeys(variables[item.relation.target.name] for item in graph.placed))
    evaluation = Evaluation(joint.inliner.steps_for([variable.slots for variable in defined]))
    evaluation.run(state := State(graph.space.slots, seed), np.random.default_rng(seed))
    for item in graph.placed:
        if item.slots is not None and (failed := np.isnan(state.values[item.slots])).any():
            slot = int(item.slots[failed][0])
            problem = f"{variables.name_of(slot)} has no valid value"
            raise ModelError(problem, graph.span_of(slot), "Check the arguments on its right side.")
    return {variable.name: state.values[variable.slots].reshape(variable.shape, order="F") for variable in defined}
