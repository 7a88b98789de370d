"""From a model file and its data to a joint density."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pyjags_lite.errors import DataError, ModelError, did_you_mean
from pyjags_lite.formats import Values
from pyjags_lite.graph.joint import Joint, build_joint
from pyjags_lite.graph.labels import Coding, code_labels
from pyjags_lite.graph.unroll import Graph, Nested, flatten, unroll
from pyjags_lite.graph.variables import Role
from pyjags_lite.native.evaluate import Evaluation
from pyjags_lite.native.memory import State
from pyjags_lite.syntax import tree


@dataclass(eq=False)
class Compiled:
    file: tree.ModelFile
    coding: Coding  # its arrays are the model block's data, the data block's results included
    joint: Joint


def compile_model(file: tree.ModelFile, values: Values, seed: np.random.SeedSequence) -> Compiled:
    relations = [*flatten(file.data), *flatten(file.model)]
    mentioned = {nested.name for nested in relations}.union(*[nested.names_used() for nested in relations])
    for name in sorted(mentioned & set(values.unusable)):
        raise DataError(values.unusable[name])
    coding = code_labels(relations, values)
    if file.data:
        coding.arrays |= simulate(unroll(file.data, file.declarations, coding.arrays), seed)
    graph = unroll(file.model, file.declarations, coding.arrays)
    unused = [
        name for name in [*values.arrays, *values.unusable] if name not in mentioned and name not in graph.variables
    ]
    _check_response_is_named(graph, relations, coding.arrays, unused)
    return Compiled(file, coding, build_joint(graph))


def simulate(graph: Graph, seed: np.random.SeedSequence) -> dict[str, np.ndarray]:
    """Draw every unobserved node once, parents first, and return the arrays that have relations."""
    joint, variables = build_joint(graph, conditioned=False), graph.variables
    defined = [variables[name] for name in dict.fromkeys(item.relation.target.name for item in graph.placed)]
    evaluation = Evaluation(joint.inliner.steps_for([variable.slots for variable in defined]))
    evaluation.run(state := State(graph.space.slots, seed), np.random.default_rng(seed))
    for item in graph.placed:
        if item.slots is not None and (failed := np.isnan(state.values[item.slots])).any():
            name = variables.name_of(int(item.slots[failed][0]))
            raise ModelError(f"{name} has no valid value", item.relation.span, "Check the arguments on its right side.")
    return {variable.name: state.values[variable.slots].reshape(variable.shape, order="F") for variable in defined}


def _check_response_is_named(
    graph: Graph, relations: Sequence[Nested], data: Mapping[str, np.ndarray], unused: list[str]
) -> None:
    """A misnamed response would otherwise pass the prior off as a posterior."""
    if not unused:
        return
    used = set().union(*[nested.names_used() - {nested.name} for nested in relations])
    unobserved = [nodes for nodes in graph.nodes if nodes.variable.name not in data]
    childless = [nodes for nodes in unobserved if nodes.variable.name not in used] or unobserved[-1:]
    nothing_observed = not any((variable.roles == Role.OBSERVED).any() for variable in graph.variables)
    meant_so = len(unobserved) < len(graph.nodes)
    for nodes in sorted(childless, key=lambda nodes: not _resembling(nodes.variable.name, unused)):
        name = nodes.variable.name
        similar = _resembling(name, unused) if name not in used else []
        if similar or (nothing_observed and not meant_so):
            others = similar or unused
            problem = (
                f"{name} is not in the data, but the data have {', '.join(others[:8])}, which the model does not use"
            )
            cure = f"If {others[0] if similar else 'one of them'} is {name}, rename it. If {name} is meant to be unobserved, give it in the data as None."
            raise DataError(problem, nodes.span, cure)


def _resembling(name: str, others: list[str]) -> list[str]:
    """The names that are this one misspelt, or this one with a prefix or a suffix."""

    def words(text: str) -> list[str]:
        return text.lower().replace(".", "_").split("_")

    def misspelt(other: str) -> bool:
        return (
            min(len(name), len(other)) > 3
            and bool(did_you_mean(name, [other]))
            and len(words(name)) <= len(words(other))
        )

    return [other for other in others if set(words(name)) <= set(words(other)) or misspelt(other)]
