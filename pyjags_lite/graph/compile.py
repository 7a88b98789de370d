"""From a model file and its data to a joint density."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from pyjags_lite.errors import DataError, JagsError, ModelError, Span
from pyjags_lite.formats import Values
from pyjags_lite.graph.joint import Joint, build_joint
from pyjags_lite.graph.labels import Coding, code_labels
from pyjags_lite.graph.statements import Nested, flatten, names_in
from pyjags_lite.graph.unroll import Graph, unroll
from pyjags_lite.native.evaluate import Evaluation
from pyjags_lite.native.memory import State
from pyjags_lite.syntax import in_full, tree


@dataclass(eq=False)
class Compiled:
    file: tree.ModelFile
    coding: Coding  # its arrays are the model block's data, the data block's results included
    joint: Joint


def compile_model(file: tree.ModelFile, values: Values, seed: np.random.SeedSequence) -> Compiled:
    if file.abridged_from is not None:
        # Statements taken one by one give an error its exact place, and may also fix sizes that a batch cannot.
        with contextlib.suppress(JagsError):
            return _compile(file, values, seed)
    return _compile(in_full(file), values, seed)


def _compile(file: tree.ModelFile, values: Values, seed: np.random.SeedSequence) -> Compiled:
    relations = [*flatten(file.data), *flatten(file.model)]
    mentioned = names_in(relations)
    for name in sorted(mentioned & set(values.unusable)):
        raise DataError(values.unusable[name])
    coding = code_labels(relations, values)
    if file.data:
        coding.arrays |= simulate(unroll(file.data, file.declarations, coding.arrays, coding.columns), seed)
    graph = unroll(file.model, file.declarations, coding.arrays, coding.columns)
    unused = [
        name for name in [*values.arrays, *values.unusable] if name not in mentioned and name not in graph.variables
    ]
    _check_response_is_named(graph, relations, coding.arrays, unused)
    return Compiled(file, coding, build_joint(graph))


def simulate(graph: Graph, seed: np.random.SeedSequence) -> dict[str, np.ndarray]:
    """Draw every unobserved node once, parents first, and return the arrays that have relations."""
    joint, variables = build_joint(graph, conditioned=False), graph.variables
    defined = list(dict.fromkeys(variable for item in graph.placed for variable in graph.defined_by(item)))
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
    used = set().union(*[nested.names_used() - set(nested.names) for nested in relations])
    stochastic = [
        (variable.name, item.relation.span)
        for item in graph.placed
        if isinstance(item.relation, tree.Stochastic)
        for variable in graph.defined_by(item)
    ]
    unobserved = [(name, span) for name, span in stochastic if name not in data]
    childless = [(name, span) for name, span in unobserved if name not in used]
    for name, span in childless:
        if similar := _resembling(name, unused):
            raise _misnamed(name, span, similar, similar[0])
    if graph.nodes and len(unobserved) == len(stochastic):
        raise _misnamed(*(childless or unobserved)[-1], unused, "one of them" if unused[1:] else unused[0])


def _misnamed(name: str, span: Span, unused: list[str], suspect: str) -> DataError:
    problem = f"{name} is not in the data, but the data have {', '.join(unused[:8])}, which the model does not use"
    cure = f"If {suspect} is {name}, rename it. If {name} is meant to be unobserved, give it in the data as None."
    if sum(bool(re.fullmatch(rf"{re.escape(name)}[\W_\d]+", other)) for other in unused) > 1:
        cure = f"Numbered columns are joined only for a matrix, as in {name}[i, j]. Give {name} as one array, "
        cure += "or as None if it is meant to be unobserved."
    return DataError(problem, span, cure)


def _resembling(name: str, others: list[str]) -> list[str]:
    """The names that are this one misspelt, or this one with more words: ern_mean for ern, but not y for y.new."""

    def words(text: str) -> list[str]:
        return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text).lower())

    def misspelt(own: list[str], other: list[str]) -> bool:
        """At most one word differs, and by a slip of the keys; pred1 and pred2 are two things."""
        if "".join(own) == "".join(other):
            return True
        changed = [(a, b) for a, b in zip(own, other, strict=False) if a != b]
        if len(own) != len(other) or len(changed) != 1:
            return False
        a, b = changed[0]
        return a.isalpha() and min(len(a), len(b)) > 3 and SequenceMatcher(None, a, b).ratio() >= 0.8

    return [other for other in others if set(words(name)) <= set(words(other)) or misspelt(words(name), words(other))]
